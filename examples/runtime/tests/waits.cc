// The two levels of lock, and captures that end badly.
#include <future>

#include "way_in.h"

CASE(a_plain_wait_lets_other_threads_launch) {
  const auto held = new_stream(), other = new_stream();
  const Exec exec = instantiate(capture(other, [&] { use_scratch(other, 2 * MiB); }));
  std::promise<void> gate;
  std::future<void> opened = gate.get_future();
  OK(hipLaunchHostFunc(held, [](void* it) { static_cast<std::future<void>*>(it)->wait(); }, &opened));
  auto waiter = std::async(std::launch::async, hipStreamSynchronize, held);
  HOLDS(waiter.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
  OK(try_launch(exec, other));
  OK(hipStreamSynchronize(other));
  gate.set_value();
  OK(waiter.get());
}

// At the budget the second launch must split a chunk that is in use, so graphmem waits for the first.
CASE_WITH("GRAPHMEM_BUDGET=8M", work_goes_on_while_a_launch_waits_under_the_lock) {
  const auto first = new_stream(), second = new_stream();
  Buffer output;
  const Exec slow = instantiate(capture(first, [&] { use_scratch(first, 8 * MiB); }));
  const Exec next = instantiate(producer(second, 6 * MiB, 2, output));
  bool has_run = false;
  const auto dawdle = [](void* flag) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    *static_cast<bool*>(flag) = true;
  };
  OK(hipLaunchHostFunc(first, dawdle, &has_run));
  OK(try_launch(slow, first));
  OK(try_launch(next, second));
  HOLDS(has_run);
  enqueue(second, output.checked(2));
}

CASE(an_unjoined_capture_leaves_no_buffer_behind) {
  const auto main = new_stream(), side = new_stream();
  OK(hipStreamBeginCapture(main, hipStreamCaptureModeGlobal));
  follow(side, main);
  const Buffer lost = allocate(side, MiB);
  hipGraph_t graph;
  EQUAL(hipStreamEndCapture(main, &graph), hipErrorStreamCaptureUnjoined);
  hipGraphNode_t node;
  EQUAL(try_add_free(new_graph(), {}, lost, &node), hipErrorInvalidValue);
}
