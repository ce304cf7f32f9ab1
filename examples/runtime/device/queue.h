// The device's queues. Each has a thread that runs its jobs in order. Those threads take no lock
// but this layer's, so work goes on whatever a caller holds while it waits.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace example::device {

class Queue;

// A point in a queue's work. It outlives the queue's owner. An empty one has passed.
struct Marker {
  std::shared_ptr<const Queue> queue;
  uint64_t jobs = 0;

  bool has_passed() const;
  void wait() const;
};

class Queue : public std::enable_shared_from_this<Queue> {
 public:
  static std::shared_ptr<Queue> open();
  // The thread ends after the jobs that it has.
  void close();

  // No other queue has had it, though one may have had this address.
  uint64_t id() const { return id_; }
  void push(std::function<void()> job);
  // Later jobs start after the marker.
  void order_after(Marker marker);
  Marker end() const;

  // Waits for what all queues have now, closed ones included.
  static void wait_for_all();

 private:
  friend Marker;

  explicit Queue(uint64_t id) : id_(id) {}
  void run();

  const uint64_t id_;
  std::deque<std::function<void()>> waiting_;
  uint64_t pushed_ = 0, finished_ = 0;
  bool is_closed_ = false;
  mutable std::condition_variable has_job_, has_progressed_;
};

}  // namespace example::device
