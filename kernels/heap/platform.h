// Which compiler this is, and the few scalar operations that each spells differently.
//
// Device builds include no other header, since run-time compilers come with none.
#ifndef GRAPHMEM_HEAP_PLATFORM_H
#define GRAPHMEM_HEAP_PLATFORM_H

#if defined(__HIP__)
#define GRAPHMEM_HEAP_HIP 1
#elif defined(__CUDACC__)
#define GRAPHMEM_HEAP_CUDA 1
#else
#define GRAPHMEM_HEAP_HOST 1
#endif

#ifdef GRAPHMEM_HEAP_HOST
#define GRAPHMEM_DEVICE inline
#define GRAPHMEM_ANYWHERE inline
#define GRAPHMEM_UNROLL
#define GRAPHMEM_ROLLED
#else
#define GRAPHMEM_DEVICE __device__ __forceinline__
#define GRAPHMEM_ANYWHERE __host__ __device__ inline
#define GRAPHMEM_UNROLL _Pragma("unroll")
#define GRAPHMEM_ROLLED _Pragma("unroll 1")
#endif

// Whether one compare-and-swap can cover two words. Tests define this to bring their own.
#ifndef GRAPHMEM_HEAP_PAIRS
#if defined(GRAPHMEM_HEAP_CUDA) && defined(__CUDA_ARCH__) && defined(__CUDACC_VER_MAJOR__)
#define GRAPHMEM_HEAP_PAIRS \
  (__CUDA_ARCH__ >= 900 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1204)
#else
#define GRAPHMEM_HEAP_PAIRS 0
#endif
#endif

namespace graphmem {

using u32 = unsigned int;
using u64 = unsigned long long;
using usize = decltype(sizeof(0));

namespace detail {

#ifdef GRAPHMEM_HEAP_CUDA
GRAPHMEM_DEVICE u32 count_ones(u64 x) { return __popcll(x); }
GRAPHMEM_DEVICE u32 lowest_one(u64 x) { return __ffsll(static_cast<long long>(x)) - 1; }
GRAPHMEM_DEVICE u32 highest_one(u64 x) { return 63 - __clzll(static_cast<long long>(x)); }
#else
GRAPHMEM_DEVICE u32 count_ones(u64 x) { return __builtin_popcountll(x); }
GRAPHMEM_DEVICE u32 lowest_one(u64 x) { return __builtin_ctzll(x); }
GRAPHMEM_DEVICE u32 highest_one(u64 x) { return 63 - __builtin_clzll(x); }
#endif

template <class T>
GRAPHMEM_DEVICE T lesser(T a, T b) {
  return a < b ? a : b;
}

GRAPHMEM_DEVICE u64 bit(u32 index) { return 1ull << index; }

// The lowest `count` bits; all of them from 64 up.
GRAPHMEM_DEVICE u64 low_bits(u32 count) { return count < 64 ? bit(count) - 1 : ~0ull; }

// The position of the set bit that has `n` set bits below it.
GRAPHMEM_DEVICE u32 nth_one(u64 x, u32 n) {
  u32 position = 0;
  GRAPHMEM_UNROLL
  for (u32 width = 32; width != 0; width /= 2) {
    const u32 below = count_ones((x >> position) & low_bits(width));
    if (n >= below) {
      n -= below;
      position += width;
    }
  }
  return position;
}

// Differs between threads and between one thread's calls.
GRAPHMEM_DEVICE u32 entropy() {
#if defined(GRAPHMEM_HEAP_HOST)
  static thread_local u32 calls = 0;
  return static_cast<u32>(reinterpret_cast<usize>(&calls) >> 6) * 0x01000193u + ++calls;
#else
  const u32 block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  const u32 thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  return (block * 1024 + thread) * 0x01000193u + static_cast<u32>(clock64());
#endif
}

// Spreads callers over the heap. Only speed and placement depend on its quality.
class Random {
 public:
  GRAPHMEM_DEVICE explicit Random(u32 seed) : state_(seed) {}

  GRAPHMEM_DEVICE u32 below(u32 bound) {
    u32 x = state_ += 0x9e3779b9u;
    x = (x ^ (x >> 16)) * 0x85ebca6bu;
    x = (x ^ (x >> 13)) * 0xc2b2ae35u;
    return static_cast<u32>((static_cast<u64>(x) * bound) >> 32);
  }

 private:
  u32 state_;
};

}  // namespace detail
}  // namespace graphmem

#endif
