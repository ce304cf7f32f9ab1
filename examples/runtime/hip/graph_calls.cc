// The calls that build, edit and read graphs, but for those about memory nodes.
#include "hip/graph.h"

using namespace example;

using EdgeChange = void (Graph::*)(Node& from, Node& to);

// Changes all of the edges or none.
static void change_edges(Graph& graph, const Handles& from, const Handles& to, EdgeChange change,
                         EdgeChange undo) {
  size_t done = 0;
  try {
    for (; done < to.size(); done++) {
      (graph.*change)(graph.member(from[done]), graph.member(to[done]));
    }
  } catch (...) {
    while (done-- > 0) (graph.*undo)(graph.member(from[done]), graph.member(to[done]));
    throw;
  }
}

// With no room it gives only the count, as HIP's lists do.
static void give_list(const Handles& all, hipGraphNode_t* room, size_t* count) {
  require(count);
  for (size_t i = 0; room && i < *count; i++) room[i] = i < all.size() ? all[i] : nullptr;
  if (!room || all.size() < *count) *count = all.size();
}

static void add_work_node(HIP_NEW_NODE, Work work) {
  require(node);
  *node = Graph::from(graph).add_work(handles(before, count), std::move(work)).handle();
}

hipError_t hipGraphCreate(hipGraph_t* graph, unsigned flags) {
  return api([&] {
    require(graph && flags == 0);
    *graph = hand_over(std::make_unique<Graph>());
  });
}

hipError_t hipGraphClone(hipGraph_t* clone, hipGraph_t graph) {
  return api([&] {
    require(clone);
    *clone = hand_over(Graph::from(graph).clone());
  });
}

hipError_t hipGraphDestroy(hipGraph_t handle) {
  return api([&] {
    Graph& graph = Graph::from(handle);
    require(graph.is_the_programs, hipErrorIllegalState);
    delete &graph;
  });
}

hipError_t hipGraphAddEmptyNode(HIP_NEW_NODE) {
  return api([&] { add_work_node(node, graph, before, count, {}); });
}

hipError_t hipGraphAddKernelNode(HIP_NEW_NODE, const hipKernelNodeParams* params) {
  return api([&] { add_work_node(node, graph, before, count, kernel_work(params)); });
}

hipError_t hipGraphAddMemsetNode(HIP_NEW_NODE, const hipMemsetParams* params) {
  return api([&] { add_work_node(node, graph, before, count, memset_work(params)); });
}

hipError_t hipGraphAddMemcpyNode1D(HIP_NEW_NODE, void* to, const void* from, size_t size,
                                   hipMemcpyKind) {
  return api([&] { add_work_node(node, graph, before, count, copy_work(to, from, size)); });
}

hipError_t hipGraphAddChildGraphNode(HIP_NEW_NODE, hipGraph_t child) {
  return api([&] {
    require(node);
    *node = Graph::from(graph).add_child(handles(before, count), Graph::from(child)).handle();
  });
}

hipError_t hipGraphDestroyNode(hipGraphNode_t handle) {
  return api([&] {
    Node& node = Node::from(handle);
    node.graph->remove(node);
  });
}

hipError_t hipGraphAddDependencies(hipGraph_t graph, const hipGraphNode_t* from,
                                   const hipGraphNode_t* to, size_t count) {
  return api([&] {
    change_edges(Graph::from(graph), handles(from, count), handles(to, count), &Graph::add_edge,
                 &Graph::remove_edge);
  });
}

hipError_t hipGraphRemoveDependencies(hipGraph_t graph, const hipGraphNode_t* from,
                                      const hipGraphNode_t* to, size_t count) {
  return api([&] {
    change_edges(Graph::from(graph), handles(from, count), handles(to, count), &Graph::remove_edge,
                 &Graph::add_edge);
  });
}

hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t* nodes, size_t* count) {
  return api([&] {
    Handles all;
    for (Node& node : Graph::from(graph).nodes) all.push_back(node.handle());
    give_list(all, nodes, count);
  });
}

hipError_t hipGraphNodeGetDependencies(hipGraphNode_t node, hipGraphNode_t* nodes, size_t* count) {
  return api([&] {
    Handles all;
    for (Node* earlier : Node::from(node).before) all.push_back(earlier->handle());
    give_list(all, nodes, count);
  });
}

hipError_t hipGraphNodeGetType(hipGraphNode_t node, hipGraphNodeType* type) {
  return api([&] {
    require(type);
    *type = Node::from(node).work.type;
  });
}

hipError_t hipGraphNodeFindInClone(hipGraphNode_t* found, hipGraphNode_t node, hipGraph_t clone) {
  return api([&] {
    Node* const copy = Graph::from(clone).copy_of(Node::from(node));
    require(found && copy);
    *found = copy->handle();
  });
}

hipError_t hipGraphChildGraphNodeGetGraph(hipGraphNode_t handle, hipGraph_t* child) {
  return api([&] {
    const Node& node = Node::from(handle);
    require(child && node.child);
    *child = node.child->handle();
  });
}
