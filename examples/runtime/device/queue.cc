#include "device/queue.h"

#include <atomic>
#include <mutex>
#include <set>
#include <thread>

namespace example::device {
namespace {

// It guards every queue. No job runs under it.
std::mutex queues_lock;
// Those whose threads run. It is never destroyed, since they outlive `main`.
auto& running = *new std::set<std::shared_ptr<Queue>>;

}  // namespace

bool Marker::has_passed() const {
  const std::lock_guard held(queues_lock);
  return !queue || queue->finished_ >= jobs;
}

void Marker::wait() const {
  std::unique_lock held(queues_lock);
  if (queue) queue->has_progressed_.wait(held, [&] { return queue->finished_ >= jobs; });
}

std::shared_ptr<Queue> Queue::open() {
  static std::atomic<uint64_t> last_id{0};
  const std::shared_ptr<Queue> queue(new Queue(++last_id));
  std::thread([queue] { queue->run(); }).detach();
  const std::lock_guard held(queues_lock);
  running.insert(queue);
  return queue;
}

void Queue::close() {
  const std::lock_guard held(queues_lock);
  is_closed_ = true;
  has_job_.notify_one();
}

void Queue::push(std::function<void()> job) {
  const std::lock_guard held(queues_lock);
  waiting_.push_back(std::move(job));
  pushed_++;
  has_job_.notify_one();
}

void Queue::order_after(Marker marker) {
  if (marker.queue.get() != this && !marker.has_passed()) push([marker] { marker.wait(); });
}

Marker Queue::end() const {
  const std::lock_guard held(queues_lock);
  return {shared_from_this(), pushed_};
}

void Queue::wait_for_all() {
  std::vector<Marker> ends;
  {
    const std::lock_guard held(queues_lock);
    for (const auto& queue : running) ends.push_back({queue, queue->pushed_});
  }
  for (const Marker& end : ends) end.wait();
}

void Queue::run() {
  std::unique_lock held(queues_lock);
  while (true) {
    has_job_.wait(held, [&] { return is_closed_ || !waiting_.empty(); });
    if (waiting_.empty()) break;
    std::function<void()> job = std::move(waiting_.front());
    waiting_.pop_front();
    held.unlock();
    job();
    job = nullptr;
    held.lock();
    finished_++;
    has_progressed_.notify_all();
  }
  running.erase(shared_from_this());
}

}  // namespace example::device
