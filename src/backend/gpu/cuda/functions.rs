//! Finding the CUDA driver's functions at run time.
//!
//! cudarc supplies the structs. Its function wrappers are not used: which
//! of them exist depends on a version feature that is the application's to choose, they panic when
//! the driver is absent, and they return an enum that a newer driver's codes would not fit.

use std::ffi::{c_char, c_int, c_uint};
use std::sync::LazyLock;

use cudarc::driver::sys;
use libloading::Library;
use static_assertions::assert_eq_size;

use crate::backend::gpu::table::{
    AccessDescriptor, ChunkProperties, Function, Handle, HostNode, Status, Table, functions,
};

assert_eq_size!(ChunkProperties, sys::CUmemAllocationProp);
assert_eq_size!(AccessDescriptor, sys::CUmemAccessDesc);
assert_eq_size!(HostNode, sys::CUDA_HOST_NODE_PARAMS_st);

pub(super) type KernelNode = sys::CUDA_KERNEL_NODE_PARAMS_st;
pub(super) type FillNode = sys::CUDA_MEMSET_NODE_PARAMS_st;
pub(super) type Copy3d = sys::CUDA_MEMCPY3D_st;

functions! {
    /// The calls that HIP has in another form.
    Own {
        init(c_uint);
        error_string(Status, *mut *const c_char);
        driver_version(*mut c_int);
        device_count(*mut c_int);
        retain_primary_context(*mut Handle, c_int);
        current_context(*mut Handle);
        push_context(Handle);
        pop_context(*mut Handle);

        add_kernel_node(*mut Handle, Handle, *const Handle, usize, *const KernelNode);
        set_kernel_node(Handle, Handle, *const KernelNode);
        add_fill_node(*mut Handle, Handle, *const Handle, usize, *const FillNode, Handle);
        set_fill_node(Handle, Handle, *const FillNode, Handle);
        add_copy_node(*mut Handle, Handle, *const Handle, usize, *const Copy3d, Handle);
        set_copy_node(Handle, Handle, *const Copy3d, Handle);

        fill_8(Handle, u64, u8, u64, u64, Handle);
        fill_16(Handle, u64, u16, u64, u64, Handle);
        fill_32(Handle, u64, u32, u64, u64, Handle);
        copy(Handle, Handle, u64, Handle);
        copy_3d(*const Copy3d, Handle);
    }
}

pub(super) struct Driver {
    pub(super) table: Table,
    pub(super) own: Own,
    _library: Library,
}

/// The driver, or why there is none. It stays loaded for the life of the process.
pub(super) static DRIVER: LazyLock<Result<Driver, String>> = LazyLock::new(load);

/// # Safety
///
/// `F` is the C signature of the function called `name`.
unsafe fn find<F: Copy>(library: &Library, name: &'static str) -> Result<Function<F>, String> {
    // SAFETY: the caller's promise.
    match unsafe { library.get::<F>(name) } {
        Ok(symbol) => Ok(Function { name, call: *symbol }),
        Err(_) => Err(format!("NVIDIA's driver is too old: it lacks {name}")),
    }
}

fn load() -> Result<Driver, String> {
    // The versioned name comes first: the bare one may be a toolkit's link-time stub.
    let mut names = ["libcuda.so.1", "libcuda.so"].into_iter();
    // SAFETY: NVIDIA's driver is made to be loaded at any time.
    let library = names.find_map(|name| unsafe { Library::new(name) }.ok());
    let library = library.ok_or("NVIDIA's driver (libcuda.so.1) is not installed")?;

    macro_rules! resolve {
        ($table:ident { $($field:ident: $name:ident,)* }) => {
            // SAFETY: each field is declared with the signature that cuda.h gives this symbol.
            $table { $($field: unsafe { find(&library, stringify!($name)) }?,)* }
        };
    }
    let table = resolve!(Table {
        device_name: cuDeviceGetName,
        device_synchronize: cuCtxSynchronize,
        exchange_capture_mode: cuThreadExchangeStreamCaptureMode,
        memory_info: cuMemGetInfo_v2,
        granularity: cuMemGetAllocationGranularity,
        reserve: cuMemAddressReserve,
        unreserve: cuMemAddressFree,
        create: cuMemCreate,
        release: cuMemRelease,
        map: cuMemMap,
        unmap: cuMemUnmap,
        set_access: cuMemSetAccess,
        get_access: cuMemGetAccess,
        create_event: cuEventCreate,
        destroy_event: cuEventDestroy_v2,
        record_event: cuEventRecord,
        query_event: cuEventQuery,
        synchronize_event: cuEventSynchronize,
        create_stream: cuStreamCreate,
        destroy_stream: cuStreamDestroy_v2,
        query_stream: cuStreamQuery,
        synchronize_stream: cuStreamSynchronize,
        wait_event: cuStreamWaitEvent,
        allocate: cuMemAlloc_v2,
        allocate_host: cuMemHostAlloc,
        allocate_managed: cuMemAllocManaged,
        allocate_async: cuMemAllocAsync,
        free: cuMemFree_v2,
        free_host: cuMemFreeHost,
        free_async: cuMemFreeAsync,
        load_module: cuModuleLoadData,
        unload_module: cuModuleUnload,
        module_function: cuModuleGetFunction,
        launch_kernel: cuLaunchKernel,
        launch_host_function: cuLaunchHostFunc,
        create_graph: cuGraphCreate,
        destroy_graph: cuGraphDestroy,
        add_empty_node: cuGraphAddEmptyNode,
        add_host_node: cuGraphAddHostNode,
        set_host_node: cuGraphExecHostNodeSetParams,
        instantiate: cuGraphInstantiateWithFlags,
        upload: cuGraphUpload,
        launch: cuGraphLaunch,
        destroy_exec: cuGraphExecDestroy,
    });
    let own = resolve!(Own {
        init: cuInit,
        error_string: cuGetErrorString,
        driver_version: cuDriverGetVersion,
        device_count: cuDeviceGetCount,
        retain_primary_context: cuDevicePrimaryCtxRetain,
        current_context: cuCtxGetCurrent,
        push_context: cuCtxPushCurrent_v2,
        pop_context: cuCtxPopCurrent_v2,
        add_kernel_node: cuGraphAddKernelNode,
        set_kernel_node: cuGraphExecKernelNodeSetParams,
        add_fill_node: cuGraphAddMemsetNode,
        set_fill_node: cuGraphExecMemsetNodeSetParams,
        add_copy_node: cuGraphAddMemcpyNode,
        set_copy_node: cuGraphExecMemcpyNodeSetParams,
        fill_8: cuMemsetD2D8Async,
        fill_16: cuMemsetD2D16Async,
        fill_32: cuMemsetD2D32Async,
        copy: cuMemcpyAsync,
        copy_3d: cuMemcpy3DAsync_v2,
    });
    Ok(Driver { table, own, _library: library })
}
