// Sends a code object's plain `new` and `delete` to its current heap. These are definitions, so
// one translation unit of each code object opts in.
#ifndef GRAPHMEM_HEAP_OPERATORS_H
#define GRAPHMEM_HEAP_OPERATORS_H

#ifdef GRAPHMEM_HEAP_HOST

#include <cstdlib>
#include <new>

// On the host these operators serve the whole program, its libraries too. So each thread has its
// own current heap, and one that has none uses the C library's.
extern "C" {
thread_local graphmem::Heap graphmem_current_heap;
}

void* operator new(graphmem::usize bytes) {
  if (graphmem_current_heap.size != 0) return graphmem::malloc(graphmem_current_heap, bytes);
  if (void* block = std::malloc(bytes != 0 ? bytes : 1)) return block;
  throw std::bad_alloc();
}

// Were it inlined, GCC would warn of `free` on a pointer from `new`.
__attribute__((noinline)) void operator delete(void* block) noexcept {
  const graphmem::Heap heap = graphmem_current_heap;
  if (reinterpret_cast<graphmem::u64>(block) - reinterpret_cast<graphmem::u64>(heap.base) <
      heap.size) {
    graphmem::free(heap, block);
  } else {
    std::free(block);
  }
}

#define GRAPHMEM_OPERATOR

#else

// The host sets it by this name, before any kernel that uses it starts.
extern "C" {
__device__ graphmem::Heap graphmem_current_heap;
}

#if defined(GRAPHMEM_HEAP_HIP)
#define GRAPHMEM_OPERATOR __device__
#elif defined(__CUDA_ARCH__)
// CUDA has one operator for both sides. Defining it in the device pass alone spares the host's.
#define GRAPHMEM_OPERATOR __host__ __device__
#endif

#ifdef GRAPHMEM_OPERATOR
GRAPHMEM_OPERATOR void* operator new(graphmem::usize bytes) {
  return graphmem::malloc(graphmem_current_heap, bytes);
}
GRAPHMEM_OPERATOR void operator delete(void* block) noexcept {
  graphmem::free(graphmem_current_heap, block);
}
#endif

#endif

#ifdef GRAPHMEM_OPERATOR
GRAPHMEM_OPERATOR void* operator new[](graphmem::usize bytes) { return operator new(bytes); }
GRAPHMEM_OPERATOR void operator delete[](void* block) noexcept { operator delete(block); }
GRAPHMEM_OPERATOR void operator delete(void* block, graphmem::usize) noexcept {
  operator delete(block);
}
GRAPHMEM_OPERATOR void operator delete[](void* block, graphmem::usize) noexcept {
  operator delete(block);
}
#undef GRAPHMEM_OPERATOR
#endif

#endif
