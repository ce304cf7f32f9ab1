// What the cases share: buffers that carry a pattern, captures, and clocks.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#define OK(call) \
  if (const int status = call) std::fprintf(stderr, "%s gave %d\n", #call, status), std::exit(1)

constexpr size_t KiB = 1 << 10, MiB = 1 << 20;

// What a case has measured, beside the memory that it leaves reserved.
using Microseconds = double;

__device__ unsigned wrong_words;

// Writes or checks one word in every 512 bytes.
__global__ void pattern(uint32_t* words, size_t bytes, uint32_t seed, bool checks) {
  const size_t stride = size_t(gridDim.x) * blockDim.x;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i * 512 + 4 <= bytes; i += stride) {
    const uint32_t wanted = seed ^ uint32_t(i * 2654435761u);
    if (!checks) words[i * 128] = wanted;
    else if (words[i * 128] != wanted) atomicAdd(&wrong_words, 1);
  }
}

__global__ void spin(unsigned microseconds) {
  const auto now = [] {
    uint64_t nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
  };
  for (const uint64_t start = now(); now() - start < microseconds * 1000ull;) {
  }
}

inline std::mt19937_64 random_bits(1);
inline size_t below(size_t bound) { return random_bits() % bound; }

struct Buffer {
  uint32_t* words = nullptr;
  size_t bytes = 0;
  uint32_t seed = 0;
};

inline void apply(Buffer buffer, bool checks, cudaStream_t stream) {
  pattern<<<16, 256, 0, stream>>>(buffer.words, std::min(buffer.bytes, 64 * MiB), buffer.seed, checks);
}

inline Buffer make(size_t bytes, cudaStream_t stream) {
  Buffer buffer{nullptr, bytes, uint32_t(random_bits())};
  OK(cudaMallocAsync(&buffer.words, bytes, stream));
  apply(buffer, false, stream);
  return buffer;
}

inline void check_and_free(Buffer buffer, cudaStream_t stream) {
  apply(buffer, true, stream);
  OK(cudaFreeAsync(buffer.words, stream));
}

inline cudaStream_t new_stream() {
  cudaStream_t stream;
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline cudaEvent_t new_event() {
  cudaEvent_t event;
  OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

template <class Body>
cudaGraph_t capture(cudaStream_t stream, Body body) {
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  body();
  OK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

// It destroys the graph.
inline cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0) {
  cudaGraphExec_t exec;
  OK(cudaGraphInstantiateWithFlags(&exec, graph, flags));
  OK(cudaGraphDestroy(graph));
  return exec;
}

inline void run(cudaGraphExec_t exec, cudaStream_t stream) {
  OK(cudaGraphLaunch(exec, stream));
  OK(cudaStreamSynchronize(stream));
}

template <class Body>
Microseconds time_of(Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

// The median of what `measure` returns.
template <class Measure>
Microseconds median_of(int rounds, Measure measure) {
  std::vector<Microseconds> times(rounds);
  std::generate(times.begin(), times.end(), measure);
  std::sort(times.begin(), times.end());
  return times[rounds / 2];
}
