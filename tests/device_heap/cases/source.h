// The two ways in which every case gets its memory.
#pragma once

#define GRAPHMEM_HEAP_NEW
#include "../harness/kernel.h"

enum class Api { kMalloc, kNew };

struct Source {
  Heap heap;
  Api api;

  // Null too if the block is not this heap's, as when a `new` reaches some other allocator.
  template <class T>
  __device__ T* array(u32 length) const {
    void* block = api == Api::kNew ? new T[length] : graphmem::malloc(heap, length * sizeof(T));
    return well_placed(heap, block, length * sizeof(T)) ? static_cast<T*>(block) : nullptr;
  }

  template <class T>
  __device__ T* object() const {
    void* block = api == Api::kNew ? new T : graphmem::malloc(heap, sizeof(T));
    return well_placed(heap, block, sizeof(T)) ? static_cast<T*>(block) : nullptr;
  }

  template <class T>
  __device__ void free_array(T* block) const {
    if (api == Api::kNew) {
      delete[] block;
    } else {
      graphmem::free(heap, block);
    }
  }

  // Also given arrays: programs written for the vendors' heaps pair `new[]` with `delete`.
  template <class T>
  __device__ void free_object(T* block) const {
    if (api == Api::kNew) {
      delete block;
    } else {
      graphmem::free(heap, block);
    }
  }
};
