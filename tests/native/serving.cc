// What servers run: many graphs with outputs, and the same work captured again and again.
#include "way_in.h"

// A pattern in all of these would take a host kernel too long.
static Buffer first_page_of(Buffer buffer) { return {buffer.address, 4096}; }

#ifdef __CUDACC__
static size_t output_size(uint32_t index) { return (index + 1) * 4 * MiB; }
#else
// On ROCm an output lies in one chunk, which only outputs of its size can share.
static size_t output_size(uint32_t) { return 64 * MiB; }
#endif

CASE(outputs_that_are_freed_in_turn_take_the_largest) {
  const auto stream = new_stream();
  std::vector<std::pair<Exec, Buffer>> graphs(16);
  for (uint32_t i = 0; i < 16; i++) {
    auto& [exec, output] = graphs[i];
    exec = instantiate(producer(stream, output_size(i), i, output), kAutoFree);
  }
  for (uint32_t n = 0; n < 48; n++) {
    const auto [exec, output] = graphs[n % 16];
    OK(try_launch(exec, stream));
    enqueue(stream, output.checked(n % 16));
    OK(try_free(stream, output));
  }
  FINISH(stream);
  EQUAL(reserved(), 64 * MiB);
}

CASE(piecewise_graphs_take_the_memory_of_one) {
  const auto stream = new_stream();
  std::vector<Exec> execs;
  Buffer last;
  for (uint32_t seed = 1; seed <= 33; seed++) {
    const auto graph = capture(stream, [&] {
      const Buffer input = last;
      enqueue(stream, first_page_of(last = allocate(stream, 16 * MiB)).written(seed));
      use_scratch(stream, 32 * MiB);
      if (seed == 1) return;
      enqueue(stream, first_page_of(input).checked(seed - 1));
      OK(try_free(stream, input));
    });
    execs.push_back(instantiate(graph, kAutoFree));
  }
  for (int round = 0; round < 3; round++) {
    for (const Exec exec : execs) OK(try_launch(exec, stream));
    OK(try_free(stream, last));
  }
  FINISH(stream);
  EQUAL(reserved(), 64 * MiB);
}

CASE(small_outputs_of_many_graphs_share_pages) {
  const auto stream = new_stream();
  std::vector<Exec> execs;
  std::vector<Buffer> outputs(100);
  for (uint32_t i = 0; i < outputs.size(); i++) {
    const auto graph = capture(stream, [&] {
      enqueue(stream, (outputs[i] = allocate(stream, 4096)).written(i));
      use_scratch(stream, 8 * MiB, 1000 + i);
    });
    execs.push_back(instantiate(graph, kAutoFree));
    OK(hipGraphDestroy(graph));
  }
  for (int round = 0; round < 2; round++) {
    for (const Exec exec : execs) OK(try_launch(exec, stream));
  }
  for (uint32_t i = 0; i < outputs.size(); i++) enqueue(stream, outputs[i].checked(i));
  FINISH(stream);
  HOLDS(reserved() <= 20 * MiB);
}

// Each capture finds the mappings of an earlier one, and a trim takes them while it is open.
CASE(a_capture_on_old_addresses_takes_memsets_across_a_trim) {
  const auto stream = new_stream();
  Buffer output;
  const auto step = [&](uint32_t round) {
    // In this mode another thread may call what it likes.
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
    output = allocate(stream, (1 + round % 3) * 4 * MiB);
    if (round % 5 == 4) std::thread(trim).join();
    OK(hipMemsetAsync(output.address, round, output.size, stream));
    hipGraph_t graph;
    OK(hipStreamEndCapture(stream, &graph));
    return graph;
  };
  const Exec exec = instantiate(step(0));
  for (uint32_t round = 1; round <= 40; round++) {
    const auto graph = step(round);
    OK(try_update(exec, graph));
    OK(hipGraphDestroy(graph));
    OK(try_launch(exec, stream));
    EQUAL(read_word(stream, (char*)output.address + output.size - 4), round * 0x01010101);
    OK(try_free(stream, output));
    FINISH(stream);
  }
}
