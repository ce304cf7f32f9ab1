// Streams. Work that is submitted goes to the stream's queue, or becomes a node while it captures.
#pragma once

#include "device/queue.h"
#include "hip/graph.h"

namespace example {

struct Stream;

struct Capture {
  uint64_t id;
  std::unique_ptr<Graph> graph;
  // The first began it. The others joined by waiting for an event.
  std::vector<Stream*> streams;
};

struct Stream : Object<Stream, hipStream_t, hipErrorInvalidHandle> {
  const std::shared_ptr<device::Queue> queue = device::Queue::open();
  // While it captures: the capture, and the nodes that the next one will depend on.
  std::shared_ptr<Capture> capture;
  Handles tail;

  ~Stream() { queue->close(); }
  void submit(Work work);
  void extend_tail(const Handles& more);
  // It lets go of the API lock.
  void synchronize();
  void require_no_capture() const { require(!capture, hipErrorStreamCaptureUnsupported); }
};

// Also finds the null stream.
Stream& find_stream(hipStream_t handle);

}  // namespace example
