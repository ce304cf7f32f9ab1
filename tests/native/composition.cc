// Children, clones and threads. The vendor's own calls make the copies, unseen.
#include <future>

#include "way_in.h"

CASE(a_child_twice_in_series_takes_its_own_size) {
  const auto stream = new_stream();
  const auto child = capture(stream, [&] { use_scratch(stream, 32 * MiB); });
  const auto parent = new_graph();
  add_child(parent, {add_child(parent, {}, child)}, child);
  OK(hipGraphDestroy(child));
  const Exec exec = instantiate(parent);
  run(exec, stream);
  run(exec, stream);
  EQUAL(reserved(), 32 * MiB);
}

CASE(a_child_twice_in_parallel_is_refused) {
  const auto child = new_graph(), parent = new_graph();
  add_scratch(child, {}, 32 * MiB);
  add_child(parent, {}, child);
  add_child(parent, {}, child);
  Exec exec;
  EQUAL(try_instantiate(parent, 0, &exec), hipErrorInvalidValue);
}

CASE(a_parent_frees_and_reuses_its_grandchilds_buffer) {
  const auto stream = new_stream();
  Buffer buffer;
  const auto middle = new_graph(), parent = new_graph();
  add_child(middle, {}, producer(stream, 16 * MiB, 9, buffer));
  const auto check = add_kernel(parent, {add_child(parent, {}, middle)}, buffer.checked(9));
  add_scratch(parent, {add_free(parent, {check}, buffer)}, 16 * MiB);
  const Exec exec = instantiate(parent);
  run(exec, stream);
  run(exec, stream);
  EQUAL(reserved(), 16 * MiB);
}

CASE(a_clone_runs_beside_its_original_and_after_it) {
  const auto stream = new_stream(), other = new_stream();
  const auto graph = new_graph();
  const auto last = add_scratch(graph, {}, 16 * MiB);
  hipGraph_t clone;
  OK(hipGraphClone(&clone, graph));
  hipGraphNode_t cloned_last;
  OK(hipGraphNodeFindInClone(&cloned_last, last, clone));
  add_scratch(clone, {cloned_last}, 24 * MiB, 2);
  const Exec first = instantiate(graph), second = instantiate(clone);
  for (int i = 0; i < 5; i++) {
    OK(try_launch(first, stream));
    OK(try_launch(second, other));
  }
  FINISH(stream);
  FINISH(other);
  destroy(first);
  destroy(second);
  OK(hipGraphDestroy(graph));
  trim();
  run(instantiate(clone), stream);
  EQUAL(reserved(), 24 * MiB);
}

CASE(a_graph_with_a_memset_can_be_reused_when_its_memory_is_gone) {
  const auto stream = new_stream();
  const auto graph = capture(stream, [&] {
    const Buffer buffer = allocate(stream, 8 * MiB);
    OK(hipMemsetAsync(buffer.address, 0, buffer.size, stream));
    OK(hipMemcpyAsync(differs, buffer.address, 4, hipMemcpyDeviceToDevice, stream));
    OK(try_free(stream, buffer));
  });
  run(instantiate(graph), stream);
  trim();
  hipGraph_t clone;
  OK(hipGraphClone(&clone, graph));
  const auto parent = new_graph();
  add_child(parent, {}, graph);
  for (const auto again : {graph, clone, parent}) {
    run(instantiate(again), stream);
    trim();
  }
}

CASE(another_threads_global_capture_stays_valid) {
  const auto held = new_stream(), stream = new_stream();
  Buffer plain{nullptr, MiB};
  OK(hipMalloc(&plain.address, plain.size));
  const auto graph = capture(held, [&] {
    enqueue(held, plain.written(1));
    // All of this thread's calls are legal beside a global capture. Its first opens the device.
    std::async(std::launch::async, [&] {
#ifdef THROUGH_C
      OK(hipSetDevice(0));
#endif
      std::vector<Exec> execs;
      for (const size_t size : {8 * MiB, 16 * MiB}) {
        const auto own = new_graph();
        add_scratch(own, {}, size);
        execs.push_back(instantiate(own));
        OK(try_launch(execs.back(), stream));
      }
      HOLDS(soon([] { return trim(), reserved() == 0; }));
      for (const Exec exec : execs) destroy(exec);
    }).get();
    enqueue(held, plain.checked(1));
  });
  run(instantiate(graph), held);
}

CASE(threads_capture_and_launch_at_once) {
  std::vector<std::thread> threads;
  for (uint32_t id = 0; id < 4; id++) {
    threads.emplace_back([id] {
      OK(hipSetDevice(0));
      const auto stream = new_stream();
      for (uint32_t round = 0; round < 5; round++) {
        OK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
        use_scratch(stream, (2 + 2 * ((id + round) % 3)) * MiB, id * 100 + round);
        hipGraph_t graph;
        OK(hipStreamEndCapture(stream, &graph));
        const Exec exec = instantiate(graph);
        OK(hipGraphDestroy(graph));
        for (int i = 0; i < 4; i++) OK(try_launch(exec, stream));
        destroy(exec);
      }
      OK(hipStreamSynchronize(stream));
    });
  }
  for (auto& thread : threads) thread.join();
  FINISH(new_stream());
  trim();
  EQUAL(reserved(), 0);
}
