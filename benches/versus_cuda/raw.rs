//! What the comparison needs of CUDA beyond the command's own: memset and copy nodes, and an event.

use std::ptr::{null, null_mut, with_exposed_provenance_mut};

use cudarc::driver::sys::{self, CUmemorytype::CU_MEMORYTYPE_UNIFIED, CUresult};
use graphmem::{Address, Memcpy, Memset, NodeParams, Result};

use crate::chain::Builder;
use crate::vendor::{Handle, VendorGraph, VendorStream, list};

fn pointer<T>(handle: Handle) -> *mut T {
    with_exposed_provenance_mut(handle as usize)
}

/// The output of a call that must succeed.
fn output<T>(call: impl FnOnce(*mut *mut T) -> CUresult) -> Handle {
    let mut out = null_mut();
    assert_eq!(call(&mut out), CUresult::CUDA_SUCCESS);
    out.expose_provenance() as Handle
}

pub(crate) struct CudaGraph<'d> {
    pub(crate) graph: VendorGraph<'d>,
    context: Handle,
}

impl<'d> CudaGraph<'d> {
    pub(crate) fn new(graph: VendorGraph<'d>) -> Self {
        // SAFETY: the output is valid.
        Self { graph, context: output(|out| unsafe { sys::cuCtxGetCurrent(out) }) }
    }

    fn memset(&self, deps: &[Handle], memset: Memset) -> Handle {
        let params = sys::CUDA_MEMSET_NODE_PARAMS {
            dst: memset.dst.0,
            pitch: memset.pitch as usize,
            value: memset.value,
            elementSize: memset.element_size,
            width: memset.width as usize,
            height: memset.height as usize,
        };
        let (graph, context) = (pointer(self.graph.1), pointer(self.context));
        // SAFETY: the handles are live, and the pointers valid for the call.
        output(|out| unsafe {
            sys::cuGraphAddMemsetNode(out, graph, list(deps).cast(), deps.len(), &params, context)
        })
    }

    fn copy_row(&self, deps: &[Handle], copy: Memcpy) -> Handle {
        assert_eq!((copy.height, copy.depth), (1, 1));
        let params = sys::CUDA_MEMCPY3D {
            srcMemoryType: CU_MEMORYTYPE_UNIFIED,
            dstMemoryType: CU_MEMORYTYPE_UNIFIED,
            srcDevice: copy.src.address.0,
            dstDevice: copy.dst.address.0,
            WidthInBytes: copy.width as usize,
            Height: 1,
            Depth: 1,
            srcHeight: 1,
            dstHeight: 1,
            srcPitch: 0,
            dstPitch: 0,
            srcXInBytes: 0,
            dstXInBytes: 0,
            srcY: 0,
            dstY: 0,
            srcZ: 0,
            dstZ: 0,
            srcLOD: 0,
            dstLOD: 0,
            srcHost: null(),
            dstHost: null_mut(),
            srcArray: null_mut(),
            dstArray: null_mut(),
            reserved0: null_mut(),
            reserved1: null_mut(),
        };
        let (graph, context) = (pointer(self.graph.1), pointer(self.context));
        // SAFETY: the handles are live, and the pointers valid for the call.
        output(|out| unsafe {
            sys::cuGraphAddMemcpyNode(out, graph, list(deps).cast(), deps.len(), &params, context)
        })
    }
}

impl Builder for CudaGraph<'_> {
    type Node = Handle;

    fn alloc(&mut self, deps: &[Handle], size: u64) -> Result<(Handle, Address)> {
        self.graph.alloc(deps, size)
    }

    fn free(&mut self, deps: &[Handle], buffer: Address) -> Result<Handle> {
        self.graph.free(deps, buffer)
    }

    fn work(&mut self, deps: &[Handle], work: impl Into<NodeParams>) -> Result<Handle> {
        match work.into() {
            NodeParams::Memset(memset) => Ok(self.memset(deps, memset)),
            NodeParams::Memcpy(copy) => Ok(self.copy_row(deps, copy)),
            other => self.graph.work(deps, other),
        }
    }
}

/// An event that lasts as long as the process.
#[derive(Clone, Copy)]
pub(crate) struct CudaEvent(Handle);

impl CudaEvent {
    pub(crate) fn new() -> Self {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the output is valid.
        Self(output(|out| unsafe { sys::cuEventCreate(out, flags) }))
    }

    pub(crate) fn record(self, stream: &VendorStream<'_>) {
        // SAFETY: both handles are live.
        let recorded = unsafe { sys::cuEventRecord(pointer(self.0), pointer(stream.1)) };
        assert_eq!(recorded, CUresult::CUDA_SUCCESS);
    }
}

/// Frees a buffer that escaped a graph with CUDA's own memory nodes.
pub(crate) fn free_escaped(buffer: Address) {
    // SAFETY: the driver checks that it is a live allocation, and no work uses it.
    assert_eq!(unsafe { sys::cuMemFree_v2(buffer.0) }, CUresult::CUDA_SUCCESS);
}
