// The kernels of the test suite and the benchmarks. cases.rs has the host's twins.

typedef unsigned long long u64;

#define FOR_EACH(i, count) \
  for (u64 i = (u64)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += (u64)gridDim.x * blockDim.x)

extern "C" __global__ void fill(unsigned* out, u64 count, unsigned value) {
  FOR_EACH(i, count) out[i] = value;
}

extern "C" __global__ void increment(unsigned* values, u64 count) {
  FOR_EACH(i, count) values[i] += 1;
}

extern "C" __global__ void accumulate(unsigned* sums, u64 count, const unsigned* terms) {
  FOR_EACH(i, count) sums[i] += terms[i];
}

extern "C" __global__ void square(unsigned* out, u64 count, const unsigned* in) {
  FOR_EACH(i, count) out[i] = in[i] * in[i];
}

// Takes time in proportion to `rounds`.
extern "C" __global__ void churn(unsigned* out, u64 count, unsigned rounds) {
  FOR_EACH(i, count) {
    unsigned value = (unsigned)i;
    for (unsigned round = 0; round < rounds; ++round) value = value * value + 1;
    out[i] = value;
  }
}

// Holds its stream until the host sets flags[0]. After some seconds it gives up, and sets flags[1].
extern "C" __global__ void hold(volatile unsigned* flags) {
  const long long start = clock64();
  while (flags[0] == 0 && clock64() - start < 10000000000ll) {
  }
  if (flags[0] == 0) flags[1] = 1;
}
