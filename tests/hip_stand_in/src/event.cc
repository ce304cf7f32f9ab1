// Events, in streams and in captures.
#include "capture.h"

namespace stand_in {
namespace {

struct Event {
  int device;
  // Empty until it is recorded outside a capture.
  std::vector<Marker> markers;
  // Where it was last recorded, if that was in a capture.
  std::shared_ptr<Capture> capture;
  std::vector<hipGraphNode_t> frontier;
};

auto& events = *new Handles<hipEvent_t, Event>;

Event& find_event(hipEvent_t handle) {
  return events.trust(handle, "event", hipErrorInvalidHandle);
}

std::vector<Marker> observed_markers(hipEvent_t handle) {
  const Event& event = find_event(handle);
  if (event.capture && event.capture->is_open()) invalidate(*event.capture, hipErrorCapturedEvent);
  // ROCm looks at the event's stream as it is now, not as it was.
  for (const Marker& marker : event.markers) {
    if (marker.stream->destroyed) broken("the stream that the event was recorded on is destroyed");
    if (marker.stream->capture) invalidate(*marker.stream->capture, hipErrorCapturedEvent);
  }
  require_no_strict_capture();
  return event.markers;
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

hipError_t hipEventCreate(hipEvent_t* event) {
  return hipEventCreateWithFlags(event, hipEventDefault);
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned) {
  return api([&] {
    require(event);
    *event = events.add({current_device, {}, {}, {}});
  });
}

hipError_t hipEventDestroy(hipEvent_t event) {
  return api([&] {
    find_event(event);
    events.erase(event);
  });
}

hipError_t hipEventRecord(hipEvent_t handle, hipStream_t on) {
  return api([&] {
    Event& event = find_event(handle);
    const auto stream = find_stream(on);
    require(event.device == stream->device, hipErrorInvalidHandle);
    if (stream->capture) {
      event = {event.device, {}, stream->capture, stream->frontier};
    } else {
      enqueue(stream, {});
      event = {event.device, {end_of(stream)}, {}, {}};
    }
  });
}

hipError_t hipEventQuery(hipEvent_t event) {
  return api([&] {
    for (const Marker& marker : observed_markers(event))
      require(marker.has_passed(), hipErrorNotReady);
  });
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  return api([&] { wait_for(observed_markers(event)); });
}

hipError_t hipStreamWaitEvent(hipStream_t waiter, hipEvent_t handle, unsigned flags) {
  return api([&] {
    const Event& event = find_event(handle);
    const auto stream = find_stream(waiter);
    require(flags == 0);
    if (event.capture && event.capture->is_open()) {
      join_capture(stream, event.capture, event.frontier);
    } else if (!stream->capture) {
      for (const Marker& marker : event.markers) {
        require(!marker.stream->capture, hipErrorStreamCaptureIsolation);
      }
      enqueue(stream, {event.markers, {}, {}});
    } else if (!event.markers.empty()) {
      invalidate(*stream->capture, hipErrorStreamCaptureIsolation);
    }
  });
}
