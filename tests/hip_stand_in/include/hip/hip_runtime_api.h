/* The part of HIP that the stand-in provides, with ROCm 6.3's numbers and layouts. C99 and C++. */
#ifndef HIP_STAND_IN_RUNTIME_API_H
#define HIP_STAND_IN_RUNTIME_API_H

#include "stand_in_types.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Devices and errors */
hipError_t hipInit(unsigned flags);
hipError_t hipRuntimeGetVersion(int* version);
hipError_t hipGetDeviceCount(int* count);
hipError_t hipGetDevice(int* device);
hipError_t hipSetDevice(int device);
hipError_t hipDeviceGetName(char* name, int room, int device);
hipError_t hipGetDevicePropertiesR0600(void* properties, int device);
hipError_t hipDeviceSynchronize(void);
hipError_t hipGetLastError(void);
hipError_t hipPeekAtLastError(void);
const char* hipGetErrorString(hipError_t error);

/* Allocations */
hipError_t hipMemGetInfo(size_t* free, size_t* total);
hipError_t hipMalloc(void** address, size_t size);
hipError_t hipHostMalloc(void** address, size_t size, unsigned flags);
hipError_t hipMallocManaged(void** address, size_t size, unsigned flags);
hipError_t hipMallocAsync(void** address, size_t size, hipStream_t stream);
hipError_t hipFree(void* address);
hipError_t hipHostFree(void* address);
hipError_t hipFreeAsync(void* address, hipStream_t stream);
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* address);

/* Virtual memory */
hipError_t hipMemGetAllocationGranularity(size_t* granularity,
                                          const hipMemAllocationProp* properties, unsigned option);
hipError_t hipMemAddressReserve(void** address, size_t size, size_t alignment, void* hint,
                                unsigned long long flags);
hipError_t hipMemAddressFree(void* address, size_t size);
hipError_t hipMemCreate(hipMemGenericAllocationHandle_t* chunk, size_t size,
                        const hipMemAllocationProp* properties, unsigned long long flags);
hipError_t hipMemRelease(hipMemGenericAllocationHandle_t chunk);
hipError_t hipMemExportToShareableHandle(void* descriptor, hipMemGenericAllocationHandle_t chunk,
                                         int type, unsigned long long flags);
hipError_t hipMemImportFromShareableHandle(hipMemGenericAllocationHandle_t* chunk, void* descriptor,
                                           int type);
hipError_t hipMemMap(void* address, size_t size, size_t offset,
                     hipMemGenericAllocationHandle_t chunk, unsigned long long flags);
hipError_t hipMemUnmap(void* address, size_t size);
hipError_t hipMemSetAccess(void* address, size_t size, const hipMemAccessDesc* access,
                           size_t count);
hipError_t hipMemGetAccess(unsigned long long* flags, const hipMemLocation* location,
                           void* address);

/* Streams and events */
hipError_t hipStreamCreate(hipStream_t* stream);
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags);
hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority);
hipError_t hipStreamDestroy(hipStream_t stream);
hipError_t hipStreamGetDevice(hipStream_t stream, int* device);
hipError_t hipStreamQuery(hipStream_t stream);
hipError_t hipStreamSynchronize(hipStream_t stream);
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags);
hipError_t hipEventCreate(hipEvent_t* event);
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags);
hipError_t hipEventDestroy(hipEvent_t event);
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream);
hipError_t hipEventQuery(hipEvent_t event);
hipError_t hipEventSynchronize(hipEvent_t event);

/* Work */
hipError_t hipMemsetAsync(void* to, int value, size_t bytes, hipStream_t stream);
hipError_t hipMemsetD8Async(void* to, unsigned char value, size_t count, hipStream_t stream);
hipError_t hipMemsetD16Async(void* to, unsigned short value, size_t count, hipStream_t stream);
hipError_t hipMemsetD32Async(void* to, int value, size_t count, hipStream_t stream);
hipError_t hipMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                            hipStream_t stream);
hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind);
hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream);
hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms* params, hipStream_t stream);
hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void* data);
hipError_t hipModuleLoadData(hipModule_t* module, const void* image);
hipError_t hipModuleUnload(hipModule_t module);
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name);
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, hipStream_t stream,
                                 void** arguments, void** extra);
hipError_t hipLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                           size_t shared_bytes, hipStream_t stream);

/* Capture */
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode);
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode);
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph);
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status);
hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status,
                                   unsigned long long* id);
hipError_t hipStreamGetCaptureInfo_v2(hipStream_t stream, hipStreamCaptureStatus* status,
                                      unsigned long long* id, hipGraph_t* graph,
                                      const hipGraphNode_t** dependencies, size_t* count);
hipError_t hipStreamUpdateCaptureDependencies(hipStream_t stream, hipGraphNode_t* dependencies,
                                              size_t count, unsigned flags);

/* Graphs */
hipError_t hipGraphCreate(hipGraph_t* graph, unsigned flags);
hipError_t hipGraphDestroy(hipGraph_t graph);
hipError_t hipGraphClone(hipGraph_t* clone, hipGraph_t graph);
hipError_t hipGraphNodeFindInClone(hipGraphNode_t* found, hipGraphNode_t node, hipGraph_t clone);
hipError_t hipGraphDestroyNode(hipGraphNode_t node);
hipError_t hipGraphAddDependencies(hipGraph_t graph, const hipGraphNode_t* from,
                                   const hipGraphNode_t* to, size_t count);
hipError_t hipGraphRemoveDependencies(hipGraph_t graph, const hipGraphNode_t* from,
                                      const hipGraphNode_t* to, size_t count);
hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t* nodes, size_t* count);
hipError_t hipGraphGetRootNodes(hipGraph_t graph, hipGraphNode_t* nodes, size_t* count);
hipError_t hipGraphGetEdges(hipGraph_t graph, hipGraphNode_t* from, hipGraphNode_t* to,
                            size_t* count);
hipError_t hipGraphNodeGetDependencies(hipGraphNode_t node, hipGraphNode_t* nodes, size_t* count);
hipError_t hipGraphNodeGetDependentNodes(hipGraphNode_t node, hipGraphNode_t* nodes, size_t* count);
hipError_t hipGraphNodeGetType(hipGraphNode_t node, hipGraphNodeType* type);

/* User objects. Each has one reference of the caller's, which a graph cannot take over. */
hipError_t hipUserObjectCreate(hipUserObject_t* object, void* data, hipHostFn_t destroy,
                               unsigned references, unsigned flags);
hipError_t hipUserObjectRelease(hipUserObject_t object, unsigned references);
hipError_t hipGraphRetainUserObject(hipGraph_t graph, hipUserObject_t object, unsigned references,
                                    unsigned flags);

/* Nodes */
#define HIP_NEW_NODE \
  hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *before, size_t count
hipError_t hipGraphAddEmptyNode(HIP_NEW_NODE);
hipError_t hipGraphAddKernelNode(HIP_NEW_NODE, const hipKernelNodeParams* params);
hipError_t hipGraphAddMemsetNode(HIP_NEW_NODE, const hipMemsetParams* params);
hipError_t hipGraphAddMemcpyNode(HIP_NEW_NODE, const hipMemcpy3DParms* params);
hipError_t hipGraphAddMemcpyNode1D(HIP_NEW_NODE, void* to, const void* from, size_t bytes,
                                   hipMemcpyKind kind);
hipError_t hipGraphAddHostNode(HIP_NEW_NODE, const hipHostNodeParams* params);
hipError_t hipGraphAddChildGraphNode(HIP_NEW_NODE, hipGraph_t child);
hipError_t hipGraphChildGraphNodeGetGraph(hipGraphNode_t node, hipGraph_t* child);
hipError_t hipGraphKernelNodeGetParams(hipGraphNode_t node, hipKernelNodeParams* params);
hipError_t hipGraphMemsetNodeGetParams(hipGraphNode_t node, hipMemsetParams* params);
hipError_t hipGraphMemcpyNodeGetParams(hipGraphNode_t node, hipMemcpy3DParms* params);
hipError_t hipGraphHostNodeGetParams(hipGraphNode_t node, hipHostNodeParams* params);
hipError_t hipGraphKernelNodeSetParams(hipGraphNode_t node, const hipKernelNodeParams* params);
hipError_t hipGraphMemsetNodeSetParams(hipGraphNode_t node, const hipMemsetParams* params);
hipError_t hipGraphMemcpyNodeSetParams(hipGraphNode_t node, const hipMemcpy3DParms* params);
hipError_t hipGraphHostNodeSetParams(hipGraphNode_t node, const hipHostNodeParams* params);

/* Execs */
hipError_t hipGraphInstantiate(hipGraphExec_t* exec, hipGraph_t graph, hipGraphNode_t* culprit,
                               char* log, size_t room);
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* exec, hipGraph_t graph,
                                        unsigned long long flags);
hipError_t hipGraphExecDestroy(hipGraphExec_t exec);
hipError_t hipGraphUpload(hipGraphExec_t exec, hipStream_t stream);
hipError_t hipGraphLaunch(hipGraphExec_t exec, hipStream_t stream);
hipError_t hipGraphExecUpdate(hipGraphExec_t exec, hipGraph_t graph, hipGraphNode_t* culprit,
                              hipGraphExecUpdateResult* result);
hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t exec, hipGraphNode_t node,
                                           const hipKernelNodeParams* params);
hipError_t hipGraphExecMemsetNodeSetParams(hipGraphExec_t exec, hipGraphNode_t node,
                                           const hipMemsetParams* params);
hipError_t hipGraphExecMemcpyNodeSetParams(hipGraphExec_t exec, hipGraphNode_t node,
                                           hipMemcpy3DParms* params);
hipError_t hipGraphExecMemcpyNodeSetParams1D(hipGraphExec_t exec, hipGraphNode_t node, void* to,
                                             const void* from, size_t bytes, hipMemcpyKind kind);
hipError_t hipGraphExecHostNodeSetParams(hipGraphExec_t exec, hipGraphNode_t node,
                                         const hipHostNodeParams* params);
hipError_t hipGraphNodeGetEnabled(hipGraphExec_t exec, hipGraphNode_t node, unsigned* enabled);
hipError_t hipGraphNodeSetEnabled(hipGraphExec_t exec, hipGraphNode_t node, unsigned enabled);

/* The runtime's own graph memory. Each gives hipErrorNotSupported, as do hipMallocAsync and
 * hipFreeAsync in a capture, so a program that uses them works only if something else serves it. */
hipError_t hipGraphAddMemAllocNode(HIP_NEW_NODE, hipMemAllocNodeParams* params);
hipError_t hipGraphAddMemFreeNode(HIP_NEW_NODE, void* address);
hipError_t hipGraphMemAllocNodeGetParams(hipGraphNode_t node, hipMemAllocNodeParams* params);
hipError_t hipGraphMemFreeNodeGetParams(hipGraphNode_t node, void* address);
hipError_t hipDeviceGetGraphMemAttribute(int device, hipGraphMemAttributeType attribute,
                                         void* value);
hipError_t hipDeviceSetGraphMemAttribute(int device, hipGraphMemAttributeType attribute,
                                         void* value);
hipError_t hipDeviceGraphMemTrim(int device);

/* In these, the null stream is the calling thread's own. */
hipError_t hipStreamBeginCapture_spt(hipStream_t stream, hipStreamCaptureMode mode);
hipError_t hipStreamEndCapture_spt(hipStream_t stream, hipGraph_t* graph);
hipError_t hipStreamSynchronize_spt(hipStream_t stream);
hipError_t hipGraphLaunch_spt(hipGraphExec_t exec, hipStream_t stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
