// Buffers that outlive a launch, and the frees that end them.
#include "way_in.h"

CASE(an_escaped_buffer_outlives_its_graph_and_a_trim) {
  const auto stream = new_stream();
  Buffer buffer;
  const auto graph = producer(stream, 4 * MiB, 5, buffer);
  const Exec exec = instantiate(graph);
  run(exec, stream);
  destroy(exec);
  OK(hipGraphDestroy(graph));
  trim();
  run(instantiate(capture(stream, [&] { use_scratch(stream, 8 * MiB); })), stream);
  enqueue(stream, buffer.checked(5));
  OK(try_free(stream, buffer));
  FINISH(stream);
  trim();
  EQUAL(reserved(), 0);
}

CASE(a_relaunch_needs_a_free_or_auto_free) {
  const auto stream = new_stream();
  Buffer kept, renewed;
  const Exec plain = instantiate(producer(stream, 8 * MiB, 1, kept));
  const Exec automatic = instantiate(producer(stream, 8 * MiB, 2, renewed), kAutoFree);
  run(plain, stream);
  EQUAL(try_launch(plain, stream), hipErrorInvalidValue);
  for (int i = 0; i < 3; i++) run(automatic, stream);
  enqueue(stream, kept.checked(1));
  OK(try_free(stream, kept));
  run(plain, stream);
  OK(try_free_now(kept));
  run(plain, stream);
  EQUAL(reserved(), 16 * MiB);
}

CASE(one_graph_copies_and_frees_anothers_buffer) {
  const auto stream = new_stream();
  Buffer buffer;
  const Exec first = instantiate(producer(stream, 8 * MiB, 3, buffer));
  const auto consumer = [&] {
    const Buffer copy = allocate(stream, buffer.size);
    OK(hipMemcpyAsync(copy.address, buffer.address, copy.size, hipMemcpyDeviceToDevice, stream));
    OK(try_free(stream, buffer));
    enqueue(stream, copy.checked(3));
    OK(try_free(stream, copy));
  };
  // Before the first graph has ever run.
  const Exec second = instantiate(capture(stream, consumer));
  for (int i = 0; i < 5; i++) {
    OK(try_launch(first, stream));
    run(second, stream);
  }
  // And when its memory is gone again.
  trim();
  prepare(buffer);
  const Exec third = instantiate(capture(stream, consumer));
  OK(try_launch(first, stream));
  run(third, stream);
}

CASE(freeing_what_is_not_live_does_no_damage) {
  const int status = kLenientFrees ? hipSuccess : hipErrorInvalidValue;
  const auto stream = new_stream();
  Buffer buffer;
  const Exec exec = instantiate(producer(stream, 8 * MiB, 1, buffer));
  const Exec freer = instantiate(capture(stream, [&] { OK(try_free(stream, buffer)); }));
  EQUAL(try_free(stream, buffer), status);
  EQUAL(try_launch(freer, stream), status);
  run(exec, stream);
  EQUAL(try_free(stream, {(char*)buffer.address + 512, 0}), hipErrorInvalidValue);
  enqueue(stream, buffer.checked(1));
  run(freer, stream);
  EQUAL(try_free_now(buffer), status);
  run(exec, stream);
}

CASE(a_free_node_keeps_its_address_from_later_graphs) {
  const auto stream = new_stream();
  Buffer old, later;
  const auto graph = producer(stream, 8 * MiB, 1, old);
  const Exec exec = instantiate(graph);
  run(exec, stream);
  destroy(exec);
  OK(hipGraphDestroy(graph));
  // The driver tells of a destroyed graph a little later. The case holds either way.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const Exec freer = instantiate(capture(stream, [&] { OK(try_free(stream, old)); }));
  run(freer, stream);
  trim();
  run(instantiate(producer(stream, 8 * MiB, 2, later)), stream);
  HOLDS(later.address != old.address);
  EQUAL(try_launch(freer, stream), kLenientFrees ? hipSuccess : hipErrorInvalidValue);
  FINISH(stream);
  trim();
  enqueue(stream, later.checked(2));
}

#ifndef __CUDACC__
CASE(a_trim_releases_the_placeholders_of_a_graph_that_never_ran) {
  Buffer buffer;
  instantiate(producer(new_stream(), 64 * MiB, 1, buffer));
  trim();
  EQUAL(physical_bytes(), 0);
}
#endif

CASE(bad_frees_leave_a_capture_valid) {
  const auto stream = new_stream();
  Buffer inner;
  const Exec other = instantiate(capture(stream, [&] {
    inner = allocate(stream, MiB);
    OK(try_free(stream, inner));
  }));
  const auto graph = capture(stream, [&] {
    const Buffer buffer = allocate(stream, MiB);
    enqueue(stream, buffer.written(1));
    EQUAL(try_free(stream, {(char*)buffer.address + 512, 0}), hipErrorInvalidValue);
    EQUAL(try_free(stream, inner), hipErrorInvalidValue);
    enqueue(stream, buffer.checked(1));
    OK(try_free(stream, buffer));
    EQUAL(try_free(stream, buffer), hipErrorInvalidValue);
    EQUAL(try_launch(other, stream), hipErrorStreamCaptureUnsupported);
    Buffer huge{nullptr, size_t(8) << 40};
    EQUAL(try_malloc(stream, huge), 2);
  });
  run(instantiate(graph), stream);
}

CASE(a_buffer_beyond_any_device_is_out_of_memory) {
  const auto stream = new_stream();
  for (const size_t size : {size_t(1) << 44, size_t(1) << 45, size_t(1) << 60, ~size_t(0)}) {
    Buffer huge{nullptr, size};
    hipGraphNode_t node;
    EQUAL(try_add_alloc(new_graph(), {}, huge, &node), kOutOfMemory);
    capture(stream, [&] { EQUAL(try_malloc(stream, huge), kOutOfMemory); });
  }
}

CASE(a_second_free_of_another_graphs_buffer_is_refused_when_it_is_added) {
  const auto stream = new_stream();
  Buffer buffer;
  const Exec maker = instantiate(producer(stream, MiB, 1, buffer));
  const auto freer = new_graph();
  hipGraphNode_t first = add_free(freer, {}, buffer), second;
  EQUAL(try_add_free(freer, {first}, buffer, &second), hipErrorInvalidValue);
  for (const Exec exec : {maker, instantiate(freer), maker}) run(exec, stream);
  // The same once it has been instantiated, and is live; and no longer once the first is gone.
  EQUAL(try_add_free(freer, {first}, buffer, &second), hipErrorInvalidValue);
  OK(hipGraphDestroyNode(first));
  add_free(freer, {}, buffer);
  run(instantiate(freer), stream);
}

CASE(a_free_must_follow_its_alloc) {
  const auto graph = new_graph();
  Buffer buffer;
  add_alloc(graph, {}, MiB, buffer);
  add_free(graph, {}, buffer);
  Exec exec;
  EQUAL(try_instantiate(graph, 0, &exec), hipErrorInvalidValue);
}

CASE(a_destroyed_free_node_makes_its_buffer_escape) {
  const auto graph = new_graph();
  const auto stream = new_stream();
  Buffer buffer;
  const auto alloc = add_alloc(graph, {}, 2 * MiB, buffer);
  const auto write = add_kernel(graph, {alloc}, buffer.written(4));
  OK(hipGraphDestroyNode(add_free(graph, {write}, buffer)));
  run(instantiate(graph), stream);
  trim();
  enqueue(stream, buffer.checked(4));
  OK(try_free(stream, buffer));

  add_free(graph, {write}, buffer);
  const Exec exec = instantiate(graph);
  run(exec, stream);
  run(exec, stream);
}

CASE(a_free_node_may_be_added_to_a_capture_by_hand) {
  const auto stream = new_stream();
  const Exec exec = instantiate(capture(stream, [&] {
    const Buffer buffer = allocate(stream, 8 * MiB);
    enqueue(stream, buffer.written(1));
    const Tail tail = tail_of(stream);
    continue_from(stream, add_free(tail.graph, tail.nodes, buffer));
    use_scratch(stream, 8 * MiB);
  }));
  run(exec, stream);
  run(exec, stream);
  EQUAL(reserved(), 8 * MiB);
}

// A driver gives a new graph the handle of one that was just destroyed.
CASE(a_new_graph_inherits_nothing_from_a_destroyed_one) {
  const auto stream = new_stream();
  std::vector<Buffer> outputs;
  for (uint32_t i = 0; i < 30; i++) {
    const auto abandoned = new_graph();
    add_scratch(abandoned, {}, 4096);
    OK(hipGraphDestroy(abandoned));

    const auto graph = new_graph();
    Buffer buffer;
    const auto alloc = add_alloc(graph, {add_scratch(graph, {}, 4096)}, 4096, buffer);
    add_kernel(graph, {alloc}, buffer.written(i));
    const Exec exec = instantiate(graph);
    run(exec, stream);
    destroy(exec);
    OK(hipGraphDestroy(graph));
    outputs.push_back(buffer);
  }
  for (uint32_t i = 0; i < outputs.size(); i++) enqueue(stream, outputs[i].checked(i));
}
