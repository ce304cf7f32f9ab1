//! What the comparison needs of CUDA beyond the command's own: memset and copy nodes, and an event.

use graphmem::driver::{
    Context, CudaCopyEnd, CudaCopyParams, CudaMemsetParams, EVENT_DISABLE_TIMING, Handle,
    list_start, output,
};
use graphmem::{Address, Alloc, Memcpy, Memset, NodeParams, Result};

use crate::chain::Builder;
use crate::vendor::{VendorDevice, VendorGraph, VendorStream};

pub(crate) struct CudaGraph<'d> {
    pub(crate) graph: VendorGraph<'d>,
    context: Handle,
}

impl<'d> CudaGraph<'d> {
    pub(crate) fn new(vendor: &'d VendorDevice) -> Result<Self> {
        Ok(Self {
            graph: VendorGraph::new(vendor)?,
            context: Context::current(&vendor.driver)?.handle,
        })
    }

    fn memset(&self, deps: &[Handle], memset: Memset) -> Result<Handle> {
        let Memset { dst, pitch, value, element_size, width, height, .. } = memset;
        let params = CudaMemsetParams { address: dst.0, pitch, value, element_size, width, height };
        let VendorGraph { driver, handle: graph } = self.graph;
        let (before, count) = (list_start(deps), deps.len());
        // SAFETY: the handles are live, and the pointers valid for the call.
        output(|out| unsafe {
            driver.cuda_add_memset_node(out, graph, before, count, &params, self.context)
        })
    }

    fn copy_row(&self, deps: &[Handle], copy: Memcpy) -> Result<Handle> {
        assert_eq!((copy.height, copy.depth), (1, 1));
        let [from, to] = [copy.src, copy.dst].map(|end| CudaCopyEnd::new(end.address.0, 0, 1));
        let params = CudaCopyParams { from, to, width: copy.width, height: 1, depth: 1 };
        let VendorGraph { driver, handle: graph } = self.graph;
        let (before, count) = (list_start(deps), deps.len());
        // SAFETY: the handles are live, and the pointers valid for the call.
        output(|out| unsafe {
            driver.cuda_add_copy_node(out, graph, before, count, &params, self.context)
        })
    }
}

impl Builder for CudaGraph<'_> {
    type Node = Handle;

    fn join(&mut self, deps: &[Handle]) -> Result<Handle> {
        self.graph.join(deps)
    }

    fn alloc(&mut self, deps: &[Handle], alloc: Alloc) -> Result<(Handle, Address)> {
        self.graph.alloc(deps, alloc)
    }

    fn free(&mut self, deps: &[Handle], buffer: Address) -> Result<Handle> {
        self.graph.free(deps, buffer)
    }

    fn work(&mut self, deps: &[Handle], work: impl Into<NodeParams>) -> Result<Handle> {
        match work.into() {
            NodeParams::Memset(memset) => self.memset(deps, memset),
            NodeParams::Memcpy(copy) => self.copy_row(deps, copy),
            other => self.graph.work(deps, other),
        }
    }
}

/// An event that lasts as long as the process.
#[derive(Clone, Copy)]
pub(crate) struct CudaEvent(Handle);

impl CudaEvent {
    pub(crate) fn new(VendorDevice { driver }: &VendorDevice) -> Result<Self> {
        // SAFETY: the output is valid.
        output(|out| unsafe { driver.create_event(out, EVENT_DISABLE_TIMING) }).map(Self)
    }

    pub(crate) fn record(self, stream: &VendorStream<'_>) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { stream.driver.record_event(self.0, stream.handle) }.check()
    }
}
