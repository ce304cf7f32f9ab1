#include "hip/stream.h"

#include <algorithm>

namespace example {

void Stream::submit(Work work) {
  if (capture) {
    tail = {capture->graph->add_work(tail, std::move(work)).handle()};
    return;
  }
  for (const glue::Range range : work.uses) require(glue::may_touch(range));
  queue->push(std::move(work.run));
}

void Stream::extend_tail(const Handles& more) {
  for (const hipGraphNode_t node : more) {
    if (!std::count(tail.begin(), tail.end(), node)) tail.push_back(node);
  }
}

void Stream::synchronize() {
  require_no_capture();
  wait_unlocked([end = queue->end()] { end.wait(); });
}

Stream& find_stream(hipStream_t handle) {
  if (handle) return Stream::from(handle);
  static Stream& null_stream = *new Stream;
  return null_stream;
}

}  // namespace example

using namespace example;

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return api([&] {
    require(stream);
    // No stream here is ordered with the null stream.
    require(flags == hipStreamNonBlocking, hipErrorNotSupported);
    *stream = (new Stream)->handle();
  });
}

hipError_t hipStreamDestroy(hipStream_t handle) {
  return api([&] {
    Stream& stream = Stream::from(handle);
    stream.require_no_capture();
    delete &stream;
  });
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return api([&] { find_stream(stream).synchronize(); });
}
