// The one kernel of the tester, which checks both data and order, and what it has found.
//
// Data: it writes a pattern to a buffer, or checks that the pattern is still there.
// Order: each kernel counts its own runs as it ends. As it starts, it checks that the kernels which
// the program put before it have counted theirs. Nothing here knows how graphmem works.
#pragma once

#include <atomic>

#include "../harness.h"

#ifdef __CUDACC__
#define ON_DEVICE __device__
#else
#define ON_DEVICE
#endif

struct Findings {
  uint32_t runs, wrong_words, early_starts;
};

// A kernel in its run number `n`, from 0, needs `*counter >= n / per * times + plus`.
struct Wait {
  uint32_t* counter;
  uint32_t times, plus, per;
  // It is for whoever runs the graph, and not for one of the graph's own kernels.
  uint32_t is_entry;
};
using Waits = std::vector<Wait>;

enum Action : uint32_t { kNothing, kWrite, kCheck, kCheckConstant, kCheckFloat };

struct Work {
  static constexpr uint32_t kMostWaits = 8;

  uint32_t* words;
  uint64_t bytes;
  uint32_t value;
  Action action;
  // How long it dawdles, so that a kernel which does not wait for it gets ahead.
  uint32_t microseconds;
  uint32_t wait_count;
  Wait waits[kMostWaits];
  uint32_t* own_counter;
  // Another to raise, or null.
  uint32_t* entry_counter;
  Findings* findings;

  ON_DEVICE static uint32_t add(uint32_t* counter, uint32_t amount) {
#ifdef __CUDACC__
    return atomicAdd(counter, amount);
#else
    return __atomic_fetch_add(counter, amount, __ATOMIC_SEQ_CST);
#endif
  }

  // With no counter it is no part of the order, and does nothing.
  ON_DEVICE void begin() const {
    if (!own_counter) return;
    const uint32_t run = add(own_counter, 0);
    for (uint32_t i = 0; i < wait_count; i++) {
      const Wait& wait = waits[i];
      if (add(wait.counter, 0) < run / wait.per * wait.times + wait.plus) add(&findings->early_starts, 1);
    }
  }

  // The word at this offset in bytes.
  ON_DEVICE void visit(uint64_t offset) const {
    uint32_t& word = words[offset / 4];
    const uint32_t pattern = value ^ uint32_t(offset / 512 * 2654435761u);
    bool is_right = true;
    if (action == kWrite) word = pattern;
    if (action == kCheck) is_right = word == pattern;
    if (action == kCheckConstant) is_right = word == value;
    // Positive floats are in the order of their bits, so this allows about a thousandth.
    if (action == kCheckFloat) is_right = word - value + 8192 < 16384;
    if (!is_right) add(&findings->wrong_words, 1);
  }

  ON_DEVICE void end() const {
    if (!own_counter) return;
    add(&findings->runs, 1);
    if (entry_counter) add(entry_counter, 1);
    add(own_counter, 1);
  }
};

#ifdef __CUDACC__
constexpr unsigned kThreads = 256;

// One block, so that it knows when all its threads are done.
static __global__ void work_kernel(Work work) {
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  if (threadIdx.x == 0) {
    work.begin();
    for (const long long start = clock64(); clock64() - start < work.microseconds * 1700ll;) {}
  }
  __syncthreads();
  for (uint64_t at = threadIdx.x * 512; at + 4 <= work.bytes; at += kThreads * 512) work.visit(at);
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) work.end();
}
static void* work_function() { return (void*)work_kernel; }
#else
constexpr unsigned kThreads = 1;

// Touching a page of host memory is slow, so past the start of a buffer it takes few samples.
inline void work_on_host(void** arguments) {
  const Work& work = *static_cast<Work*>(arguments[0]);
  work.begin();
  if (work.microseconds > 100) std::this_thread::sleep_for(std::chrono::microseconds(work.microseconds));
  for (uint64_t at = 0; at + 4 <= work.bytes; at += at < 8192 ? 512 : 128 << 10) work.visit(at);
  work.end();
}
inline void* work_function() {
  static const size_t size = sizeof(Work);
  static const auto kernel = testKernel(work_on_host, 1, &size);
  return kernel;
}
#endif

// The device memory behind the oracle. A counter is never used twice.
class Oracle {
 public:
  void create() {
    OK(hipMalloc((void**)&findings_, sizeof(Findings)));
    OK(hipMalloc((void**)&counters_, kCounters * 4));
    OK(hipMemsetAsync(findings_, 0, sizeof(Findings), nullptr));
    OK(hipMemsetAsync(counters_, 0, kCounters * 4, nullptr));
    OK(hipDeviceSynchronize());
  }

  uint32_t* new_counters(size_t count) { return counters_ + used_.fetch_add(count); }
  uint32_t* new_counter() { return new_counters(1); }
  bool has_counters() const { return used_ < kCounters - kCounters / 16; }

  Work new_work(const Waits& waits) {
    Work work{};
    for (const Wait& wait : waits) {
      if (work.wait_count < Work::kMostWaits) work.waits[work.wait_count++] = wait;
    }
    work.own_counter = new_counter();
    work.findings = findings_;
    return work;
  }

  void expect_runs(uint64_t runs) { expected_runs_ += runs; }
  uint32_t expected_runs() const { return expected_runs_; }

  Findings read() const {
    Findings findings;
    OK(hipDeviceSynchronize());
    OK(hipMemcpy(&findings, findings_, sizeof findings, hipMemcpyDeviceToHost));
    return findings;
  }

 private:
  static constexpr size_t kCounters = 16 << 20;

  Findings* findings_ = nullptr;
  uint32_t* counters_ = nullptr;
  std::atomic<size_t> used_{0};
  std::atomic<uint32_t> expected_runs_{0};
};
inline Oracle oracle;

static inline void enqueue(hipStream_t stream, Work work) {
  void* arguments[] = {&work};
  OK(hipLaunchKernel(work_function(), {1, 1, 1}, {kThreads, 1, 1}, arguments, 0, stream));
}

static inline hipGraphNode_t add_work(hipGraph_t graph, const Nodes& before, Work work) {
  void* arguments[] = {&work};
  hipKernelNodeParams params{};
  params.func = work_function();
  params.gridDim = {1, 1, 1};
  params.blockDim = {kThreads, 1, 1};
  params.kernelParams = arguments;
  hipGraphNode_t node;
  OK(hipGraphAddKernelNode(&node, graph, before.data(), before.size(), &params));
  return node;
}
