// Stream capture, and the calls that ruin one.
#pragma once

#include <thread>

#include "graph.h"
#include "stream.h"

namespace stand_in {

struct Capture {
  unsigned long long id;
  hipStreamCaptureMode mode;
  std::thread::id thread;
  Graph* graph;
  // The one that began it comes first. There are none once it has ended.
  std::vector<std::shared_ptr<Stream>> streams;
  bool invalidated = false;

  bool is_open() const { return !streams.empty(); }
};

// Runs work on a stream, or adds it to the stream's capture.
void submit(const std::shared_ptr<Stream>& stream, std::shared_ptr<Work> work);

void join_capture(const std::shared_ptr<Stream>& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<hipGraphNode_t>& frontier);
// For a stream that is being destroyed.
void leave_capture(Stream& stream);

// Ruins a capture, and ends the call with an error.
[[noreturn]] void invalidate(Capture& capture, hipError_t error);

// Each does that if there is such a capture. A strict one is one that the thread's mode heeds.
void require_no_strict_capture();
void require_no_blocking_capture(int device);
void require_no_capture(int device);

}  // namespace stand_in
