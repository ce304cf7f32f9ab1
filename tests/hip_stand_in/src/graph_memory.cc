// The runtime's own graph memory, of which the stand-in has none. Programs that call these can
// link.
#include "runtime.h"

namespace {

hipError_t absent(const char* name = __builtin_FUNCTION()) {
  return stand_in::api([] { throw hipErrorNotSupported; }, name);
}

}  // namespace

hipError_t hipGraphAddMemAllocNode(hipGraphNode_t*, hipGraph_t, const hipGraphNode_t*, size_t,
                                   hipMemAllocNodeParams*) {
  return absent();
}

hipError_t hipGraphAddMemFreeNode(hipGraphNode_t*, hipGraph_t, const hipGraphNode_t*, size_t,
                                  void*) {
  return absent();
}

hipError_t hipGraphMemAllocNodeGetParams(hipGraphNode_t, hipMemAllocNodeParams*) {
  return absent();
}
hipError_t hipGraphMemFreeNodeGetParams(hipGraphNode_t, void*) { return absent(); }
hipError_t hipDeviceGetGraphMemAttribute(int, hipGraphMemAttributeType, void*) { return absent(); }
hipError_t hipDeviceSetGraphMemAttribute(int, hipGraphMemAttributeType, void*) { return absent(); }
hipError_t hipDeviceGraphMemTrim(int) { return absent(); }
