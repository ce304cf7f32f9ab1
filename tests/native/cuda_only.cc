// What HIP lacks: conditional nodes, programmatic edges and contexts.
#include "cuda_features.h"
#ifdef THROUGH_C
#include <graphmem_heap.h>
#endif

template <class Body>
static void capture_into(cudaGraph_t graph, cudaStream_t stream, Body body) {
  OK(cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  body();
  OK(cudaStreamEndCapture(stream, &graph));
}

CASE(a_loop_body_allocates_and_frees) {
  const auto stream = new_stream();
  uint32_t* rounds;
  OK(cudaMalloc(&rounds, 4));
  OK(cudaMemsetAsync(rounds, 0, 4, stream));
  const auto graph = new_graph();
  const Conditional loop = add_conditional(graph, {}, cudaGraphCondTypeWhile, 1);
  capture_into(loop.bodies[0], stream, [&] {
    const Buffer small = allocate(stream, 8), large = allocate(stream, 32 * MiB);
    for (const Buffer buffer : {small, large}) enqueue(stream, buffer.written(buffer.size));
    for (const Buffer buffer : {small, large}) enqueue(stream, buffer.checked(buffer.size));
    for (const Buffer buffer : {small, large}) OK(try_free(stream, buffer));
    count_down<<<1, 1, 0, stream>>>(loop.handle, rounds, 100);
  });
  const Exec exec = instantiate(graph);
  run(exec, stream);
  run(exec, stream);
  EQUAL(read_word(stream, rounds), 200);
  EQUAL(reserved(), 34 * MiB);
}

CASE(the_branches_of_a_condition_share_memory) {
  const auto graph = new_graph();
  const Conditional choice = add_conditional(graph, {add_scratch(graph, {}, 8 * MiB)}, cudaGraphCondTypeIf, 2);
  add_scratch(choice.bodies[0], {}, 16 * MiB);
  add_scratch(choice.bodies[1], {}, 32 * MiB);
  run(instantiate(graph), new_stream());
  EQUAL(reserved(), 32 * MiB);
}

CASE(no_buffer_may_cross_the_edge_of_a_loop_body) {
  Buffer buffer;
  Exec exec;
  const auto escaping = new_graph();
  add_alloc(add_conditional(escaping, {}, cudaGraphCondTypeWhile, 1).bodies[0], {}, MiB, buffer);
  EQUAL(try_instantiate(escaping, 0, &exec), cudaErrorInvalidValue);

  const auto freeing = new_graph();
  const auto alloc = add_alloc(freeing, {}, MiB, buffer);
  add_free(add_conditional(freeing, {alloc}, cudaGraphCondTypeWhile, 1).bodies[0], {}, buffer);
  EQUAL(try_instantiate(freeing, 0, &exec), cudaErrorInvalidValue);
}

// Lets the next kernel start at once, and checks its buffer 20 ms later.
static __global__ void check_late(Pattern pattern) {
  cudaTriggerProgrammaticLaunchCompletion();
  for (const long long start = clock64(); clock64() - start < 40'000'000;) {}
  pattern.run(threadIdx.x, blockDim.x);
}

static int programmatic_edges(cudaGraph_t graph) {
  size_t count = 64;
  cudaGraphNode_t from[64], to[64];
  cudaGraphEdgeData data[64];
  OK(cudaGraphGetEdges(graph, from, to, data, &count));
  return std::count_if(data, data + count, [](auto& it) { return it.from_port != 0; });
}

CASE(a_programmatic_edge_between_the_users_of_two_buffers_shares_nothing) {
  const auto stream = new_stream();
  const auto graph = capture(stream, [&] {
    const Buffer first = allocate(stream, 8 * MiB), second = allocate(stream, 8 * MiB);
    enqueue(stream, first.written(1));
    check_late<<<1, 256, 0, stream>>>(first.checked(1));
    launch_early(stream, pattern_kernel, second.written(2));
    OK(try_free(stream, first));
    enqueue(stream, second.checked(2));
    OK(try_free(stream, second));
  });
  EQUAL(programmatic_edges(graph), 1);
  run(instantiate(graph), stream);
  EQUAL(reserved(), 16 * MiB);
}

CASE(a_kernel_that_may_start_early_waits_if_it_reuses_memory) {
  const auto stream = new_stream();
  const Exec exec = instantiate(capture(stream, [&] {
    const Buffer first = allocate(stream, 8 * MiB);
    enqueue(stream, first.written(1));
    check_late<<<1, 256, 0, stream>>>(first.checked(1));
    OK(try_free(stream, first));
    const Buffer second = allocate(stream, 8 * MiB);
    launch_early(stream, pattern_kernel, second.written(2));
    OK(try_free(stream, second));
  }));
  run(exec, stream);
  EQUAL(reserved(), 8 * MiB);
}

// The free follows only the short kernel, which can finish while the buffer's user still runs.
CASE(a_free_waits_for_kernels_behind_a_programmatic_edge) {
  const auto stream = new_stream();
  const auto body = [&] {
    const Buffer first = allocate(stream, 8 * MiB);
    enqueue(stream, first.written(1));
    check_late<<<1, 256, 0, stream>>>(first.checked(1));
    launch_early(stream, do_nothing);
    OK(try_free(stream, first));
    use_scratch(stream, 8 * MiB, 2);
  };
  const auto plain = capture(stream, body), conditional = new_graph();
  EQUAL(programmatic_edges(plain), 1);
  capture_into(add_conditional(conditional, {}, cudaGraphCondTypeIf, 1).bodies[0], stream, body);
  for (const auto graph : {plain, conditional}) run(instantiate(graph), stream);
  EQUAL(reserved(), 8 * MiB);
}

CASE(a_graph_with_a_condition_is_updated_from_a_fresh_one) {
  const auto stream = new_stream();
  const auto build = [](size_t size) {
    const auto graph = new_graph();
    add_scratch(add_conditional(graph, {}, cudaGraphCondTypeIf, 1).bodies[0], {}, size);
    return graph;
  };
  const Exec exec = instantiate(build(8 * MiB));
  run(exec, stream);
  OK(try_update(exec, build(16 * MiB)));
  run(exec, stream);
  EQUAL(reserved(), 16 * MiB);
}

#ifdef THROUGH_C
CASE(a_body_that_was_not_declared_is_refused) {
  const auto graph = new_graph();
  add_scratch(add_conditional(graph, {}, cudaGraphCondTypeIf, 1, false).bodies[0], {}, MiB);
  Exec exec;
  EQUAL(try_instantiate(graph, 0, &exec), GRAPHMEM_ERROR_INVALID_VALUE);
}

CASE(the_callers_own_context_is_used) {
  const auto primary_stream = new_stream();
  CUcontext context, current;
  OK(DRIVER(cuCtxCreate)(&context, nullptr, 0, 0));
  const auto stream = new_stream();
  Buffer buffer;
  const Exec exec = instantiate(capture(stream, [&] {
    buffer = allocate(stream, 8 * MiB);
    OK(cudaMemsetAsync(buffer.address, 9, buffer.size, stream));
  }));
  EQUAL(try_launch(exec, primary_stream), GRAPHMEM_ERROR_INVALID_DEVICE);
  OK(try_launch(exec, stream));
  EQUAL(read_word(stream, buffer.address), 0x09090909);
  OK(DRIVER(cuCtxPopCurrent)(&current));
  HOLDS(current == context);
  OK(try_free(primary_stream, buffer));
  trim();
  EQUAL(reserved(), 0);
}

static __global__ void take_blocks(graphmem::Heap heap) { graphmem::malloc(heap, 64); }

CASE(kernels_allocate_from_both_kinds_of_heap) {
  const auto stream = new_stream();
  graphmem_lasting_heap* owner;
  graphmem_heap lasting, own;
  OK(graphmem_lasting_heap_create(allocator(), 8 * MiB, &owner, &lasting));
  const auto graph = capture(stream, [&] {
    OK(graphmem_heap_async(allocator(), stream, 8 * MiB, nullptr, &own));
    for (const auto heap : {lasting, own}) take_blocks<<<4, 64, 0, stream>>>({heap.base, heap.size});
  });
  const Exec exec = instantiate(graph, kAutoFree);
  for (int i = 0; i < 3; i++) OK(try_launch(exec, stream));
  EQUAL(heap_counter(stream, own, GRAPHMEM_HEAP_BYTES_IN_USE), 256 * 64);
  EQUAL(heap_counter(stream, lasting, GRAPHMEM_HEAP_BYTES_IN_USE), 3 * 256 * 64);
}
#else
CASE(the_generic_calls_are_served) {
  const auto stream = new_stream();
  const auto graph = new_graph();
  cudaGraphNodeParams params = {};
  params.type = cudaGraphNodeTypeMemAlloc;
  params.alloc.poolProps = alloc_params(0).poolProps;
  params.alloc.bytesize = 6 * MiB;
  cudaGraphNode_t alloc, free;
  OK(cudaGraphAddNode(&alloc, graph, nullptr, nullptr, 0, &params));
  const auto kernel = add_kernel(graph, {alloc}, Buffer{params.alloc.dptr, 6 * MiB}.written(1));
  cudaGraphNodeParams freeing = {};
  freeing.type = cudaGraphNodeTypeMemFree;
  freeing.free.dptr = params.alloc.dptr;
  OK(cudaGraphAddNode(&free, graph, &kernel, nullptr, 1, &freeing));

  Exec exec;
  cudaGraphInstantiateParams how{kAutoFree | cudaGraphInstantiateFlagUpload, stream};
  OK(cudaGraphInstantiateWithParams(&exec, graph, &how));
  EQUAL(reserved(), 6 * MiB);
  unsigned long long flags;
  OK(cudaGraphExecGetFlags(exec, &flags));
  EQUAL(flags, kAutoFree);
  unsigned enabled;
  OK(cudaGraphNodeSetEnabled(exec, kernel, 0));
  OK(cudaGraphNodeGetEnabled(exec, kernel, &enabled));
  EQUAL(enabled, 0);
  run(exec, stream);
}

static __global__ void launch_from_device(cudaGraphExec_t exec) {
  cudaGraphLaunch(exec, cudaStreamGraphTailLaunch);
}

CASE(an_exec_for_launch_from_the_device_keeps_its_memory) {
  const auto stream = new_stream();
  Buffer plain{nullptr, MiB};
  OK(cudaMalloc(&plain.address, plain.size));
  const auto graph = capture(stream, [&] {
    use_scratch(stream, 6 * MiB);
    enqueue(stream, plain.written(3));
  });
  const Exec inner = instantiate(graph, cudaGraphInstantiateFlagDeviceLaunch);
  OK(try_upload(inner, stream));
  FINISH(stream);
  trim();
  EQUAL(reserved(), 6 * MiB);
  const auto launcher = capture(stream, [&] { launch_from_device<<<1, 1, 0, stream>>>(inner); });
  run(instantiate(launcher, cudaGraphInstantiateFlagDeviceLaunch), stream);
  enqueue(stream, plain.checked(3));
}

// CUDA's own graph memory grows in steps of 32 MiB, so 6 MiB shows who served it.
CASE(a_named_pool_is_served) {
  const auto stream = new_stream();
  cudaMemPool_t pools[2];
  const auto properties = alloc_params(0).poolProps;
  OK(cudaDeviceGetDefaultMemPool(&pools[0], 0));
  OK(cudaMemPoolCreate(&pools[1], &properties));
  const auto graph = capture(stream, [&] {
    for (const auto pool : pools) {
      Buffer buffer{nullptr, 6 * MiB};
      OK(cudaMallocFromPoolAsync(&buffer.address, buffer.size, pool, stream));
      enqueue(stream, buffer.written(1));
      OK(try_free(stream, buffer));
    }
  });
  run(instantiate(graph), stream);
  EQUAL(reserved(), 6 * MiB);
}

CASE(a_reset_gives_everything_back) {
  long long first = 0;
  for (int round = 0; round < 3; round++) {
    const auto stream = new_stream();
    Buffer buffer;
    run(instantiate(producer(stream, 256 * MiB, 1, buffer)), stream);
    EQUAL(reserved(), 256 * MiB);
    if (round == 0) first = physical_bytes();
    HOLDS(physical_bytes() - first < (long long)(64 * MiB));
    OK(cudaDeviceReset());
    OK(cudaMalloc(&differs, 4));
    OK(cudaMemset(differs, 0, 4));
    OK(cudaDeviceSynchronize());
  }
}
#endif
