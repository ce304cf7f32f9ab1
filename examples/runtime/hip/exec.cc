// Execs: a private copy of a graph, its schedule, and the backing that has its memory.
#include <set>
#include <unordered_map>

#include "hip/schedule.h"
#include "hip/stream.h"

using namespace example;

namespace {

// Each node's dependencies, as positions in the graph.
std::vector<std::set<size_t>> edges_of(const Graph& graph) {
  std::unordered_map<const Node*, size_t> positions;
  for (const Node& node : graph.nodes) positions.emplace(&node, positions.size());
  std::vector<std::set<size_t>> edges;
  for (const Node& node : graph.nodes) {
    edges.emplace_back();
    for (const Node* earlier : node.before) edges.back().insert(positions[earlier]);
  }
  return edges;
}

// Pairs nodes in the order they were added. Each of `next` then stands for what its twin stood for,
// since the program goes on naming an exec's nodes by the graph that it instantiated.
hipGraphExecUpdateResult pair_nodes(const Graph& now, Graph& next) {
  if (edges_of(now) != edges_of(next)) return hipGraphExecUpdateErrorTopologyChanged;
  auto twin = now.nodes.begin();
  for (Node& node : next.nodes) {
    if (node.work.type != twin->work.type) return hipGraphExecUpdateErrorNodeTypeChanged;
    if (node.child) {
      const hipGraphExecUpdateResult inside = pair_nodes(*twin->child, *node.child);
      if (inside != hipGraphExecUpdateSuccess) return inside;
    }
    node.original = twin->original;
    ++twin;
  }
  return hipGraphExecUpdateSuccess;
}

class Exec : public Object<Exec, hipGraphExec_t> {
 public:
  Exec(const Graph& graph, bool auto_frees)
      : graph_(graph.clone()),
        schedule_(std::make_shared<Schedule>(*graph_)),
        backing_(graph_->plan, auto_frees) {}

  void launch(device::Queue& queue) {
    backing_.launch(queue, [&] {
      // HIP runs the launches of one exec in order, whatever their streams.
      queue.order_after(last_launch_);
      queue.push([schedule = schedule_] { schedule->run(); });
      last_launch_ = queue.end();
    });
  }

  void upload(device::Queue& queue) { backing_.upload(queue); }

  // All that can fail comes before the backing's update, and that changes nothing if it fails.
  hipGraphExecUpdateResult update(const Graph& graph) {
    std::unique_ptr<Graph> next = graph.clone();
    const hipGraphExecUpdateResult result = pair_nodes(*graph_, *next);
    if (result != hipGraphExecUpdateSuccess) return result;
    auto schedule = std::make_shared<Schedule>(*next);
    backing_.update(next->plan);
    graph_ = std::move(next);
    schedule_ = std::move(schedule);
    return result;
  }

  // A memset may now be on another buffer, so this is an update too.
  void set_work(const Node& original, Work work) {
    const Node* const own = graph_->copy_of(original);
    require(own);
    const std::unique_ptr<Graph> draft = graph_->clone();
    Node& node = *draft->copy_of(*own);
    node.graph->set_work(node, std::move(work));
    update(*draft);
  }

 private:
  std::unique_ptr<Graph> graph_;
  std::shared_ptr<const Schedule> schedule_;
  glue::Backing backing_;
  device::Marker last_launch_;
};

device::Queue& queue_of(hipStream_t handle) {
  const Stream& stream = find_stream(handle);
  stream.require_no_capture();
  return *stream.queue;
}

}  // namespace

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* exec, hipGraph_t graph,
                                        unsigned long long flags) {
  return api([&] {
    require(exec && (flags == 0 || flags == hipGraphInstantiateFlagAutoFreeOnLaunch));
    *exec = (new Exec(Graph::from(graph), flags != 0))->handle();
  });
}

hipError_t hipGraphExecDestroy(hipGraphExec_t exec) {
  return api([&] { delete &Exec::from(exec); });
}

hipError_t hipGraphLaunch(hipGraphExec_t exec, hipStream_t stream) {
  return api([&] { Exec::from(exec).launch(queue_of(stream)); });
}

hipError_t hipGraphUpload(hipGraphExec_t exec, hipStream_t stream) {
  return api([&] { Exec::from(exec).upload(queue_of(stream)); });
}

hipError_t hipGraphExecUpdate(hipGraphExec_t exec, hipGraph_t graph, hipGraphNode_t* culprit,
                              hipGraphExecUpdateResult* result) {
  return api([&] {
    require(culprit && result);
    *culprit = nullptr;
    // This is the result if the update throws.
    *result = hipGraphExecUpdateError;
    *result = Exec::from(exec).update(Graph::from(graph));
    require(*result == hipGraphExecUpdateSuccess, hipErrorGraphExecUpdateFailure);
  });
}

hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t exec, hipGraphNode_t node,
                                           const hipKernelNodeParams* params) {
  return api([&] { Exec::from(exec).set_work(Node::from(node), kernel_work(params)); });
}

hipError_t hipGraphExecMemsetNodeSetParams(hipGraphExec_t exec, hipGraphNode_t node,
                                           const hipMemsetParams* params) {
  return api([&] { Exec::from(exec).set_work(Node::from(node), memset_work(params)); });
}
