// Graph memory through the C ABI, or through the vendor's own calls. Those named try_ return a status.
#pragma once

#include "harness.h"

constexpr unsigned long long kAutoFree = hipGraphInstantiateFlagAutoFreeOnLaunch;

#ifdef THROUGH_C
#include <graphmem.h>

constexpr bool kLenientFrees = false;
using Exec = graphmem_exec*;

// A case may set these before its first call.
inline uint64_t allocator_flags = 0;

inline graphmem_allocator* allocator() {
  static graphmem_allocator* const made = [] {
    graphmem_allocator* allocator;
    OK(graphmem_allocator_create(GRAPHMEM_BACKEND_AUTO, GRAPHMEM_POLICY_PACKED, allocator_flags, &allocator));
    return allocator;
  }();
  return made;
}

inline int told(int status) {
  if (status != 0) last_refusal = graphmem_last_error();
  return status;
}

inline const graphmem_node* list(const Nodes& nodes) { return (const graphmem_node*)nodes.data(); }

inline int try_malloc(hipStream_t stream, Buffer& buffer) {
  return told(graphmem_malloc_async(allocator(), stream, buffer.size, nullptr, &buffer.address));
}
inline int try_free(hipStream_t stream, Buffer buffer) {
  return told(graphmem_free_async(allocator(), stream, buffer.address));
}
inline int try_free_now(Buffer buffer) { return told(graphmem_free(allocator(), buffer.address)); }
inline int try_add_alloc(hipGraph_t graph, const Nodes& before, Buffer& buffer, hipGraphNode_t* node) {
  return told(graphmem_add_alloc_node(allocator(), graph, list(before), before.size(), buffer.size,
                                      nullptr, (graphmem_node*)node, &buffer.address));
}
inline int try_add_free(hipGraph_t graph, const Nodes& before, Buffer buffer, hipGraphNode_t* node) {
  return told(graphmem_add_free_node(allocator(), graph, list(before), before.size(),
                                     buffer.address, (graphmem_node*)node));
}
inline int try_instantiate(hipGraph_t graph, unsigned long long flags, Exec* exec) {
  return told(graphmem_instantiate(allocator(), graph, flags, 0, exec));
}
inline int try_launch(Exec exec, hipStream_t stream) { return told(graphmem_exec_launch(exec, stream)); }
inline int try_upload(Exec exec, hipStream_t stream) { return told(graphmem_exec_upload(exec, stream)); }
inline int try_update(Exec exec, hipGraph_t graph) { return told(graphmem_exec_update(exec, graph)); }
inline void destroy(Exec exec) { OK(graphmem_exec_destroy(exec)); }
inline void trim() { OK(graphmem_allocator_trim(allocator())); }
inline void prepare(Buffer buffer) { OK(graphmem_prepare_address(allocator(), buffer.address)); }

inline uint64_t counter(uint32_t key) {
  uint64_t value;
  OK(graphmem_allocator_get(allocator(), key, &value));
  return value;
}
inline uint64_t reserved() { return counter(GRAPHMEM_RESERVED); }

// The handles for a call that changes one node of an exec.
inline std::pair<hipGraphExec_t, hipGraphNode_t> in_exec(Exec exec, hipGraphNode_t node) {
  void *vendor_exec, *vendor_node;
  OK(told(graphmem_exec_find_node(exec, node, &vendor_exec, &vendor_node)));
  return {hipGraphExec_t(vendor_exec), hipGraphNode_t(vendor_node)};
}
#else
// The preload library is lenient by default. A runtime with graphmem under it is strict, as HIP is.
#ifdef UNDER_THE_RUNTIME
constexpr bool kLenientFrees = false;
#else
constexpr bool kLenientFrees = true;
#endif
using Exec = hipGraphExec_t;

inline hipMemAllocNodeParams alloc_params(size_t size) {
  hipMemAllocNodeParams params{};
  params.poolProps.allocType = hipMemAllocationTypePinned;
  params.poolProps.location.type = hipMemLocationTypeDevice;
  params.bytesize = size;
  return params;
}

inline int try_malloc(hipStream_t stream, Buffer& buffer) {
  return hipMallocAsync(&buffer.address, buffer.size, stream);
}
inline int try_free(hipStream_t stream, Buffer buffer) { return hipFreeAsync(buffer.address, stream); }
inline int try_free_now(Buffer buffer) { return hipFree(buffer.address); }
inline int try_add_alloc(hipGraph_t graph, const Nodes& before, Buffer& buffer, hipGraphNode_t* node) {
  hipMemAllocNodeParams params = alloc_params(buffer.size);
  const int status = hipGraphAddMemAllocNode(node, graph, before.data(), before.size(), &params);
  buffer.address = params.dptr;
  return status;
}
inline int try_add_free(hipGraph_t graph, const Nodes& before, Buffer buffer, hipGraphNode_t* node) {
  return hipGraphAddMemFreeNode(node, graph, before.data(), before.size(), buffer.address);
}
inline int try_instantiate(hipGraph_t graph, unsigned long long flags, Exec* exec) {
  return hipGraphInstantiateWithFlags(exec, graph, flags);
}
inline int try_launch(Exec exec, hipStream_t stream) { return hipGraphLaunch(exec, stream); }
inline int try_upload(Exec exec, hipStream_t stream) { return hipGraphUpload(exec, stream); }
inline int try_update(Exec exec, hipGraph_t graph, int* result = nullptr) {
#ifdef __CUDACC__
  cudaGraphExecUpdateResultInfo info{};
  const int status = cudaGraphExecUpdate(exec, graph, &info);
#else
  struct {
    hipGraphNode_t node;
    hipGraphExecUpdateResult result;
  } info{};
  const int status = hipGraphExecUpdate(exec, graph, &info.node, &info.result);
#endif
  if (result) *result = info.result;
  return status;
}
inline void destroy(Exec exec) { OK(hipGraphExecDestroy(exec)); }
inline void trim() { OK(hipDeviceGraphMemTrim(0)); }
inline void prepare(Buffer) {}

inline uint64_t counter(hipGraphMemAttributeType attribute) {
  uint64_t value;
  OK(hipDeviceGetGraphMemAttribute(0, attribute, &value));
  return value;
}
inline uint64_t reserved() { return counter(hipGraphMemAttrReservedMemCurrent); }

inline std::pair<hipGraphExec_t, hipGraphNode_t> in_exec(Exec exec, hipGraphNode_t node) {
  return {exec, node};
}
#endif

inline Buffer allocate(hipStream_t stream, size_t size) {
  Buffer buffer{nullptr, size};
  OK(try_malloc(stream, buffer));
  return buffer;
}

inline hipGraphNode_t add_alloc(hipGraph_t graph, const Nodes& before, size_t size, Buffer& buffer) {
  hipGraphNode_t node;
  buffer.size = size;
  OK(try_add_alloc(graph, before, buffer, &node));
  return node;
}

inline hipGraphNode_t add_free(hipGraph_t graph, const Nodes& before, Buffer buffer) {
  hipGraphNode_t node;
  OK(try_add_free(graph, before, buffer, &node));
  return node;
}

inline Exec instantiate(hipGraph_t graph, unsigned long long flags = 0) {
  Exec exec;
  OK(try_instantiate(graph, flags, &exec));
  return exec;
}

static inline void run(Exec exec, hipStream_t stream) {
  OK(try_launch(exec, stream));
  FINISH(stream);
}

// Allocates a buffer, writes it, checks it and frees it.
static inline void use_scratch(hipStream_t stream, size_t size, uint32_t seed = 1) {
  const Buffer buffer = allocate(stream, size);
  enqueue(stream, buffer.written(seed));
  enqueue(stream, buffer.checked(seed));
  OK(try_free(stream, buffer));
}

// The same with nodes. It returns the free.
static inline hipGraphNode_t add_scratch(hipGraph_t graph, const Nodes& before, size_t size,
                                         uint32_t seed = 1) {
  Buffer buffer;
  const auto alloc = add_alloc(graph, before, size, buffer);
  const auto write = add_kernel(graph, {alloc}, buffer.written(seed));
  return add_free(graph, {add_kernel(graph, {write}, buffer.checked(seed))}, buffer);
}

// A graph whose one buffer escapes, with a pattern in it.
static inline hipGraph_t producer(hipStream_t stream, size_t size, uint32_t seed, Buffer& buffer) {
  return capture(stream, [&] { enqueue(stream, (buffer = allocate(stream, size)).written(seed)); });
}
