// The executor. It knows nothing of memory: an alloc or a free only orders other nodes.
#pragma once

#include "hip/graph.h"

namespace example {

// A graph's work, with its children's, in one order that the edges allow. It never changes, so a
// launch that is queued keeps the one that it had.
class Schedule {
 public:
  explicit Schedule(const Graph& graph) { append(graph); }
  void run() const;

 private:
  void append(const Graph& graph);

  std::vector<std::function<void()>> steps_;
};

}  // namespace example
