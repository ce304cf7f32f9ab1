// What test kernels are written in, on a GPU and on host threads.
#pragma once

#include "graphmem_heap.h"

using graphmem::Heap;
using graphmem::u32;
using graphmem::u64;

// A thread's place in a launch. On the host, the launcher sets it.
struct Place {
  u32 block;
  u32 thread;
  u32 blocks;
  u32 block_size;
};

#ifdef __CUDACC__

constexpr bool kOnGpu = true;

__device__ inline Place place() { return {blockIdx.x, threadIdx.x, gridDim.x, blockDim.x}; }
__device__ inline void add(u64* total, u64 amount) { atomicAdd(total, amount); }
__device__ inline u32 swap_relaxed(u32* cell, u32 value) { return atomicExch(cell, value); }
__device__ inline u64 swap_ordered(u64* cell, u64 value) {
  __threadfence();
  value = atomicExch(cell, value);
  __threadfence();
  return value;
}

#else

#define __global__
#define __device__
#define __host__

constexpr bool kOnGpu = false;

extern "C" {
__attribute__((used)) inline thread_local Place host_place;
}

inline Place place() { return host_place; }
inline void add(u64* total, u64 amount) { __atomic_fetch_add(total, amount, __ATOMIC_RELAXED); }
inline u32 swap_relaxed(u32* cell, u32 value) {
  return __atomic_exchange_n(cell, value, __ATOMIC_RELAXED);
}
inline u64 swap_ordered(u64* cell, u64 value) {
  return __atomic_exchange_n(cell, value, __ATOMIC_ACQ_REL);
}

#endif

__device__ inline u32 thread_number() {
  return place().block * place().block_size + place().thread;
}
__device__ inline u32 thread_count() { return place().blocks * place().block_size; }

// Whether `bytes` at `block` are aligned and lie among the heap's pages.
__host__ __device__ inline bool well_placed(Heap heap, const void* block, u64 bytes) {
  const u64 offset = reinterpret_cast<u64>(block) - reinterpret_cast<u64>(heap.base);
  return offset % 16 == 0 && offset >= graphmem::metadata_bytes(heap.size) && offset < heap.size &&
         bytes <= heap.size - offset;
}
