// The device of device.h, on host threads: one for each thread of a block, which run the blocks in
// turn. Code objects are shared libraries.
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cstring>
#include <thread>

inline thread_local pthread_barrier_t* block_barrier;
inline void __syncthreads() { pthread_barrier_wait(block_barrier); }

#if GRAPHMEM_HEAP_PAIRS
#ifdef __x86_64__
__attribute__((target("cx16")))
#endif
// ThreadSanitizer would use a lock, which the operations on one word do not take.
__attribute__((noinline, no_sanitize("thread"))) inline void
replace_16_bytes(void* place, __uint128_t expected, __uint128_t desired) {
  __sync_bool_compare_and_swap(static_cast<__uint128_t*>(place), expected, desired);
}

// What some GPUs do in one instruction.
inline void graphmem::detail::Word::replace_pair_before_fence(Pair expected, Pair desired) {
  const auto joined = [](Pair pair) { return __uint128_t{pair.second} << 64 | pair.first; };
  EXPECT(reinterpret_cast<u64>(this) % 16 == 0);
  replace_16_bytes(this, joined(expected), joined(desired));
  // Shows ThreadSanitizer that both were acquired.
  for (u64 seen, i = 0; i < 2; ++i) __atomic_load(&this[i].value_, &seen, __ATOMIC_ACQUIRE);
}
#endif

inline void* device_allocate(u64 bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  EXPECT(memory != MAP_FAILED);
  return memory;
}

inline void device_release(void* memory, u64 bytes) { EXPECT(munmap(memory, bytes) == 0); }
inline void device_fill(void* memory, int byte, u64 bytes) { std::memset(memory, byte, bytes); }
inline void device_read(void* to, const void* memory, u64 bytes) { std::memcpy(to, memory, bytes); }

inline Heap program_heap;
inline void set_current_heap(Heap heap) { program_heap = heap; }
inline void device_reset() { program_heap = {}; }

// `body` is given the place of each thread of the launch.
inline void run_grid(Shape shape, const std::function<void(Place)>& body) {
  pthread_barrier_t barrier;
  EXPECT(pthread_barrier_init(&barrier, nullptr, shape.block_size) == 0);
  std::vector<std::thread> threads;
  for (u32 thread = 0; thread < shape.block_size; ++thread) {
    threads.emplace_back([&, thread] {
      block_barrier = &barrier;
      __syncthreads();
      for (u32 block = 0; block < shape.blocks; ++block) {
        body({block, thread, shape.blocks, shape.block_size});
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  pthread_barrier_destroy(&barrier);
}

// Work runs when it is waited for.
class Stream {
 public:
  template <class... Parameters, class... Arguments>
  void launch(Shape shape, void (*kernel)(Parameters...), Arguments... arguments) {
    enqueue(shape, [=](Place place) {
      host_place = place;
#ifdef GRAPHMEM_HEAP_NEW
      graphmem_current_heap = program_heap;
#endif
      kernel(arguments...);
    });
  }

  void zero(void* memory, u64 bytes) {
    work_.push_back([=] { device_fill(memory, 0, bytes); });
  }

  void enqueue(Shape shape, const std::function<void(Place)>& body) {
    work_.push_back([=] { run_grid(shape, body); });
  }

  void wait() {
    for (const auto& step : work_) step();
    work_.clear();
  }

 private:
  std::vector<std::function<void()>> work_;
};

class Graph {
 public:
  explicit Graph(const std::function<void(Stream&)>& record) { record(recorded_); }
  void run() { Stream(recorded_).wait(); }

 private:
  Stream recorded_;
};

class CodeObject {
 public:
  CodeObject(const std::string& name, Heap current)
      : library_(dlopen((program_folder + name + ".so").c_str(), RTLD_NOW)), current_(current) {
    if (library_ == nullptr) fail(__FILE__, __LINE__, dlerror());
    kernel_ = symbol(name.c_str());
  }
  CodeObject(const CodeObject&) = delete;
  ~CodeObject() { dlclose(library_); }

  template <class... Arguments>
  void launch(Stream& stream, Shape shape, Arguments... arguments) {
    stream.enqueue(shape, [this, arguments...](Place place) {
      *static_cast<Place*>(symbol("host_place")) = place;
      *static_cast<Heap*>(symbol("graphmem_current_heap")) = current_;
      reinterpret_cast<void (*)(Arguments...)>(kernel_)(arguments...);
    });
  }

 private:
  void* symbol(const char* name) const {
    void* address = dlsym(library_, name);
    EXPECT(address != nullptr);
    return address;
  }

  void* library_;
  void* kernel_;
  Heap current_;
};
