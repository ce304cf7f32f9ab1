// Alloc and free nodes, and the device's graph memory. The rules of a buffer's life are not here.
#include "hip/graph.h"

using namespace example;

static void require_this_device(hipMemLocation location) {
  require(location.type == hipMemLocationTypeDevice && location.id == 0);
}

static const Node& node_of_type(hipGraphNode_t handle, hipGraphNodeType type) {
  const Node& node = Node::from(handle);
  require(node.work.type == type);
  return node;
}

hipError_t hipGraphAddMemAllocNode(HIP_NEW_NODE, hipMemAllocNodeParams* params) {
  return api([&] {
    require(node && params && params->poolProps.allocType == hipMemAllocationTypePinned);
    require(params->accessDescs || params->accessDescCount == 0);
    require_this_device(params->poolProps.location);
    std::vector access(params->accessDescs, params->accessDescs + params->accessDescCount);
    for (const hipMemAccessDesc& it : access) require_this_device(it.location);

    Graph& into = Graph::from(graph);
    Node& added = into.add_alloc(handles(before, count), params->bytesize, &params->dptr);
    added.access = std::move(access);
    *node = added.handle();
  });
}

hipError_t hipGraphAddMemFreeNode(HIP_NEW_NODE, void* address) {
  return api([&] {
    require(node);
    *node = Graph::from(graph).add_free(handles(before, count), address_of(address)).handle();
  });
}

hipError_t hipGraphMemAllocNodeGetParams(hipGraphNode_t handle, hipMemAllocNodeParams* params) {
  return api([&] {
    require(params);
    const Node& node = node_of_type(handle, hipGraphNodeTypeMemAlloc);
    const auto [address, size] = node.graph->plan.buffer(node.number);
    *params = {{}, node.access.data(), node.access.size(), size, pointer_to(address)};
    params->poolProps.allocType = hipMemAllocationTypePinned;
    params->poolProps.location = {hipMemLocationTypeDevice, 0};
  });
}

hipError_t hipGraphMemFreeNodeGetParams(hipGraphNode_t handle, void* address) {
  return api([&] {
    require(address);
    const Node& node = node_of_type(handle, hipGraphNodeTypeMemFree);
    *static_cast<void**>(address) = pointer_to(node.graph->plan.buffer(node.number).address);
  });
}

hipError_t hipDeviceGetGraphMemAttribute(int number, hipGraphMemAttributeType which, void* value) {
  return api([&] {
    require_device(number);
    require(value);
    *static_cast<uint64_t*>(value) = glue::get_attribute(which);
  });
}

hipError_t hipDeviceSetGraphMemAttribute(int number, hipGraphMemAttributeType which, void* value) {
  return api([&] {
    require_device(number);
    require(value);
    glue::set_attribute(which, *static_cast<uint64_t*>(value));
  });
}

hipError_t hipDeviceGraphMemTrim(int number) {
  return api([&] {
    require_device(number);
    glue::trim();
  });
}
