// Uses every part of the in-kernel heap, so that compiling this file checks it for a target.
#define GRAPHMEM_HEAP_CHECKED
#define GRAPHMEM_HEAP_NEW
#include "graphmem_heap.h"

namespace {
__device__ unsigned thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
}  // namespace

extern "C" __global__ void graphmem_heap_malloc(graphmem::Heap heap, const graphmem::u64* sizes,
                                                void** blocks, unsigned count) {
  const unsigned i = thread_number();
  if (i < count) blocks[i] = graphmem::malloc(heap, sizes[i]);
}

extern "C" __global__ void graphmem_heap_free(graphmem::Heap heap, void** blocks, unsigned count) {
  const unsigned i = thread_number();
  if (i < count) graphmem::free(heap, blocks[i]);
}

// Replaces each array with one of the given length, in the current heap.
extern "C" __global__ void graphmem_heap_renew(const graphmem::u64* lengths, int** arrays,
                                               unsigned count) {
  const unsigned i = thread_number();
  if (i >= count) return;
  delete[] arrays[i];
  arrays[i] = new int[lengths[i]];
}
