// C++17 over graphmem.h: owners for its handles, and launches that take a lambda. All else is the C
// calls, with their statuses. It throws nothing of its own, and works with -fno-exceptions.
//
//   graphmem::Backing backing;
//   graphmem_status status = graphmem_backing_create(plan.get(), 0, backing.put());
//   if (status == 0) status = graphmem::launch(backing.get(), &queue, [&] { return enqueue(); });

#ifndef GRAPHMEM_HPP
#define GRAPHMEM_HPP

#include <exception>
#include <utility>

#include "graphmem.h"

namespace graphmem {

// Owns one handle, or none. It can be moved, and not copied.
template <class T, graphmem_status (*Destroy)(T*)>
class Owner {
 public:
  Owner() noexcept = default;
  explicit Owner(T* handle) noexcept : handle_(handle) {}
  Owner(Owner&& other) noexcept : handle_(other.release()) {}
  Owner& operator=(Owner&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Owner() { reset(); }

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  T* get() const noexcept { return handle_; }

  // Destroys what it has, and gives the place for a call to write a new handle.
  T** put() noexcept {
    reset();
    return &handle_;
  }

  // Hands the handle to the caller, for instance to see the status of destroying it.
  [[nodiscard]] T* release() noexcept { return std::exchange(handle_, nullptr); }

  void reset(T* handle = nullptr) noexcept {
    if (T* old = std::exchange(handle_, handle)) Destroy(old);
  }

 private:
  T* handle_ = nullptr;
};

using Allocator = Owner<graphmem_allocator, graphmem_allocator_destroy>;
using Backing = Owner<graphmem_backing, graphmem_backing_destroy>;
using Exec = Owner<graphmem_exec, graphmem_exec_destroy>;
using LastingHeap = Owner<graphmem_lasting_heap, graphmem_lasting_heap_destroy>;
using Plan = Owner<graphmem_plan, graphmem_plan_destroy>;
using Pool = Owner<graphmem_pool, graphmem_pool_destroy>;
using Share = Owner<graphmem_share, graphmem_share_destroy>;

namespace detail {

template <class Call, class Function>
graphmem_status with_callback(Call call, graphmem_backing* backing, const graphmem_queue* queue,
                              Function& function) {
  struct State {
    Function& function;
    std::exception_ptr thrown;
  } state{function, nullptr};
  const auto callback = [](void* user) noexcept -> int {
    State& given = *static_cast<State*>(user);
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
    try {
      return given.function();
    } catch (...) {
      given.thrown = std::current_exception();
      return GRAPHMEM_ERROR_UNKNOWN;
    }
#else
    return given.function();
#endif
  };
  const graphmem_status status = call(backing, queue, callback, &state);
  if (state.thrown) std::rethrow_exception(state.thrown);
  return status;
}

}  // namespace detail

// As graphmem_backing_launch. `enqueue()` returns 0, or the runtime's own code. If it throws,
// graphmem sees a failed launch, and the exception goes on once graphmem has returned.
template <class Enqueue>
graphmem_status launch(graphmem_backing* backing, const graphmem_queue* queue, Enqueue&& enqueue) {
  return detail::with_callback(graphmem_backing_launch, backing, queue, enqueue);
}

// As graphmem_backing_upload, with a `prepare()` that is treated as `enqueue()` is above.
template <class Prepare>
graphmem_status upload(graphmem_backing* backing, const graphmem_queue* queue, Prepare&& prepare) {
  return detail::with_callback(graphmem_backing_upload, backing, queue, prepare);
}

}  // namespace graphmem

#endif  // GRAPHMEM_HPP
