// Beginning, reading and ending a capture. Every mode acts as the relaxed one, and a call that is
// refused leaves the capture valid.
#include "hip/stream.h"

using namespace example;

// Whether what each stream captured last is followed by something, or is where the first one ends.
static bool has_joined(const Capture& capture) {
  const Handles& ends = capture.streams[0]->tail;
  std::unordered_set<hipGraphNode_t> joined(ends.begin(), ends.end());
  for (const Node& node : capture.graph->nodes) {
    for (Node* earlier : node.before) joined.insert(earlier->handle());
  }
  for (const Stream* stream : capture.streams) {
    for (const hipGraphNode_t last : stream->tail) {
      if (!joined.count(last)) return false;
    }
  }
  return true;
}

hipError_t hipStreamBeginCapture(hipStream_t handle, hipStreamCaptureMode) {
  return api([&] {
    static uint64_t last_id = 0;
    require(handle, hipErrorStreamCaptureUnsupported);
    Stream& stream = find_stream(handle);
    require(!stream.capture, hipErrorIllegalState);
    stream.capture.reset(new Capture{++last_id, std::make_unique<Graph>(), {&stream}});
  });
}

hipError_t hipStreamEndCapture(hipStream_t handle, hipGraph_t* graph) {
  return api([&] {
    const Stream& first = find_stream(handle);
    const std::shared_ptr<Capture> capture = first.capture;
    require(graph);
    require(capture != nullptr, hipErrorIllegalState);
    require(capture->streams[0] == &first, hipErrorStreamCaptureUnmatched);
    // As in HIP, the capture ends either way.
    const bool is_whole = has_joined(*capture);
    for (Stream* stream : capture->streams) {
      stream->capture = nullptr;
      stream->tail.clear();
    }
    require(is_whole, hipErrorStreamCaptureUnjoined);
    *graph = hand_over(std::move(capture->graph));
  });
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t handle, hipStreamCaptureStatus* status,
                                      unsigned long long* id, hipGraph_t* graph,
                                      const hipGraphNode_t** tail, size_t* count) {
  return api([&] {
    const Stream& stream = find_stream(handle);
    require(status);
    *status = stream.capture ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
    if (!stream.capture) return;
    if (id) *id = stream.capture->id;
    if (graph) *graph = stream.capture->graph->handle();
    if (tail) *tail = stream.tail.data();
    if (count) *count = stream.tail.size();
  });
}

hipError_t hipStreamUpdateCaptureDependencies(hipStream_t handle, hipGraphNode_t* first,
                                              size_t count, unsigned flags) {
  return api([&] {
    Stream& stream = find_stream(handle);
    require(stream.capture != nullptr, hipErrorIllegalState);
    require(flags <= hipStreamSetCaptureDependencies);
    const Handles nodes = handles(first, count);
    for (const hipGraphNode_t node : nodes) stream.capture->graph->member(node);
    if (flags == hipStreamSetCaptureDependencies) stream.tail.clear();
    stream.extend_tail(nodes);
  });
}
