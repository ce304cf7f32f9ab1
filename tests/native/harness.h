// What the cases share. They are written for HIP; gpu.sh renames them for CUDA.
#pragma once

#ifdef __CUDACC__
#include <cuda_runtime.h>
#else
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <test_calls.h>
#endif

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

constexpr size_t MiB = 1 << 20;
// The vendors have the same number for it, and different names.
constexpr int kOutOfMemory = 2;
using Nodes = std::vector<hipGraphNode_t>;

struct Case {
  void (*body)();
  // Null, or a VARIABLE=VALUE that is set before the runtime starts.
  const char* setting;
};

// With no argument the program lists its cases, and with one it runs that case.
inline std::map<std::string, Case> cases;
#define CASE_WITH(setting, name)                                                             \
  static void name();                                                                        \
  [[maybe_unused]] static const bool name##_listed = (cases[#name] = {name, setting}, true); \
  static void name()
#define CASE(name) CASE_WITH(nullptr, name)

// The stand-in has two devices anyway.
constexpr const char* kTwoDevices = "SOFT_HSA_DEVICES=2";
// Idle memory can give way only where ROCm takes released memory back.
constexpr const char* kReleasesAtOnce = "HIP_STAND_IN=keep_released=0";

// For the message of a failure: what this thread is doing, and what the C ABI last told it.
inline thread_local std::string context, last_refusal;

inline void expect_equal(long long got, long long wanted, const char* text, const char* file, int line) {
  if (got == wanted) return;
  std::printf("%s:%d: %s is %lld, not %lld %s\n", file, line, text, got, wanted, context.c_str());
  if (!last_refusal.empty()) std::printf("the last refusal: %s\n", last_refusal.c_str());
  std::fflush(stdout);
  std::_Exit(1);
}
#define EQUAL(got, wanted) expect_equal(got, wanted, #got, __FILE__, __LINE__)
#define OK(call) EQUAL(call, 0)
#define HOLDS(condition) EQUAL(bool(condition), true)

// Writes a pattern to one word in each 512 bytes, or with `differs`, checks that it is there.
struct Pattern {
  uint32_t* words;
  size_t bytes;
  // Wide, since the stand-in would take padding for part of an address.
  uint64_t seed;
  uint32_t* differs;

#ifdef __CUDACC__
  __device__
#endif
  void run(size_t first, size_t stride) const {
    for (size_t i = first; i * 512 < bytes; i += stride) {
      const uint32_t wanted = uint32_t((seed + 1) * 2654435761u + i);
      if (!differs) words[i * 128] = wanted;
      else if (words[i * 128] != wanted) *differs = 1;
    }
  }
};

#ifdef __CUDACC__
static __global__ void pattern_kernel(Pattern pattern) {
  pattern.run(blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}
static void* pattern_function() { return (void*)pattern_kernel; }

// Up to a constant: the device memory that the process holds.
inline long long physical_bytes() {
  size_t free, total;
  OK(cudaMemGetInfo(&free, &total));
  return total - free;
}

inline int leave(int status) { return status; }
#else
inline void* pattern_function() {
  static const size_t size = sizeof(Pattern);
  static const auto kernel = testKernel([](void** it) { ((Pattern*)it[0])->run(0, 1); }, 1, &size);
  return kernel;
}

inline long long physical_bytes() { return testCount("chunk_bytes"); }

// AMD's runtime stands on an HSA library, and the stand-in on none.
inline bool is_stand_in() { return !dlsym(RTLD_DEFAULT, "hsa_init"); }

// Ends `main`. At exit AMD's runtime deletes its devices while a thread may still be releasing the
// last launch's commands, and now and then crashes. So only the stand-in gets a full exit.
inline int leave(int status) {
  std::fflush(stdout);
  if (!is_stand_in()) std::_Exit(status);
  return status;
}
#endif

// Set by any check that fails.
inline uint32_t* differs;

inline void make_differs() {
  OK(hipMalloc((void**)&differs, 4));
  const uint32_t zero = 0;
  OK(hipMemcpy(differs, &zero, 4, hipMemcpyHostToDevice));
  OK(hipDeviceSynchronize());
}

struct Buffer {
  void* address = nullptr;
  size_t size = 0;

  Pattern written(uint32_t seed) const { return {(uint32_t*)address, size, seed, nullptr}; }
  Pattern checked(uint32_t seed) const { return {(uint32_t*)address, size, seed, differs}; }
};

static inline void enqueue(hipStream_t stream, Pattern pattern) {
  void* arguments[] = {&pattern};
  OK(hipLaunchKernel(pattern_function(), {64, 1, 1}, {256, 1, 1}, arguments, 0, stream));
}

static inline hipKernelNodeParams kernel_params(void** arguments) {
  hipKernelNodeParams params{};
  params.func = pattern_function();
  params.gridDim = {64, 1, 1};
  params.blockDim = {256, 1, 1};
  params.kernelParams = arguments;
  return params;
}

static inline hipGraphNode_t add_kernel(hipGraph_t graph, const Nodes& before, Pattern pattern) {
  void* arguments[] = {&pattern};
  const hipKernelNodeParams params = kernel_params(arguments);
  hipGraphNode_t node;
  OK(hipGraphAddKernelNode(&node, graph, before.data(), before.size(), &params));
  return node;
}

inline hipMemsetParams memset_params(Buffer buffer, unsigned value) {
  hipMemsetParams params{};
  params.dst = buffer.address;
  params.elementSize = 4;
  params.width = buffer.size / 4;
  params.height = 1;
  params.value = value;
  return params;
}

inline hipStream_t new_stream() {
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

inline hipGraph_t new_graph() {
  hipGraph_t graph;
  OK(hipGraphCreate(&graph, 0));
  return graph;
}

inline hipGraphNode_t add_child(hipGraph_t graph, const Nodes& before, hipGraph_t child) {
  hipGraphNode_t node;
  OK(hipGraphAddChildGraphNode(&node, graph, before.data(), before.size(), child));
  return node;
}

inline void follow(hipStream_t later, hipStream_t earlier) {
  hipEvent_t event;
  OK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
  OK(hipEventRecord(event, earlier));
  OK(hipStreamWaitEvent(later, event, 0));
  OK(hipEventDestroy(event));
}

// Where the next node captured on a stream would go.
struct Tail {
  hipGraph_t graph;
  Nodes nodes;
};

inline Tail tail_of(hipStream_t stream) {
  hipStreamCaptureStatus status;
  hipGraph_t graph;
  const hipGraphNode_t* last;
  size_t count;
#ifdef __CUDACC__
  const cudaGraphEdgeData* unused;
  OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &last, &unused, &count));
#else
  OK(hipStreamGetCaptureInfo_v2(stream, &status, nullptr, &graph, &last, &count));
#endif
  return {graph, Nodes(last, last + count)};
}

// Makes a capture go on from a node that was added by hand.
inline void continue_from(hipStream_t stream, hipGraphNode_t node) {
#ifdef __CUDACC__
  OK(cudaStreamUpdateCaptureDependencies(stream, &node, nullptr, 1, cudaStreamSetCaptureDependencies));
#else
  OK(hipStreamUpdateCaptureDependencies(stream, &node, 1, hipStreamSetCaptureDependencies));
#endif
}

template <class Body>
hipGraph_t capture(hipStream_t stream, Body body) {
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  body();
  hipGraph_t graph;
  OK(hipStreamEndCapture(stream, &graph));
  return graph;
}

inline uint32_t read_word(hipStream_t stream, const void* address) {
  uint32_t word;
  OK(hipMemcpyAsync(&word, address, 4, hipMemcpyDeviceToHost, stream));
  OK(hipStreamSynchronize(stream));
  return word;
}

// Waits for the stream, and returns whether any check has failed.
inline uint32_t finish(hipStream_t stream) {
  const uint32_t failed = read_word(stream, differs);
#ifndef __CUDACC__
  // On HIP a fence lies on a stream that follows this one, so it passes a moment later.
  OK(hipDeviceSynchronize());
#endif
  return failed;
}
#define FINISH(stream) EQUAL(finish(stream), 0)

// CUDA reports a destroyed graph from a thread of its own, a little later.
template <class Condition>
bool soon(Condition holds) {
  for (int tries = 0; tries < 1000 && !holds(); tries++) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return holds();
}

// The `main` of a program of cases.
inline int list_or_run(int count, char** arguments) {
  if (count < 2) {
    for (const auto& [name, unused] : cases) std::puts(name.c_str());
    return 0;
  }
  HOLDS(cases.count(arguments[1]));
  const Case chosen = cases[arguments[1]];
  if (chosen.setting) putenv(const_cast<char*>(chosen.setting));
  make_differs();
  chosen.body();
  OK(hipDeviceSynchronize());
  FINISH(new_stream());
  return leave(0);
}
