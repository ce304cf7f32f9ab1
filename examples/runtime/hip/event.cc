// Events. In a capture they carry a stream's tail, and so fork and join it.
#include "hip/stream.h"

using namespace example;

namespace {

struct Event : Object<Event, hipEvent_t, hipErrorInvalidHandle> {
  device::Marker marker;
  bool is_captured = false;
  std::weak_ptr<Capture> capture;
  Handles tail;
};

}  // namespace

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned) {
  return api([&] {
    require(event);
    *event = (new Event)->handle();
  });
}

hipError_t hipEventDestroy(hipEvent_t event) {
  return api([&] { delete &Event::from(event); });
}

hipError_t hipEventRecord(hipEvent_t handle, hipStream_t on) {
  return api([&] {
    Event& event = Event::from(handle);
    const Stream& stream = find_stream(on);
    event.tail = stream.tail;
    event.marker = stream.queue->end();
    event.is_captured = stream.capture != nullptr;
    event.capture = stream.capture;
  });
}

hipError_t hipStreamWaitEvent(hipStream_t handle, hipEvent_t on, unsigned flags) {
  return api([&] {
    Stream& stream = find_stream(handle);
    const Event& event = Event::from(on);
    require(flags == 0);
    if (!event.is_captured) {
      require(!stream.capture, hipErrorStreamCaptureIsolation);
      return stream.queue->order_after(event.marker);
    }
    const std::shared_ptr<Capture> capture = event.capture.lock();
    require(capture != nullptr, hipErrorCapturedEvent);
    require(handle, hipErrorStreamCaptureImplicit);
    require(!stream.capture || stream.capture == capture, hipErrorStreamCaptureMerge);
    if (!stream.capture) capture->streams.push_back(&stream);
    stream.capture = capture;
    stream.extend_tail(event.tail);
  });
}
