// Streams. Each has a thread that runs its jobs in order.
#pragma once

#include <deque>
#include <optional>

#include "work.h"

namespace stand_in {

struct Capture;
struct Stream;

// A point in a stream: after this many jobs.
struct Marker {
  std::shared_ptr<Stream> stream;
  std::uint64_t jobs;

  bool has_passed() const;
};

struct Job {
  std::vector<Marker> after;
  std::vector<std::shared_ptr<Work>> works;
  // Runs last, with the lock held.
  std::function<void()> then;
};

struct Stream {
  enum class Kind { kNull, kBlocking, kNonBlocking };

  int device;
  Kind kind;
  // The first is running. It leaves only when it has finished.
  std::deque<Job> jobs;
  std::uint64_t finished = 0;
  bool destroyed = false;
  std::condition_variable_any wake;

  // While it captures: the capture, and what the next node will depend on.
  std::shared_ptr<Capture> capture;
  std::vector<hipGraphNode_t> frontier;
};

std::shared_ptr<Stream> find_stream(hipStream_t handle);

void enqueue(const std::shared_ptr<Stream>& stream, Job job);

Marker end_of(const std::shared_ptr<Stream>& stream);
// The ends of a device's streams: all, or all but the non-blocking ones.
std::vector<Marker> all_work(int device);
std::vector<Marker> blocking_work(int device);

// Lets go of the lock until the markers have passed, or the time is up. It tells which.
bool wait_for(const std::vector<Marker>& markers, std::optional<std::uint64_t> milliseconds = {});

// The description of some enqueued work that touches the range, or null.
const char* unfinished_use(Address start, size_t size);

}  // namespace stand_in
