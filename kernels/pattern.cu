// Writes a pattern into a buffer, and checks that it is still there. pattern.rs has the host's twins.
//
// Every word depends on the seed and on its position, so neither another buffer's data nor this
// buffer's own pages in the wrong order can pass.

typedef unsigned long long u64;

static __device__ u64 pattern_word(u64 seed, u64 index) {
  return (seed + 1) * 0xD1342543DE82EF95ull + index * 0x9E3779B97F4A7C15ull;
}

static __device__ unsigned char pattern_byte(u64 seed, u64 offset) {
  return (unsigned char)(pattern_word(seed, offset / 8) >> (offset % 8 * 8));
}

static __device__ u64 thread_index() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }

static __device__ u64 thread_count() { return (u64)gridDim.x * blockDim.x; }

extern "C" __global__ void write_pattern(u64* buffer, u64 bytes, u64 seed) {
  for (u64 i = thread_index(); i < bytes / 8; i += thread_count()) {
    buffer[i] = pattern_word(seed, i);
  }
  for (u64 i = bytes / 8 * 8 + thread_index(); i < bytes; i += thread_count()) {
    ((unsigned char*)buffer)[i] = pattern_byte(seed, i);
  }
}

extern "C" __global__ void check_pattern(const u64* buffer, u64 bytes, u64 seed, unsigned* corrupt) {
  bool differs = false;
  for (u64 i = thread_index(); i < bytes / 8; i += thread_count()) {
    differs |= buffer[i] != pattern_word(seed, i);
  }
  for (u64 i = bytes / 8 * 8 + thread_index(); i < bytes; i += thread_count()) {
    differs |= ((const unsigned char*)buffer)[i] != pattern_byte(seed, i);
  }
  if (differs) atomicOr(corrupt, 1u);
}
