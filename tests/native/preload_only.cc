// What a program can ask the vendor, and so the preload library must answer.
#include "way_in.h"

#ifdef __CUDACC__
// What a program built with `--default-stream per-thread` calls.
extern "C" cudaError_t cudaMallocAsync_ptsz(void**, size_t, cudaStream_t);
extern "C" cudaError_t cudaGraphLaunch_ptsz(cudaGraphExec_t, cudaStream_t);
#endif

static hipGraphNodeType type_of(hipGraphNode_t node) {
  hipGraphNodeType type;
  OK(hipGraphNodeGetType(node, &type));
  return type;
}

CASE(memory_nodes_describe_themselves_in_clones_too) {
  const auto graph = new_graph();
  Buffer buffer;
  hipGraphNode_t alloc = add_alloc(graph, {}, 12345, buffer), memset;
  hipMemsetParams set = memset_params(buffer, 0);
  OK(hipGraphAddMemsetNode(&memset, graph, &alloc, 1, &set));
  hipGraphNode_t free = add_free(graph, {memset}, buffer);
  hipGraph_t clone;
  OK(hipGraphClone(&clone, graph));
  for (hipGraphNode_t* node : {&alloc, &memset, &free}) OK(hipGraphNodeFindInClone(node, *node, clone));

  EQUAL(type_of(alloc), hipGraphNodeTypeMemAlloc);
  EQUAL(type_of(memset), hipGraphNodeTypeMemset);
  EQUAL(type_of(free), hipGraphNodeTypeMemFree);
  hipMemAllocNodeParams params;
  OK(hipGraphMemAllocNodeGetParams(alloc, &params));
  HOLDS(params.dptr == buffer.address && params.bytesize == 12345 && params.accessDescCount == 0);
  EQUAL(params.poolProps.location.type, hipMemLocationTypeDevice);
  void* freed;
  OK(hipGraphMemFreeNodeGetParams(free, &freed));
  HOLDS(freed == buffer.address);
  HOLDS(hipGraphMemFreeNodeGetParams(alloc, &freed) != hipSuccess);
  EQUAL(hipGraphMemsetNodeSetParams(alloc, &set), hipErrorInvalidValue);
  EQUAL(hipGraphMemsetNodeGetParams(free, &set), hipErrorInvalidValue);
}

CASE(the_attributes_follow_launches_and_trims) {
  const auto stream = new_stream();
  run(instantiate(capture(stream, [&] { use_scratch(stream, 16 * MiB); })), stream);
  EQUAL(counter(hipGraphMemAttrUsedMemCurrent), 16 * MiB);
  trim();
  EQUAL(counter(hipGraphMemAttrUsedMemCurrent), 0);
  for (const auto peak : {hipGraphMemAttrUsedMemHigh, hipGraphMemAttrReservedMemHigh}) {
    uint64_t value = 1;
    EQUAL(hipDeviceSetGraphMemAttribute(0, peak, &value), hipErrorInvalidValue);
    EQUAL(counter(peak), 16 * MiB);
    OK(hipDeviceSetGraphMemAttribute(0, peak, &(value = 0)));
    EQUAL(counter(peak), 0);
  }
}

CASE(destroying_the_last_exec_gives_idle_memory_back) {
  const auto stream = new_stream();
  const auto graph = capture(stream, [&] { use_scratch(stream, 16 * MiB); });
  const Exec first = instantiate(graph), second = instantiate(graph);
  run(first, stream);
  destroy(first);
  EQUAL(reserved(), 16 * MiB);
  destroy(second);
  EQUAL(reserved(), 0);
}

CASE(a_refusal_is_the_last_error) {
  const auto stream = new_stream();
  Buffer buffer;
  const Exec exec = instantiate(producer(stream, MiB, 1, buffer));
  run(exec, stream);
  OK(hipGetLastError());
  EQUAL(try_launch(exec, stream), hipErrorInvalidValue);
  EQUAL(hipPeekAtLastError(), hipErrorInvalidValue);
  EQUAL(hipGetLastError(), hipErrorInvalidValue);
  OK(hipGetLastError());
}

CASE(a_collector_may_free_long_after_the_graph_is_gone) {
  const auto stream = new_stream();
  std::vector<Buffer> never_live(10), live(10);
  for (Buffer& buffer : never_live) OK(hipGraphDestroy(producer(stream, MiB, 1, buffer)));
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  trim();
  for (Buffer& buffer : live) run(instantiate(producer(stream, MiB, 2, buffer)), stream);
  for (const Buffer buffer : never_live) OK(try_free(stream, buffer));
  FINISH(stream);
  trim();
  EQUAL(reserved(), 20 * MiB);
}

// .ci/native runs this under each setting, and reads what it prints.
CASE(two_graphs_report_their_size) {
  const auto stream = new_stream();
  for (const size_t size : {32 * MiB, 16 * MiB}) {
    run(instantiate(capture(stream, [&] { use_scratch(stream, size); })), stream);
  }
  HOLDS(reserved() >= 32 * MiB);
  std::printf("reserved %d MiB\n", int(reserved() / MiB));
}

// In one order that it may run in, only one of its buffers is live at a time.
CASE(a_graph_of_four_branches_reports_its_peak) {
  const auto graph = new_graph();
  for (int branch = 0; branch < 4; branch++) {
    Buffer buffer;
    const auto alloc = add_alloc(graph, {}, 16 * MiB, buffer);
    add_free(graph, {add_kernel(graph, {alloc}, buffer.written(branch))}, buffer);
  }
  run(instantiate(graph), new_stream());
  EQUAL(reserved(), 64 * MiB);
}

CASE(the_per_thread_stream_is_served) {
  OK(hipStreamBeginCapture(hipStreamPerThread, hipStreamCaptureModeGlobal));
  Buffer buffer{nullptr, 4 * MiB};
#ifdef __CUDACC__
  OK(cudaMallocAsync_ptsz(&buffer.address, buffer.size, nullptr));
#else
  OK(try_malloc(hipStreamPerThread, buffer));
#endif
  enqueue(hipStreamPerThread, buffer.written(1));
  hipGraph_t graph;
  OK(hipStreamEndCapture(hipStreamPerThread, &graph));
#ifdef __CUDACC__
  OK(cudaGraphLaunch_ptsz(instantiate(graph), nullptr));
#else
  OK(hipGraphLaunch_spt(instantiate(graph), nullptr));
#endif
  enqueue(hipStreamPerThread, buffer.checked(1));
  FINISH(hipStreamPerThread);
  EQUAL(reserved(), 4 * MiB);
}

// .ci/native reads what the summary says of this.
CASE(a_graph_that_does_not_allocate_is_the_vendors) {
  const auto stream = new_stream();
  Buffer plain{nullptr, MiB};
  OK(hipMalloc(&plain.address, plain.size));
  run(instantiate(capture(stream, [&] { enqueue(stream, plain.written(1)); })), stream);
  enqueue(stream, plain.checked(1));
}

CASE(other_memory_and_graphs_pass_through) {
  const auto stream = new_stream();
  const auto ours = capture(stream, [&] { use_scratch(stream, 2 * MiB); });
  const Buffer plain = allocate(stream, 64 * MiB);
  const Exec exec = instantiate(capture(stream, [&] {
    enqueue(stream, plain.written(1));
    enqueue(stream, plain.checked(1));
  }));
  run(exec, stream);
  // The work is the same, but this exec is the vendor's, and would run it with no memory.
  int result;
  EQUAL(try_update(exec, ours, &result), hipErrorGraphExecUpdateFailure);
  EQUAL(result, hipGraphExecUpdateErrorTopologyChanged);
  destroy(exec);
  OK(try_free(stream, plain));
  EQUAL(reserved(), 0);
}

#ifndef __CUDACC__
// CUDA itself would follow any stale handle. ROCm follows a stale graph, and a stale exec or stream
// in the calls that get none here.
CASE(null_and_stale_handles_are_errors) {
  const auto stream = new_stream(), stale_stream = new_stream();
  Buffer buffer;
  const auto graph = producer(stream, MiB, 1, buffer), stale_graph = new_graph();
  const auto stale_node = add_scratch(stale_graph, {}, MiB);
  const Exec exec = instantiate(graph), stale_exec = instantiate(stale_graph);
  destroy(stale_exec);
  OK(hipGraphDestroy(stale_graph));
  OK(hipStreamDestroy(stale_stream));

  Exec made;
  hipGraphNode_t node;
  hipGraphNodeType type;
  void* address;
  Buffer wanted{nullptr, MiB};
  hipMemAllocNodeParams alloc = alloc_params(MiB);
  hipMemsetParams set = memset_params(buffer, 0);
  HOLDS(try_add_alloc(nullptr, {}, wanted, &node));
  HOLDS(try_add_free(nullptr, {}, buffer, &node));
  HOLDS(try_instantiate(nullptr, 0, &made));
  HOLDS(hipGraphInstantiate(&made, nullptr, nullptr, nullptr, 0));
  HOLDS(try_update(exec, nullptr));
  HOLDS(hipGraphAddMemsetNode(&node, nullptr, nullptr, 0, &set));
  for (const hipGraphNode_t bad : {hipGraphNode_t(), stale_node}) {
    HOLDS(try_add_alloc(graph, {bad}, wanted, &node));
    HOLDS(try_add_free(graph, {bad}, buffer, &node));
    HOLDS(hipGraphNodeGetType(bad, &type));
    HOLDS(hipGraphMemAllocNodeGetParams(bad, &alloc));
    HOLDS(hipGraphMemFreeNodeGetParams(bad, &address));
    HOLDS(hipGraphMemsetNodeSetParams(bad, &set));
    HOLDS(hipGraphExecMemsetNodeSetParams(exec, bad, &set));
  }
  for (const Exec bad : {Exec(), stale_exec}) {
    HOLDS(try_launch(bad, stream));
    HOLDS(hipGraphLaunch_spt(bad, stream));
    HOLDS(try_upload(bad, stream));
  }
  HOLDS(try_update(nullptr, graph));
  HOLDS(hipGraphExecDestroy(nullptr));
  HOLDS(try_free(stale_stream, buffer));
  HOLDS(try_launch(exec, stale_stream));
  HOLDS(try_upload(exec, stale_stream));

  capture(stream, [&] { HOLDS(hipMallocAsync(nullptr, MiB, stream)); });
  HOLDS(try_add_alloc(graph, {}, wanted, nullptr));
  HOLDS(try_add_free(graph, {}, buffer, nullptr));
  HOLDS(hipGraphAddMemAllocNode(&node, graph, nullptr, 0, nullptr));
  HOLDS(hipGraphAddMemAllocNode(&node, graph, nullptr, 1, &alloc));
  HOLDS(hipGraphAddMemsetNode(&node, graph, nullptr, 0, nullptr));
  HOLDS(hipGraphAddMemcpyNode(&node, graph, nullptr, 0, nullptr));
  HOLDS(try_instantiate(graph, 0, nullptr));
  HOLDS(hipGraphExecUpdate(exec, graph, nullptr, nullptr));
  HOLDS(hipDeviceGetGraphMemAttribute(0, hipGraphMemAttrUsedMemHigh, nullptr));
  HOLDS(hipDeviceSetGraphMemAttribute(0, hipGraphMemAttrUsedMemHigh, nullptr));
  HOLDS(hipDeviceGraphMemTrim(-1));

  run(instantiate(graph), stream);
  enqueue(stream, buffer.checked(1));
  EQUAL(reserved(), 2 * MiB);
}
#endif

#ifndef __CUDACC__
// A small allocation finds much room, and what the library learns from that must not outlast it.
CASE_WITH(kReleasesAtOnce, room_is_made_for_a_stream_allocation_whatever_took_the_memory_just_before) {
  const auto stream = new_stream();
  const auto scratch = [&](size_t size) {
    return instantiate(capture(stream, [&] { OK(try_free(stream, allocate(stream, size))); }));
  };
  const Exec small = scratch(256 * MiB), large = scratch(832 * MiB);
  const auto take = [&](size_t size) {
    void* address;
    OK(hipMallocAsync(&address, size, stream));
    return address;
  };
  for (const std::string taker : {"a graph", "hipMalloc", "hipMallocAsync", "another process"}) {
    context = taker;
    testSet("memory_mib", 1024);
    run(small, stream);
    std::vector<void*> taken{take(512)};
    if (taker == "a graph") OK(try_launch(large, stream));
    if (taker == "hipMalloc") OK(hipMalloc(&taken.emplace_back(), 576 * MiB));
    for (int i = 0; taker == "hipMallocAsync" && i < 4; i++) taken.push_back(take(144 * MiB));
    if (taker == "another process") testSet("memory_mib", 448);
    taken.push_back(take(256 * MiB));
    for (void* address : taken) OK(hipFree(address));
    FINISH(stream);
    trim();
  }
}
#endif
