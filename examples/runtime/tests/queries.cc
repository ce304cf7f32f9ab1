// Reading memory nodes back.
#include "way_in.h"

static Nodes nodes_of(hipGraph_t graph) {
  size_t count;
  OK(hipGraphGetNodes(graph, nullptr, &count));
  Nodes nodes(count);
  OK(hipGraphGetNodes(graph, nodes.data(), &count));
  return nodes;
}

static hipGraphNodeType type_of(hipGraphNode_t node) {
  hipGraphNodeType type;
  OK(hipGraphNodeGetType(node, &type));
  return type;
}

static void expect_alloc(hipGraphNode_t node, Buffer buffer) {
  EQUAL(type_of(node), hipGraphNodeTypeMemAlloc);
  hipMemAllocNodeParams params;
  OK(hipGraphMemAllocNodeGetParams(node, &params));
  HOLDS(params.dptr == buffer.address);
  EQUAL(params.bytesize, buffer.size);
  EQUAL(params.poolProps.allocType, hipMemAllocationTypePinned);
  EQUAL(params.poolProps.location.type, hipMemLocationTypeDevice);
}

static void expect_free(hipGraphNode_t node, Buffer buffer) {
  EQUAL(type_of(node), hipGraphNodeTypeMemFree);
  void* address;
  OK(hipGraphMemFreeNodeGetParams(node, &address));
  HOLDS(address == buffer.address);
}

CASE(captured_allocs_and_frees_read_back_in_a_graph_and_its_clone) {
  const auto stream = new_stream();
  Buffer own, foreign;
  producer(stream, MiB, 1, foreign);
  hipGraph_t clone, graph = capture(stream, [&] {
    enqueue(stream, (own = allocate(stream, 3 * MiB + 1)).written(1));
    OK(try_free(stream, own));
    OK(try_free(stream, foreign));
  });
  OK(hipGraphClone(&clone, graph));
  for (const Nodes& nodes : {nodes_of(graph), nodes_of(clone)}) {
    EQUAL(nodes.size(), 4);
    expect_alloc(nodes[0], own);
    EQUAL(type_of(nodes[1]), hipGraphNodeTypeKernel);
    expect_free(nodes[2], own);
    expect_free(nodes[3], foreign);
  }
}

CASE(nodes_read_back_before_their_graph_can_be_instantiated) {
  const auto graph = new_graph();
  Buffer buffer;
  const auto alloc = add_alloc(graph, {}, MiB, buffer), free = add_free(graph, {}, buffer);
  Exec exec;
  EQUAL(try_instantiate(graph, 0, &exec), hipErrorInvalidValue);
  expect_alloc(alloc, buffer);
  expect_free(free, buffer);
  OK(hipGraphAddDependencies(graph, &alloc, &free, 1));
  run(instantiate(graph), new_stream());
}

CASE(an_allocs_access_list_is_copied) {
  hipMemAccessDesc access{{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
  hipMemAllocNodeParams params = alloc_params(MiB), read;
  params.accessDescs = &access;
  params.accessDescCount = 1;
  hipGraphNode_t node;
  OK(hipGraphAddMemAllocNode(&node, new_graph(), nullptr, 0, &params));
  access.location.id = 1;
  OK(hipGraphMemAllocNodeGetParams(node, &read));
  EQUAL(read.accessDescCount, 1);
  EQUAL(read.accessDescs[0].location.id, 0);
  EQUAL(hipGraphAddMemAllocNode(&node, new_graph(), nullptr, 0, &params), hipErrorInvalidValue);
}

CASE(a_query_refuses_a_node_of_another_type_or_one_that_is_gone) {
  const auto graph = new_graph();
  Buffer buffer;
  const auto alloc = add_alloc(graph, {}, MiB, buffer), free = add_free(graph, {alloc}, buffer);
  hipMemAllocNodeParams params;
  void* address;
  EQUAL(hipGraphMemAllocNodeGetParams(free, &params), hipErrorInvalidValue);
  EQUAL(hipGraphMemFreeNodeGetParams(alloc, &address), hipErrorInvalidValue);
  OK(hipGraphDestroy(graph));
  EQUAL(hipGraphMemAllocNodeGetParams(alloc, &params), hipErrorInvalidValue);
}

CASE(a_refused_node_is_not_in_the_graph) {
  const auto graph = new_graph();
  Buffer buffer, empty, huge{nullptr, size_t(1) << 50};
  const auto alloc = add_alloc(graph, {}, MiB, buffer);
  const auto stranger = add_scratch(new_graph(), {}, MiB);
  hipGraphNode_t node = nullptr;
  EQUAL(try_add_alloc(graph, {alloc}, empty, &node), hipErrorInvalidValue);
  EQUAL(try_add_alloc(graph, {alloc}, huge, &node), kOutOfMemory);
  EQUAL(try_add_free(graph, {alloc, stranger}, buffer, &node), hipErrorInvalidValue);
  EQUAL(try_add_free(graph, {alloc, alloc}, buffer, &node), hipErrorInvalidValue);
  EQUAL(try_add_free(graph, {alloc}, {differs, 4}, &node), hipErrorInvalidValue);
  HOLDS(!node && !huge.address && nodes_of(graph) == Nodes{alloc});
  add_free(graph, {alloc}, buffer);
  run(instantiate(graph), new_stream());
  EQUAL(reserved(), 2 * MiB);
}
