// The runtime's own graphs. Each has a plan, which hears of every node and edge before the graph
// changes. So a change that the plan refuses changes nothing.
#pragma once

#include <list>
#include <memory>

#include "hip/work.h"

namespace example {

class Graph;
using Handles = std::vector<hipGraphNode_t>;

struct Node : Object<Node, hipGraphNode_t> {
  Graph* graph = nullptr;
  // What its graph's plan calls it.
  glue::Number number = 0;
  std::vector<Node*> before;
  // An alloc or a free has a type, and runs nothing.
  Work work;
  std::unique_ptr<Graph> child;
  // An alloc's, kept only to be read back.
  std::vector<hipMemAccessDesc> access;
  // Its serial number, which unlike a handle never recurs, and that of the node it is a copy of.
  uint64_t serial = 0, original = 0;
};

class Graph : public Object<Graph, hipGraph_t> {
 public:
  Graph() = default;
  std::unique_ptr<Graph> clone() const;

  Node& add_work(const Handles& before, Work work);
  Node& add_alloc(const Handles& before, uint64_t size, void** address);
  Node& add_free(const Handles& before, uint64_t address);
  Node& add_child(const Handles& before, const Graph& child);
  void set_work(Node& node, Work work);
  void remove(Node& node);
  void add_edge(Node& from, Node& to);
  void remove_edge(Node& from, Node& to);

  // It fails unless the node is this graph's.
  Node& member(hipGraphNode_t handle);
  // Looks in children too. Null if there is none.
  Node* copy_of(const Node& original);

  // In the order they were added.
  std::list<Node> nodes;
  glue::Plan plan;
  // Not so for a child node's, an exec's, or one that is still being captured.
  bool is_the_programs = false;

 private:
  explicit Graph(glue::Plan plan) : plan(std::move(plan)) {}
  Node& add(const Handles& before, Work work,
            const std::function<glue::Number(const glue::Numbers&)>& add_to_plan);
};

// Gives a graph to the program, which must destroy it.
hipGraph_t hand_over(std::unique_ptr<Graph> graph);

// A list that the program passed.
Handles handles(const hipGraphNode_t* first, size_t count);

}  // namespace example
