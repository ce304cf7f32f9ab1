// The device's graph memory as a whole: its attributes, its settings, and giving way to hipMalloc.
#include "way_in.h"

static void expect_mib(size_t used, size_t used_high, size_t reserved, size_t reserved_high) {
  EQUAL(counter(hipGraphMemAttrUsedMemCurrent), used * MiB);
  EQUAL(counter(hipGraphMemAttrUsedMemHigh), used_high * MiB);
  EQUAL(counter(hipGraphMemAttrReservedMemCurrent), reserved * MiB);
  EQUAL(counter(hipGraphMemAttrReservedMemHigh), reserved_high * MiB);
  EQUAL(physical_bytes(), reserved * MiB);
}

static int try_set(hipGraphMemAttributeType attribute, uint64_t value) {
  return hipDeviceSetGraphMemAttribute(0, attribute, &value);
}

static Exec scratch_exec(hipStream_t stream, size_t size) {
  return instantiate(capture(stream, [&] { use_scratch(stream, size); }));
}

CASE(the_attributes_follow_launches_frees_trims_and_resets) {
  const auto stream = new_stream();
  Buffer output;
  const Exec maker = instantiate(producer(stream, 4 * MiB, 1, output));
  const Exec other = scratch_exec(stream, 8 * MiB);
  expect_mib(0, 0, 0, 0);
  run(maker, stream);
  expect_mib(4, 4, 4, 4);
  run(other, stream);
  expect_mib(12, 12, 12, 12);
  destroy(other);
  expect_mib(4, 12, 12, 12);
  trim();
  expect_mib(4, 12, 4, 12);
  OK(try_set(hipGraphMemAttrUsedMemHigh, 0));
  expect_mib(4, 4, 4, 12);
  OK(try_free_now(output));
  trim();
  OK(try_set(hipGraphMemAttrReservedMemHigh, 0));
  expect_mib(0, 4, 0, 0);
}

CASE(only_a_high_water_mark_can_be_set_and_only_to_zero) {
  const auto stream = new_stream();
  run(scratch_exec(stream, 2 * MiB), stream);
  trim();
  EQUAL(try_set(hipGraphMemAttrUsedMemCurrent, 0), hipErrorInvalidValue);
  EQUAL(try_set(hipGraphMemAttrReservedMemCurrent, 0), hipErrorInvalidValue);
  EQUAL(try_set(hipGraphMemAttrUsedMemHigh, 1), hipErrorInvalidValue);
  EQUAL(try_set(hipGraphMemAttrReservedMemHigh, 1), hipErrorInvalidValue);
  EQUAL(hipDeviceGraphMemTrim(1), hipErrorInvalidDevice);
  expect_mib(0, 2, 0, 2);
}

CASE(a_malloc_takes_the_graph_memory_that_is_idle_or_soon_will_be) {
  testSet("memory_mib", 64);
  const auto stream = new_stream();
  Buffer output;
  run(instantiate(producer(stream, 8 * MiB, 1, output)), stream);
  const Exec exec = scratch_exec(stream, 40 * MiB);
  const auto dawdle = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(100)); };
  void* plain;
  for (const bool is_running : {false, true}) {
    if (is_running) OK(hipLaunchHostFunc(stream, dawdle, nullptr));
    OK(try_launch(exec, stream));
    if (!is_running) FINISH(stream);
    OK(hipMalloc(&plain, 48 * MiB));
    EQUAL(reserved(), 8 * MiB);
    EQUAL(try_launch(exec, stream), kOutOfMemory);
    OK(hipFree(plain));
  }
  EQUAL(hipMalloc(&plain, 60 * MiB), kOutOfMemory);
  enqueue(stream, output.checked(1));
}

CASE_WITH("GRAPHMEM_BUDGET=16M", a_launch_above_the_budget_runs_nothing) {
  const auto stream = new_stream();
  const Exec spoiler = instantiate(capture(stream, [&] {
    OK(hipMemsetAsync(differs, 1, 4, stream));
    use_scratch(stream, 18 * MiB);
  }));
  EQUAL(try_launch(spoiler, stream), kOutOfMemory);
  run(scratch_exec(stream, 16 * MiB), stream);
}

CASE_WITH("GRAPHMEM_FREES=lenient", a_lenient_free_of_what_is_not_live_succeeds) {
  const auto stream = new_stream();
  Buffer output;
  run(instantiate(producer(stream, MiB, 1, output)), stream);
  for (int i = 0; i < 2; i++) OK(try_free(stream, output));
  OK(try_free_now(output));
}

CASE(a_memset_on_a_stream_must_lie_in_a_live_buffer) {
  const auto stream = new_stream();
  Buffer output;
  const Exec exec = instantiate(producer(stream, MiB, 1, output));
  EQUAL(hipMemsetAsync(output.address, 1, output.size, stream), hipErrorInvalidValue);
  run(exec, stream);
  EQUAL(hipMemsetAsync(output.address, 1, output.size + 1, stream), hipErrorInvalidValue);
  OK(hipMemsetAsync(output.address, 1, output.size, stream));
  EQUAL(read_word(stream, output.address), 0x01010101);
  OK(try_free(stream, output));
  EQUAL(hipMemsetAsync(output.address, 1, output.size, stream), hipErrorInvalidValue);
}

CASE(outside_a_capture_an_async_malloc_is_ordinary_memory) {
  const auto stream = new_stream();
  size_t before, now, total;
  OK(hipMemGetInfo(&before, &total));
  use_scratch(stream, 8 * MiB);
  FINISH(stream);
  OK(hipMemGetInfo(&now, &total));
  EQUAL(now, before);
  expect_mib(0, 0, 0, 0);
}
