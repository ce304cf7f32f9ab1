// The allocator for kernels of the host back end, which are Rust closures.
#define GRAPHMEM_HEAP_CHECKED
#include "graphmem_heap.h"

extern "C" void* heap_malloc(graphmem::Heap heap, graphmem::u64 bytes) {
  return graphmem::malloc(heap, bytes);
}

extern "C" void heap_free(graphmem::Heap heap, void* block) { graphmem::free(heap, block); }
