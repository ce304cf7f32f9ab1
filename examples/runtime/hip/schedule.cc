#include "hip/schedule.h"

#include <unordered_map>

namespace example {

void Schedule::run() const {
  for (const auto& step : steps_) step();
}

// Breadth first, so that branches take turns, as they would overlap on a GPU.
void Schedule::append(const Graph& graph) {
  std::unordered_map<const Node*, size_t> waits;
  std::unordered_map<const Node*, std::vector<const Node*>> after;
  std::vector<const Node*> order;
  for (const Node& node : graph.nodes) {
    waits[&node] = node.before.size();
    for (const Node* earlier : node.before) after[earlier].push_back(&node);
    if (node.before.empty()) order.push_back(&node);
  }
  for (size_t next = 0; next < order.size(); next++) {
    const Node& node = *order[next];
    if (node.child) append(*node.child);
    if (node.work.run) steps_.push_back(node.work.run);
    for (const Node* later : after[&node]) {
      if (--waits[later] == 0) order.push_back(later);
    }
  }
  // The nodes of a cycle never become ready.
  require(order.size() == graph.nodes.size());
}

}  // namespace example
