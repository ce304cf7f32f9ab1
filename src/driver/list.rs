//! Every call that graphmem makes into a vendor's library.
//!
//! A row is the call's signature, and then its names in CUDA's driver and HIP. Each
//! returns a status. `_` means that there is no such call with this signature, or that none is used.
//! The compiler checks each name against cudarc or hip-runtime-sys, except those in brackets, which
//! some version of that crate lacks.
//!
//! CUDA's names are the library's symbols, and not the macros of `cuda.h`: the suffix is the version
//! of the signature.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::binding::{Function, Names, Purpose, calls, name};
#[cfg(any(feature = "cuda", feature = "hip"))]
use super::check::same_signature;
use super::library::Library;
use super::{
    AccessDescriptor, AllocParams, Api, Callback, ChunkProperties, CudaCopyParams, CudaEdgeData,
    CudaKernelNode, CudaKernelParams, CudaMemsetParams, CudaUpdateResult, Handle, HipCopyParams,
    HipDeviceProperties, HipKernelParams, HipMemsetParams, HipPointerAttributes, HostParams,
    Location, Status,
};

/// The one call that returns no status.
type ErrorText = unsafe extern "C" fn(code: c_int) -> *const c_char;
const ERROR_TEXT: Names = [None, Some("hipGetErrorString")];

calls! {
    // Devices and threads.
    Backend {
        init(flags: c_uint) = cuInit | _;
        cuda_error_text(code: c_int, out: *mut *const c_char) = cuGetErrorString | _;
        version(out: *mut c_int) = cuDriverGetVersion | hipRuntimeGetVersion;
        device_count(out: *mut c_int) = cuDeviceGetCount | hipGetDeviceCount;
        device_name(out: *mut c_char, len: c_int, device: c_int) = cuDeviceGetName | hipDeviceGetName;
        device_properties(out: *mut HipDeviceProperties, device: c_int) = _ | [hipGetDevicePropertiesR0600];
        current_device(out: *mut c_int) = cuCtxGetDevice | hipGetDevice;
        set_device(device: c_int) = _ | hipSetDevice;
        synchronize_device() = cuCtxSynchronize | hipDeviceSynchronize;
        retain_primary_context(out: *mut Handle, device: c_int) = cuDevicePrimaryCtxRetain | _;
        current_context(out: *mut Handle) = cuCtxGetCurrent | _;
        push_context(context: Handle) = cuCtxPushCurrent_v2 | _;
        pop_context(out: *mut Handle) = cuCtxPopCurrent_v2 | _;
        take_last_error() = _ | hipGetLastError;
        peek_at_last_error() = _ | hipPeekAtLastError;
        exchange_capture_mode(mode: *mut c_uint)
            = cuThreadExchangeStreamCaptureMode | hipThreadExchangeStreamCaptureMode;
    }

    // Memory.
    Backend {
        memory_info(free: *mut u64, total: *mut u64) = cuMemGetInfo_v2 | hipMemGetInfo;
        granularity(out: *mut u64, properties: *const ChunkProperties, option: c_uint)
            = cuMemGetAllocationGranularity | hipMemGetAllocationGranularity;
        reserve(out: *mut u64, size: u64, alignment: u64, hint: u64, flags: u64)
            = cuMemAddressReserve | hipMemAddressReserve;
        unreserve(base: u64, size: u64) = cuMemAddressFree | hipMemAddressFree;
        create_chunk(out: *mut Handle, size: u64, properties: *const ChunkProperties, flags: u64)
            = cuMemCreate | hipMemCreate;
        release_chunk(chunk: Handle) = cuMemRelease | hipMemRelease;
        map(address: u64, size: u64, offset: u64, chunk: Handle, flags: u64) = cuMemMap | hipMemMap;
        unmap(address: u64, size: u64) = cuMemUnmap | hipMemUnmap;
        set_access(address: u64, size: u64, devices: *const AccessDescriptor, count: usize)
            = cuMemSetAccess | hipMemSetAccess;
        get_access(out: *mut u64, device: *const Location, address: u64) = cuMemGetAccess | hipMemGetAccess;

        allocate(out: *mut u64, size: u64) = cuMemAlloc_v2 | hipMalloc;
        allocate_host(out: *mut u64, size: u64, flags: c_uint) = cuMemHostAlloc | hipHostMalloc;
        allocate_managed(out: *mut u64, size: u64, flags: c_uint) = cuMemAllocManaged | hipMallocManaged;
        allocate_async(out: *mut u64, size: u64, stream: Handle) = cuMemAllocAsync | hipMallocAsync;
        free(address: u64) = cuMemFree_v2 | hipFree;
        free_host(address: u64) = cuMemFreeHost | hipHostFree;
        free_async(address: u64, stream: Handle) = cuMemFreeAsync | hipFreeAsync;
    }

    // Events, streams, and work on streams.
    Backend {
        create_event(out: *mut Handle, flags: c_uint) = cuEventCreate | hipEventCreateWithFlags;
        destroy_event(event: Handle) = cuEventDestroy_v2 | hipEventDestroy;
        record_event(event: Handle, stream: Handle) = cuEventRecord | hipEventRecord;
        query_event(event: Handle) = cuEventQuery | hipEventQuery;
        synchronize_event(event: Handle) = cuEventSynchronize | hipEventSynchronize;

        create_stream(out: *mut Handle, flags: c_uint) = cuStreamCreate | hipStreamCreateWithFlags;
        create_stream_with_priority(out: *mut Handle, flags: c_uint, priority: c_int)
            = _ | hipStreamCreateWithPriority;
        destroy_stream(stream: Handle) = cuStreamDestroy_v2 | hipStreamDestroy;
        query_stream(stream: Handle) = cuStreamQuery | hipStreamQuery;
        synchronize_stream(stream: Handle) = cuStreamSynchronize | hipStreamSynchronize;
        wait_event(stream: Handle, event: Handle, flags: c_uint) = cuStreamWaitEvent | hipStreamWaitEvent;

        load_module(out: *mut Handle, image: *const c_void) = cuModuleLoadData | hipModuleLoadData;
        unload_module(module: Handle) = cuModuleUnload | hipModuleUnload;
        module_function(out: *mut Handle, module: Handle, name: *const c_char)
            = cuModuleGetFunction | hipModuleGetFunction;
        launch_kernel(
            kernel: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
            block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
            stream: Handle, arguments: *mut *mut c_void, extra: *mut *mut c_void
        ) = cuLaunchKernel | hipModuleLaunchKernel;
        launch_host_function(stream: Handle, callback: Callback, data: u64) = cuLaunchHostFunc | hipLaunchHostFunc;

        cuda_memset_8(to: u64, pitch: u64, value: u8, width: u64, height: u64, stream: Handle)
            = cuMemsetD2D8Async | _;
        cuda_memset_16(to: u64, pitch: u64, value: u16, width: u64, height: u64, stream: Handle)
            = cuMemsetD2D16Async | _;
        cuda_memset_32(to: u64, pitch: u64, value: u32, width: u64, height: u64, stream: Handle)
            = cuMemsetD2D32Async | _;
        cuda_copy(to: u64, from: u64, size: u64, stream: Handle) = cuMemcpyAsync | _;
        cuda_copy_3d(params: *const CudaCopyParams, stream: Handle) = cuMemcpy3DAsync_v2 | _;

        hip_memset_8(to: u64, value: u8, count: u64, stream: Handle) = _ | hipMemsetD8Async;
        hip_memset_16(to: u64, value: u16, count: u64, stream: Handle) = _ | hipMemsetD16Async;
        hip_memset_32(to: u64, value: u32, count: u64, stream: Handle) = _ | hipMemsetD32Async;
        hip_memset_rows(to: u64, pitch: u64, value: c_int, width: u64, height: u64, stream: Handle)
            = _ | hipMemset2DAsync;
        hip_copy(to: u64, from: u64, size: u64, direction: c_uint, stream: Handle) = _ | hipMemcpyAsync;
        hip_copy_3d(params: *const HipCopyParams, stream: Handle) = _ | hipMemcpy3DAsync;
    }

    // Making and running graphs. A new node follows the `count` nodes of `before`.
    Backend {
        create_graph(out: *mut Handle, flags: c_uint) = cuGraphCreate | hipGraphCreate;
        destroy_graph(graph: Handle) = cuGraphDestroy | hipGraphDestroy;
        instantiate(out: *mut Handle, graph: Handle, flags: u64)
            = cuGraphInstantiateWithFlags | hipGraphInstantiateWithFlags;
        upload(exec: Handle, stream: Handle) = cuGraphUpload | hipGraphUpload;
        launch(exec: Handle, stream: Handle) = cuGraphLaunch | hipGraphLaunch;
        destroy_exec(exec: Handle) = cuGraphExecDestroy | hipGraphExecDestroy;

        add_empty_node(out: *mut Handle, graph: Handle, before: *const Handle, count: usize)
            = cuGraphAddEmptyNode | hipGraphAddEmptyNode;
        add_host_node(out: *mut Handle, graph: Handle, before: *const Handle, count: usize, params: *const HostParams)
            = cuGraphAddHostNode | hipGraphAddHostNode;
        patch_host_node(exec: Handle, node: Handle, params: *const HostParams)
            = cuGraphExecHostNodeSetParams | hipGraphExecHostNodeSetParams;

        cuda_add_kernel_node(
            out: *mut Handle, graph: Handle, before: *const Handle, count: usize, params: *const CudaKernelParams
        ) = [cuGraphAddKernelNode] | _;
        cuda_patch_kernel_node(exec: Handle, node: Handle, params: *const CudaKernelParams)
            = [cuGraphExecKernelNodeSetParams] | _;
        cuda_add_memset_node(
            out: *mut Handle, graph: Handle, before: *const Handle, count: usize, params: *const CudaMemsetParams,
            context: Handle
        ) = cuGraphAddMemsetNode | _;
        cuda_patch_memset_node(exec: Handle, node: Handle, params: *const CudaMemsetParams, context: Handle)
            = cuGraphExecMemsetNodeSetParams | _;
        cuda_add_copy_node(
            out: *mut Handle, graph: Handle, before: *const Handle, count: usize, params: *const CudaCopyParams,
            context: Handle
        ) = cuGraphAddMemcpyNode | _;
        cuda_patch_copy_node(exec: Handle, node: Handle, params: *const CudaCopyParams, context: Handle)
            = cuGraphExecMemcpyNodeSetParams | _;

        hip_add_kernel_node(
            out: *mut Handle, graph: Handle, before: *const Handle, count: usize, params: *const HipKernelParams
        ) = _ | hipGraphAddKernelNode;
        hip_patch_kernel_node(exec: Handle, node: Handle, params: *const HipKernelParams)
            = _ | hipGraphExecKernelNodeSetParams;
        hip_add_memset_node(
            out: *mut Handle, graph: Handle, before: *const Handle, count: usize, params: *const HipMemsetParams
        ) = _ | hipGraphAddMemsetNode;
        hip_patch_memset_node(exec: Handle, node: Handle, params: *const HipMemsetParams)
            = _ | hipGraphExecMemsetNodeSetParams;
        hip_add_copy_node(
            out: *mut Handle, graph: Handle, before: *const Handle, count: usize,
            to: u64, from: u64, size: u64, direction: c_uint
        ) = _ | hipGraphAddMemcpyNode1D;
        hip_patch_copy_node(exec: Handle, node: Handle, to: u64, from: u64, size: u64, direction: c_uint)
            = _ | hipGraphExecMemcpyNodeSetParams1D;
        hip_add_copy_3d_node(
            out: *mut Handle, graph: Handle, before: *const Handle, count: usize, params: *const HipCopyParams
        ) = _ | hipGraphAddMemcpyNode;
        hip_patch_copy_3d_node(exec: Handle, node: Handle, params: *const HipCopyParams)
            = _ | hipGraphExecMemcpyNodeSetParams;
    }

    // Reading and editing the caller's captures and graphs. CUDA's calls with edge data came with 12.3.
    NativeGraphs {
        stream_context(stream: Handle, out: *mut Handle) = cuStreamGetCtx | _;
        stream_device(stream: Handle, out: *mut c_int) = _ | [hipStreamGetDevice];
        set_capture_dependencies(stream: Handle, nodes: *const Handle, count: usize, flags: c_uint)
            = [cuStreamUpdateCaptureDependencies] | hipStreamUpdateCaptureDependencies;
        cuda_capture_info(
            stream: Handle, status: *mut c_int, id: *mut u64, graph: *mut Handle,
            nodes: *mut *const Handle, edges: *mut *const CudaEdgeData, count: *mut usize
        ) = [cuStreamGetCaptureInfo_v3] | _;
        hip_capture_info(
            stream: Handle, status: *mut c_int, id: *mut u64, graph: *mut Handle,
            nodes: *mut *const Handle, count: *mut usize
        ) = _ | hipStreamGetCaptureInfo_v2;

        nodes(graph: Handle, out: *mut Handle, count: *mut usize) = cuGraphGetNodes | hipGraphGetNodes;
        cuda_dependencies(node: Handle, out: *mut Handle, edges: *mut CudaEdgeData, count: *mut usize)
            = [cuGraphNodeGetDependencies_v2] | _;
        hip_dependencies(node: Handle, out: *mut Handle, count: *mut usize) = _ | hipGraphNodeGetDependencies;
        add_edges(graph: Handle, from: *const Handle, to: *const Handle, count: usize)
            = [cuGraphAddDependencies] | hipGraphAddDependencies;
        remove_edges(graph: Handle, from: *const Handle, to: *const Handle, count: usize)
            = _ | hipGraphRemoveDependencies;
        destroy_node(node: Handle) = cuGraphDestroyNode | hipGraphDestroyNode;
        clone_graph(out: *mut Handle, graph: Handle) = cuGraphClone | hipGraphClone;
        find_in_clone(out: *mut Handle, node: Handle, clone: Handle) = cuGraphNodeFindInClone | hipGraphNodeFindInClone;

        node_type(node: Handle, out: *mut c_int) = cuGraphNodeGetType | hipGraphNodeGetType;
        child_graph(node: Handle, out: *mut Handle)
            = cuGraphChildGraphNodeGetGraph | hipGraphChildGraphNodeGetGraph;
        alloc_params(node: Handle, out: *mut AllocParams) = cuGraphMemAllocNodeGetParams | _;
        host_params(node: Handle, out: *mut HostParams) = _ | hipGraphHostNodeGetParams;
        set_host_params(node: Handle, params: *const HostParams) = _ | hipGraphHostNodeSetParams;
        cuda_copy_params(node: Handle, out: *mut CudaCopyParams) = cuGraphMemcpyNodeGetParams | _;
        cuda_memset_params(node: Handle, out: *mut CudaMemsetParams) = cuGraphMemsetNodeGetParams | _;
        cuda_set_memset_params(node: Handle, params: *const CudaMemsetParams) = cuGraphMemsetNodeSetParams | _;
        hip_copy_params(node: Handle, out: *mut HipCopyParams) = _ | hipGraphMemcpyNodeGetParams;
        hip_memset_params(node: Handle, out: *mut HipMemsetParams) = _ | hipGraphMemsetNodeGetParams;
        hip_set_memset_params(node: Handle, params: *const HipMemsetParams) = _ | hipGraphMemsetNodeSetParams;

        is_enabled(exec: Handle, node: Handle, out: *mut c_uint) = [cuGraphNodeGetEnabled] | [hipGraphNodeGetEnabled];
        set_enabled(exec: Handle, node: Handle, is_enabled: c_uint) = _ | [hipGraphNodeSetEnabled];
        cuda_update(exec: Handle, graph: Handle, out: *mut CudaUpdateResult) = [cuGraphExecUpdate_v2] | _;
        hip_update(exec: Handle, graph: Handle, node: *mut Handle, result: *mut c_int) = _ | hipGraphExecUpdate;

        create_object(out: *mut Handle, data: *mut c_void, destroy: Callback, references: c_uint, flags: c_uint)
            = cuUserObjectCreate | hipUserObjectCreate;
        release_object(object: Handle, references: c_uint)
            = cuUserObjectRelease | hipUserObjectRelease;
        give_object(graph: Handle, object: Handle, references: c_uint, flags: c_uint)
            = cuGraphRetainUserObject | hipGraphRetainUserObject;

        register_host(address: u64, size: usize, flags: c_uint) = cuMemHostRegister_v2 | _;
        pointer_attributes(out: *mut HipPointerAttributes, address: u64) = _ | hipPointerGetAttributes;
    }

    Optional {
        // ROCm has this from 7.1.
        stream_id(stream: Handle, out: *mut u64) = [cuStreamGetId] | [hipStreamGetId];
        capture_status(stream: Handle, out: *mut c_int) = [cuStreamIsCapturing] | hipStreamIsCapturing;

        // Sharing memory between processes. Before ROCm 7.1, HIP takes a descriptor by its address.
        device_attribute(out: *mut c_int, attribute: c_uint, device: c_int) = cuDeviceGetAttribute | _;
        export_chunk(out: *mut c_void, chunk: Handle, handle_type: c_uint, flags: u64)
            = cuMemExportToShareableHandle | hipMemExportToShareableHandle;
        import_chunk(out: *mut Handle, descriptor: *mut c_void, handle_type: c_uint)
            = cuMemImportFromShareableHandle | hipMemImportFromShareableHandle;

        // The vendor's own graph memory and pools.
        add_alloc_node(out: *mut Handle, graph: Handle, before: *const Handle, count: usize, params: *mut AllocParams)
            = cuGraphAddMemAllocNode | [hipGraphAddMemAllocNode];
        add_free_node(out: *mut Handle, graph: Handle, before: *const Handle, count: usize, address: u64)
            = cuGraphAddMemFreeNode | [hipGraphAddMemFreeNode];
        graph_memory(device: c_int, attribute: c_int, out: *mut u64)
            = cuDeviceGetGraphMemAttribute | hipDeviceGetGraphMemAttribute;
        trim_graph_memory(device: c_int) = cuDeviceGraphMemTrim | hipDeviceGraphMemTrim;
        default_pool(out: *mut Handle, device: c_int) = cuDeviceGetDefaultMemPool | hipDeviceGetDefaultMemPool;
        current_pool(out: *mut Handle, device: c_int) = cuDeviceGetMemPool | hipDeviceGetMemPool;
        pool_access(out: *mut c_uint, pool: Handle, device: *const Location) = cuMemPoolGetAccess | hipMemPoolGetAccess;
        pool_attribute(pool: Handle, attribute: c_uint, out: *mut c_void) = cuMemPoolGetAttribute | hipMemPoolGetAttribute;

        // The checking mode reads kernels' arguments. CUDA tells their sizes from 12.4.
        cuda_kernel_params(node: Handle, out: *mut CudaKernelNode) = [cuGraphKernelNodeGetParams_v2] | _;
        argument_info(function: Handle, index: usize, offset: *mut usize, size: *mut usize) = [cuFuncGetParamInfo] | _;
        function_name(out: *mut *const c_char, function: Handle) = [cuFuncGetName] | _;

        // What the preload library asks of CUDA's driver.
        find_function(name: *const c_char, out: *mut *mut c_void, version: c_int, flags: u64, result: *mut c_uint)
            = [cuGetProcAddress_v2] | _;
        primary_context_state(device: c_int, flags: *mut c_uint, is_active: *mut c_int) = cuDevicePrimaryCtxGetState | _;
        release_primary_context(device: c_int) = cuDevicePrimaryCtxRelease_v2 | _;
        context_of_green(out: *mut Handle, green: Handle) = [cuCtxFromGreenCtx] | _;
        cuda_stream_device(stream: Handle, out: *mut c_int) = [cuStreamGetDevice] | _;
    }

    // hipRTC, which turns source into a code object.
    Compiler {
        compiler_version(major: *mut c_int, minor: *mut c_int) = _ | [hiprtcVersion];
        create_program(
            out: *mut Handle, source: *const c_char, name: *const c_char,
            count: c_int, headers: *const *const c_char, header_names: *const *const c_char
        ) = _ | [hiprtcCreateProgram];
        compile_program(program: Handle, count: c_int, options: *const *const c_char) = _ | [hiprtcCompileProgram];
        program_log_size(program: Handle, out: *mut usize) = _ | [hiprtcGetProgramLogSize];
        program_log(program: Handle, out: *mut u8) = _ | [hiprtcGetProgramLog];
        program_code_size(program: Handle, out: *mut usize) = _ | [hiprtcGetCodeSize];
        program_code(program: Handle, out: *mut u8) = _ | [hiprtcGetCode];
        destroy_program(program: *mut Handle) = _ | [hiprtcDestroyProgram];
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::{ALL_NAMES, Api};

    #[test]
    fn each_symbol_is_declared_once_and_in_its_own_column() {
        let mut seen = HashSet::new();
        for names in ALL_NAMES {
            for (name, api) in names.iter().zip([Api::CudaDriver, Api::Hip]) {
                let Some(name) = name else { continue };
                assert!(seen.insert(name), "{name} is declared twice");
                assert_eq!(Api::of_symbol(name.as_bytes()), api, "{name}");
            }
        }
    }
}
