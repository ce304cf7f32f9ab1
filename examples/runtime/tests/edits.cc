// Changing a graph after it is built, above all a child in its place.
#include "way_in.h"

static hipGraph_t child_of(hipGraphNode_t node) {
  hipGraph_t child;
  OK(hipGraphChildGraphNodeGetGraph(node, &child));
  return child;
}

// The memory that a new exec of the graph takes. It runs twice, so no buffer may escape.
static uint64_t footprint_of(hipGraph_t graph) {
  const auto stream = new_stream();
  const Exec exec = instantiate(graph);
  trim();
  for (int i = 0; i < 2; i++) run(exec, stream);
  const uint64_t bytes = reserved();
  destroy(exec);
  return bytes;
}

CASE(a_grandchild_edited_in_place_changes_only_its_own_ancestors) {
  const auto inner = new_graph(), middle = new_graph(), parent = new_graph();
  const auto last = add_scratch(inner, {}, 8 * MiB);
  const auto inner_node = add_child(middle, {}, inner);
  const auto middle_node = add_child(parent, {}, middle);
  hipGraph_t clone;
  OK(hipGraphClone(&clone, parent));
  const Exec earlier = instantiate(parent);

  hipGraphNode_t placed;
  OK(hipGraphNodeFindInClone(&placed, inner_node, child_of(middle_node)));
  add_scratch(child_of(placed), {}, 16 * MiB, 2);
  EQUAL(footprint_of(parent), 24 * MiB);
  for (const auto untouched : {inner, middle, clone}) EQUAL(footprint_of(untouched), 8 * MiB);
  trim();
  run(earlier, new_stream());
  EQUAL(reserved(), 8 * MiB);

  // And the reverse.
  add_scratch(inner, {last}, 32 * MiB, 3);
  EQUAL(footprint_of(parent), 24 * MiB);
  EQUAL(hipGraphDestroy(child_of(placed)), hipErrorIllegalState);
}

CASE(a_parent_frees_a_buffer_that_was_added_to_its_child_in_place) {
  const auto parent = new_graph();
  const auto node = add_child(parent, {}, new_graph());
  Buffer buffer;
  const auto alloc = add_alloc(child_of(node), {}, 8 * MiB, buffer);
  add_kernel(child_of(node), {alloc}, buffer.written(1));
  const auto check = add_kernel(parent, {node}, buffer.checked(1));
  add_scratch(parent, {add_free(parent, {check}, buffer)}, 8 * MiB, 2);
  EQUAL(footprint_of(parent), 8 * MiB);
}

CASE(a_child_frees_its_parents_buffer_until_that_node_is_destroyed) {
  const auto stream = new_stream();
  const auto parent = new_graph();
  Buffer buffer;
  const auto alloc = add_alloc(parent, {}, 8 * MiB, buffer);
  const auto node = add_child(parent, {add_kernel(parent, {alloc}, buffer.written(1))}, new_graph());
  add_scratch(parent, {node}, 8 * MiB, 2);
  const auto free = add_free(child_of(node), {}, buffer);
  EQUAL(footprint_of(parent), 8 * MiB);

  OK(hipGraphDestroyNode(free));
  run(instantiate(parent), stream);
  EQUAL(reserved(), 16 * MiB);
  enqueue(stream, buffer.checked(1));
  OK(try_free(stream, buffer));
}

CASE(an_update_sees_a_child_that_was_edited_in_place) {
  const auto stream = new_stream();
  const auto parent = new_graph();
  const auto child = child_of(add_child(parent, {}, new_graph()));
  Buffer buffer;
  const auto alloc = add_alloc(child, {}, 2 * MiB, buffer);
  const auto write = add_kernel(child, {alloc}, buffer.written(1));
  const Exec exec = instantiate(parent);
  for (const auto node : {write, alloc}) OK(hipGraphDestroyNode(node));
  EQUAL(try_update(exec, parent), hipErrorGraphExecUpdateFailure);

  const auto larger = add_alloc(child, {}, 6 * MiB, buffer);
  add_kernel(child, {larger}, buffer.written(2));
  OK(try_update(exec, parent));
  run(exec, stream);
  EQUAL(reserved(), 6 * MiB);
  enqueue(stream, buffer.checked(2));
}

CASE(a_removed_child_takes_its_buffers_along) {
  const auto child = new_graph(), parent = new_graph();
  add_scratch(child, {}, 16 * MiB);
  add_scratch(parent, {}, 2 * MiB);
  const auto node = add_child(parent, {}, child);
  EQUAL(footprint_of(parent), 18 * MiB);
  OK(hipGraphDestroyNode(node));
  EQUAL(footprint_of(parent), 2 * MiB);
}

CASE(an_alloc_is_removed_only_after_its_free) {
  const auto graph = new_graph();
  Buffer buffer;
  const auto alloc = add_alloc(graph, {}, 4 * MiB, buffer), free = add_free(graph, {alloc}, buffer);
  EQUAL(hipGraphDestroyNode(alloc), hipErrorInvalidValue);
  EQUAL(footprint_of(graph), 4 * MiB);
  for (const auto node : {free, alloc}) OK(hipGraphDestroyNode(node));
  EQUAL(footprint_of(graph), 0);
}

CASE(edges_are_added_and_removed_all_or_none) {
  const auto graph = new_graph();
  Buffer first, second;
  const auto early = add_alloc(graph, {}, 8 * MiB, first), late = add_alloc(graph, {}, 8 * MiB, second);
  const auto between = add_free(graph, {early}, first), last = add_free(graph, {late}, second);
  // The second edge would close a cycle.
  const hipGraphNode_t from[] = {between, last}, to[] = {late, early};
  EQUAL(hipGraphAddDependencies(graph, from, to, 2), hipErrorInvalidValue);
  size_t count;
  OK(hipGraphNodeGetDependencies(late, nullptr, &count));
  EQUAL(count, 0);
  EQUAL(footprint_of(graph), 16 * MiB);

  OK(hipGraphAddDependencies(graph, from, to, 1));
  EQUAL(hipGraphRemoveDependencies(graph, from, to, 2), hipErrorInvalidValue);
  EQUAL(footprint_of(graph), 8 * MiB);
  OK(hipGraphRemoveDependencies(graph, from, to, 1));
  EQUAL(footprint_of(graph), 16 * MiB);
}

CASE(an_execs_memset_cannot_move_to_a_buffer_that_it_does_not_follow) {
  const auto stream = new_stream();
  const auto graph = new_graph();
  Buffer own, unordered;
  const auto alloc = add_alloc(graph, {}, MiB, own);
  add_alloc(graph, {}, MiB, unordered);
  hipGraphNode_t node;
  const hipMemsetParams right = memset_params(own, 5), wrong = memset_params(unordered, 6);
  OK(hipGraphAddMemsetNode(&node, graph, &alloc, 1, &right));
  const Exec exec = instantiate(graph);
  EQUAL(hipGraphExecMemsetNodeSetParams(exec, node, &wrong), hipErrorInvalidValue);
  run(exec, stream);
  EQUAL(read_word(stream, own.address), 5);
}

CASE(setting_a_node_keeps_an_execs_memory_and_its_auto_free) {
  const auto stream = new_stream();
  const auto graph = new_graph();
  Buffer output;
  const auto alloc = add_alloc(graph, {}, 4 * MiB, output);
  const auto kernel = add_kernel(graph, {alloc}, output.written(1));
  const Exec exec = instantiate(graph, kAutoFree);
  for (uint32_t seed = 2; seed < 5; seed++) {
    Pattern pattern = output.written(seed);
    void* arguments[] = {&pattern};
    const hipKernelNodeParams params = kernel_params(arguments);
    OK(hipGraphExecKernelNodeSetParams(exec, kernel, &params));
    OK(try_launch(exec, stream));
    enqueue(stream, output.checked(seed));
  }
  FINISH(stream);
  EQUAL(counter(hipGraphMemAttrReservedMemHigh), 4 * MiB);
}
