#include "hip/graph.h"

#include <algorithm>
#include <unordered_map>

namespace example {

static uint64_t last_serial = 0;

static Work nothing(hipGraphNodeType type) { return {type, nullptr, {}}; }

static bool has_edge(const Node& from, const Node& to) {
  return std::count(to.before.begin(), to.before.end(), &from);
}

static void forget_edge(const Node& from, Node& to) {
  to.before.erase(std::remove(to.before.begin(), to.before.end(), &from), to.before.end());
}

std::unique_ptr<Graph> Graph::clone() const {
  std::unique_ptr<Graph> graph(new Graph(plan.clone()));
  std::unordered_map<const Node*, Node*> copies;
  for (const Node& node : nodes) {
    Node& copy = graph->nodes.emplace_back();
    copies[&node] = &copy;
    copy.graph = graph.get();
    copy.number = node.number;
    copy.before = node.before;
    copy.work = node.work;
    copy.access = node.access;
    copy.serial = ++last_serial;
    copy.original = node.serial;
    if (!node.child) continue;
    // The program may have edited the child in place since the plan copied it. Every exec is made
    // from a clone, so this is the one place that has to catch up.
    copy.child = node.child->clone();
    graph->plan.set_child(copy.number, copy.child->plan);
  }
  for (Node& copy : graph->nodes) {
    for (Node*& earlier : copy.before) earlier = copies[earlier];
  }
  return graph;
}

Node& Graph::add(const Handles& before, Work work,
                 const std::function<glue::Number(const glue::Numbers&)>& add_to_plan) {
  // The node waits in a list of its own, so that nothing can fail once the plan has it.
  std::list<Node> draft(1);
  Node& node = draft.front();
  glue::Numbers numbers;
  for (const hipGraphNode_t handle : before) {
    Node& earlier = member(handle);
    require(!has_edge(earlier, node));
    node.before.push_back(&earlier);
    numbers.push_back(earlier.number);
  }
  node.graph = this;
  node.work = std::move(work);
  node.serial = ++last_serial;
  node.number = add_to_plan(numbers);
  nodes.splice(nodes.end(), draft);
  return node;
}

Node& Graph::add_work(const Handles& before, Work work) {
  const glue::Ranges uses = work.uses;
  return add(before, std::move(work), [&](auto& numbers) { return plan.add_work(numbers, uses); });
}

Node& Graph::add_alloc(const Handles& before, uint64_t size, void** address) {
  return add(before, nothing(hipGraphNodeTypeMemAlloc),
             [&](auto& numbers) { return plan.add_alloc(numbers, size, address); });
}

Node& Graph::add_free(const Handles& before, uint64_t address) {
  return add(before, nothing(hipGraphNodeTypeMemFree),
             [&](auto& numbers) { return plan.add_free(numbers, address); });
}

Node& Graph::add_child(const Handles& before, const Graph& child) {
  std::unique_ptr<Graph> copy = child.clone();
  Node& node = add(before, nothing(hipGraphNodeTypeGraph),
                   [&](auto& numbers) { return plan.add_child(numbers, copy->plan); });
  node.child = std::move(copy);
  return node;
}

void Graph::set_work(Node& node, Work work) {
  require(work.type == node.work.type);
  plan.set_uses(node.number, work.uses);
  node.work = std::move(work);
}

void Graph::remove(Node& node) {
  plan.remove_node(node.number);
  for (Node& later : nodes) forget_edge(node, later);
  nodes.remove_if([gone = &node](const Node& it) { return &it == gone; });
}

void Graph::add_edge(Node& from, Node& to) {
  require(!has_edge(from, to));
  to.before.reserve(to.before.size() + 1);
  plan.add_edge(from.number, to.number);
  to.before.push_back(&from);
}

void Graph::remove_edge(Node& from, Node& to) {
  require(has_edge(from, to));
  plan.remove_edge(from.number, to.number);
  forget_edge(from, to);
}

Node& Graph::member(hipGraphNode_t handle) {
  Node& node = Node::from(handle);
  require(node.graph == this);
  return node;
}

Node* Graph::copy_of(const Node& original) {
  for (Node& node : nodes) {
    if (node.original == original.serial) return &node;
    Node* const inside = node.child ? node.child->copy_of(original) : nullptr;
    if (inside) return inside;
  }
  return nullptr;
}

hipGraph_t hand_over(std::unique_ptr<Graph> graph) {
  graph->is_the_programs = true;
  return graph.release()->handle();
}

Handles handles(const hipGraphNode_t* first, size_t count) {
  require(first || count == 0);
  return Handles(first, first + count);
}

}  // namespace example
