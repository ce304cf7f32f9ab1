//! Graphs with the vendor's own memory nodes, to compare with. The benchmarks include this.
//!
//! It calls the driver directly, so that none of graphmem's costs count against the vendor.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use graphmem::driver::{
    AllocParams, Api, Context, CudaKernelParams, Entered, Handle, HipKernelParams,
    STREAM_NON_BLOCKING, Switch, list_start, output,
};
use graphmem::{Address, Alloc, BackendKind, Error, KernelCall, NodeParams, Result};

use crate::chain::Builder;

/// The attributes for the bytes that the vendor's graphs hold now, and the most that they have held.
const RESERVED_NOW: c_int = 2;
const RESERVED_HIGH: c_int = 3;

/// A vendor's first device, which is this thread's current one while this lasts.
pub(crate) struct VendorDevice {
    pub(crate) driver: Entered,
}

impl VendorDevice {
    /// The back end of this kind must have been opened.
    pub(crate) fn open(kind: BackendKind) -> Result<Self> {
        let context = Context::primary(kind.api()?.open()?, 0)?;
        // SAFETY: a primary context is retained for good.
        Ok(Self { driver: unsafe { context.enter(Switch::Always) }? })
    }

    /// The bytes that the vendor's graphs hold. ROCm 6 holds none between launches, so on HIP it is
    /// the most that they have held.
    pub(crate) fn reserved_bytes(&self) -> Result<u64> {
        let attribute = if self.driver.api == Api::Hip { RESERVED_HIGH } else { RESERVED_NOW };
        // SAFETY: this attribute is 64 bits.
        output(|out| unsafe { self.driver.graph_memory(0, attribute, out) })
    }

    pub(crate) fn trim(&self) -> Result<()> {
        // SAFETY: it takes only a device's number.
        unsafe { self.driver.trim_graph_memory(0) }.check()
    }
}

pub(crate) struct VendorStream<'d> {
    pub(crate) driver: &'d Entered,
    pub(crate) handle: Handle,
}

impl<'d> VendorStream<'d> {
    pub(crate) fn new(VendorDevice { driver }: &'d VendorDevice) -> Result<Self> {
        // SAFETY: the output is valid.
        let handle = output(|out| unsafe { driver.create_stream(out, STREAM_NON_BLOCKING) })?;
        Ok(Self { driver, handle })
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { self.driver.synchronize_stream(self.handle) }.check()
    }
}

impl Drop for VendorStream<'_> {
    fn drop(&mut self) {
        let _ = self.synchronize();
        // SAFETY: nothing else has the handle.
        let _ = unsafe { self.driver.destroy_stream(self.handle) };
    }
}

pub(crate) struct VendorGraph<'d> {
    pub(crate) driver: &'d Entered,
    pub(crate) handle: Handle,
}

impl<'d> VendorGraph<'d> {
    pub(crate) fn new(VendorDevice { driver }: &'d VendorDevice) -> Result<Self> {
        // SAFETY: the output is valid.
        Ok(Self { driver, handle: output(|out| unsafe { driver.create_graph(out, 0) })? })
    }

    /// # Safety
    ///
    /// The kernels and memory of its nodes stay valid while the exec may run.
    pub(crate) unsafe fn instantiate(&self, auto_free: bool) -> Result<VendorExec<'d>> {
        let Self { driver, handle: graph } = *self;
        // SAFETY: the graph is live.
        let handle = output(|out| unsafe { driver.instantiate(out, graph, auto_free.into()) })?;
        Ok(VendorExec { driver, handle })
    }

    fn kernel(&self, deps: &[Handle], call: &KernelCall) -> Result<Handle> {
        let (function, arguments) = call.driver_parts();
        let mut pointers: Vec<*mut c_void> =
            arguments.map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        let (grid, block, shared_bytes) = (call.grid().0, call.block().0, call.shared_bytes());
        let (arguments, extra) = (pointers.as_mut_ptr(), null_mut());
        let (driver, graph, before, count) =
            (self.driver, self.handle, list_start(deps), deps.len());
        if driver.api == Api::Hip {
            let params = HipKernelParams { function, grid, block, shared_bytes, arguments, extra };
            // SAFETY: the pointers are valid for the call, and the driver copies the arguments.
            output(|out| unsafe { driver.hip_add_kernel_node(out, graph, before, count, &params) })
        } else {
            let params = CudaKernelParams { function, grid, block, shared_bytes, arguments, extra };
            // SAFETY: as above.
            output(|out| unsafe { driver.cuda_add_kernel_node(out, graph, before, count, &params) })
        }
    }
}

impl Builder for VendorGraph<'_> {
    type Node = Handle;

    fn join(&mut self, deps: &[Handle]) -> Result<Handle> {
        // SAFETY: the pointers are valid for the call.
        output(|out| unsafe {
            self.driver.add_empty_node(out, self.handle, list_start(deps), deps.len())
        })
    }

    /// The vendors' nodes take no alignment.
    fn alloc(&mut self, deps: &[Handle], alloc: Alloc) -> Result<(Handle, Address)> {
        let mut params = AllocParams::new(0, alloc.size);
        // SAFETY: the pointers are valid for the call.
        let node = output(|out| unsafe {
            self.driver.add_alloc_node(out, self.handle, list_start(deps), deps.len(), &mut params)
        })?;
        Ok((node, Address(params.address)))
    }

    fn free(&mut self, deps: &[Handle], buffer: Address) -> Result<Handle> {
        // SAFETY: the pointers are valid for the call.
        output(|out| unsafe {
            self.driver.add_free_node(out, self.handle, list_start(deps), deps.len(), buffer.0)
        })
    }

    fn work(&mut self, deps: &[Handle], work: impl Into<NodeParams>) -> Result<Handle> {
        match work.into() {
            NodeParams::Kernel(call) => self.kernel(deps, &call),
            other => Err(Error::Invalid { what: "node", reason: format!("{} node", other.kind()) }),
        }
    }
}

impl Drop for VendorGraph<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handle.
        let _ = unsafe { self.driver.destroy_graph(self.handle) };
    }
}

pub(crate) struct VendorExec<'d> {
    pub(crate) driver: &'d Entered,
    handle: Handle,
}

impl VendorExec<'_> {
    pub(crate) fn upload(&self, stream: &VendorStream<'_>) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { self.driver.upload(self.handle, stream.handle) }.check()
    }

    pub(crate) fn launch(&self, stream: &VendorStream<'_>) -> Result<()> {
        // SAFETY: both handles are live, and whoever instantiated it vouched for the rest.
        unsafe { self.driver.launch(self.handle, stream.handle) }.check()
    }
}

impl Drop for VendorExec<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handle, and the driver lets its launches end.
        let _ = unsafe { self.driver.destroy_exec(self.handle) };
    }
}
