#include "hip/api.h"

#include <mutex>
#include <system_error>
#include <utility>

#include "device/queue.h"

namespace example {

static std::mutex api_lock;
static thread_local hipError_t last_error = hipSuccess;

hipError_t api(const std::function<void()>& body) {
  const std::lock_guard held(api_lock);
  try {
    body();
    return hipSuccess;
  } catch (const hipError_t error) {
    return last_error = error;
  } catch (const std::bad_alloc&) {
    return last_error = hipErrorOutOfMemory;
  } catch (const std::system_error&) {
    // A stream's thread could not start.
    return last_error = hipErrorOutOfMemory;
  }
}

void wait_unlocked(const std::function<void()>& wait) {
  struct Unlocked {
    Unlocked() { api_lock.unlock(); }
    ~Unlocked() { api_lock.lock(); }
  } unlocked;
  wait();
}

}  // namespace example

using namespace example;

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

hipError_t hipSetDevice(int number) {
  return api([&] { require_device(number); });
}

hipError_t hipDeviceSynchronize() {
  return api([] { wait_unlocked(device::Queue::wait_for_all); });
}
