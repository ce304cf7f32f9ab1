// What every HIP call shares: the API lock, errors and handles.
//
// A call holds the API lock throughout, and so does all that it calls in the glue. Only a plain
// wait lets go of it. The device layer has locks of its own, and never takes this one.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <functional>
#include <unordered_set>

namespace example {

// Runs the body of a call under the lock. The body fails by throwing a `hipError_t`.
hipError_t api(const std::function<void()>& body);

// Any object may be gone afterwards, since other threads have had the lock.
void wait_unlocked(const std::function<void()>& wait);

inline void require(bool holds, hipError_t error = hipErrorInvalidValue) {
  if (!holds) throw error;
}

inline void require_device(int number) { require(number == 0, hipErrorInvalidDevice); }

inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }
inline void* pointer_to(uint64_t address) { return reinterpret_cast<void*>(address); }

// The base of each `T` that the program has a handle for. Handles are checked before use.
template <class T, class Handle, hipError_t kStale = hipErrorInvalidValue>
class Object {
 public:
  Object() { live().insert(this); }
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  ~Object() { live().erase(this); }

  Handle handle() { return reinterpret_cast<Handle>(this); }

  static T& from(Handle handle) {
    Object* const object = reinterpret_cast<Object*>(handle);
    require(live().count(object), kStale);
    return static_cast<T&>(*object);
  }

 private:
  static std::unordered_set<Object*>& live() {
    static auto& all = *new std::unordered_set<Object*>;
    return all;
  }
};

}  // namespace example
