//! The structs of CUDA's driver that differ from HIP's.

use std::ffi::{c_int, c_uint, c_void};

use static_assertions::const_assert_eq;

use super::Handle;

/// `CU_MEMORYTYPE_UNIFIED`: the address says what memory it is.
pub(super) const UNIFIED_MEMORY: c_uint = 4;

/// `CUgraphEdgeData` as one word. It is zero on an edge that waits for completion.
pub type CudaEdgeData = u64;

/// The first version of `CUDA_KERNEL_NODE_PARAMS`, which the calls with no suffix take.
#[derive(Debug)]
#[repr(C)]
pub struct CudaKernelParams {
    pub function: Handle,
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub arguments: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}
const_assert_eq!(size_of::<CudaKernelParams>(), 56);

/// Its second version, as the driver fills it in.
#[derive(Debug, Default)]
#[repr(C)]
pub struct CudaKernelNode {
    pub function: Handle,
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    /// The address of a pointer for each argument, or 0.
    pub arguments: u64,
    extra: u64,
    kernel: Handle,
    context: Handle,
}
const_assert_eq!(size_of::<CudaKernelNode>(), 72);

/// `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Debug, Default)]
#[repr(C)]
pub struct CudaMemsetParams {
    pub address: u64,
    pub pitch: u64,
    pub value: c_uint,
    pub element_size: c_uint,
    pub width: u64,
    pub height: u64,
}
const_assert_eq!(size_of::<CudaMemsetParams>(), 40);

/// The fields that `CUDA_MEMCPY3D` has once for its source and once for its destination.
#[derive(Debug, Default)]
#[repr(C)]
pub struct CudaCopyEnd {
    position_and_level: [u64; 4],
    pub(super) memory_type: c_uint,
    host_address: u64,
    pub address: u64,
    array: Handle,
    reserved: u64,
    pub(super) pitch: u64,
    pub(super) rows: u64,
}

impl CudaCopyEnd {
    pub fn new(address: u64, pitch: u64, rows: u64) -> Self {
        Self { memory_type: UNIFIED_MEMORY, address, pitch, rows, ..Self::default() }
    }
}

/// `CUDA_MEMCPY3D`.
#[derive(Debug, Default)]
#[repr(C)]
pub struct CudaCopyParams {
    pub from: CudaCopyEnd,
    pub to: CudaCopyEnd,
    /// In bytes.
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}
const_assert_eq!(size_of::<CudaCopyParams>(), 200);

/// `CUgraphExecUpdateResultInfo`.
#[derive(Debug, Default)]
#[repr(C)]
pub struct CudaUpdateResult {
    pub result: c_int,
    pub node: Handle,
    pub from_node: Handle,
}
const_assert_eq!(size_of::<CudaUpdateResult>(), 24);

/// Attributes of a device: whether its chunks can be exported as file descriptors, and used for RDMA.
pub const EXPORTS_FILE_DESCRIPTORS: c_uint = 103;
pub const HAS_RDMA_CHUNKS: c_uint = 110;
