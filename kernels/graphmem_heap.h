// malloc and free inside kernels, from any range of device memory. See docs/heap.md.
//
// Compiles as C++17 with nvcc, NVRTC and hipRTC, and as plain C++ for host threads. Define before
// including:
//
//   GRAPHMEM_HEAP_CHECKED   count and ignore double and foreign frees
//   GRAPHMEM_HEAP_NEW       send plain `new` and `delete` to `graphmem_current_heap`
//
// The parts in heap/, each using only those before it: platform, word, wave, layout, size_class,
// page, search, slots, strips, marks, runs, calls, operators.
#ifndef GRAPHMEM_HEAP_H
#define GRAPHMEM_HEAP_H

#include "heap/calls.h"
#include "heap/wave.h"

namespace graphmem {

// A block of at least `bytes`, aligned to 16, or null if the heap has no room for one.
GRAPHMEM_DEVICE void* malloc(Heap heap, usize bytes) {
  if (heap.size < kMinHeapBytes) return nullptr;
  return detail::allocate(detail::Wave(), heap, bytes);
}

// Checked and unchecked code may share a heap, and a program: the two have different symbols.
#ifdef GRAPHMEM_HEAP_CHECKED
inline namespace checked {
constexpr bool kHeapChecked = true;
#else
inline namespace unchecked {
constexpr bool kHeapChecked = false;
#endif

// Frees a block of this heap, whoever allocated it. Null is ignored.
GRAPHMEM_DEVICE void free(Heap heap, void* block) {
  if (heap.size < kMinHeapBytes) return;
  detail::deallocate<kHeapChecked>(detail::Wave(), heap, block);
}

}  // inline namespace

// The total size of the live blocks, as rounded up. `report` is a copy of the first
// `report_bytes(size)` bytes of a heap that no kernel is using.
GRAPHMEM_ANYWHERE u64 bytes_in_use(const u64* report, u64 size) {
  u64 granules = 0;
  for (u64 i = detail::kCounterWords; i < report_bytes(size) / sizeof(u64); ++i) {
    const detail::State state{report[i]};
    granules += state.claims() * state.granules();
  }
  return granules << detail::kGranuleShift;
}

}  // namespace graphmem

// `new (heap) T` gives null, and constructs nothing, if the heap has no room.
GRAPHMEM_DEVICE void* operator new(graphmem::usize bytes, graphmem::Heap heap) noexcept {
  return graphmem::malloc(heap, bytes);
}
GRAPHMEM_DEVICE void* operator new[](graphmem::usize bytes, graphmem::Heap heap) noexcept {
  return graphmem::malloc(heap, bytes);
}

// For the compiler to call if a constructor throws. The block is new, so there is nothing to check.
GRAPHMEM_DEVICE void operator delete(void* block, graphmem::Heap heap) noexcept {
  graphmem::detail::deallocate<false>(graphmem::detail::Wave(), heap, block);
}
GRAPHMEM_DEVICE void operator delete[](void* block, graphmem::Heap heap) noexcept {
  operator delete(block, heap);
}

#ifdef GRAPHMEM_HEAP_NEW
#include "heap/operators.h"
#endif

#endif
