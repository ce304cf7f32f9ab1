//! The vendor's graphs and streams, with the differences between vendors taken out.

mod graphs;
mod kernels;
mod nodes;
mod rocm;
mod streams;

use std::ffi::{c_int, c_uint};

pub(super) use self::nodes::{NewNode, NodeKind};
pub(super) use self::streams::Capture;
use crate::Result;
use crate::backend::BackendKind;
use crate::driver::{Api, Binding, Context, Entered, Purpose, Switch, output};

const REGISTER_PORTABLE_MAPPED_READ_ONLY: c_uint = 1 | 2 | 8;

/// One vendor's calls, for one CUDA context or HIP device.
#[derive(Clone, Copy)]
pub(super) struct Driver {
    binding: &'static Binding,
    pub(super) ordinal: u32,
    /// Zero on HIP, which has none.
    pub(super) context: u64,
}

impl Driver {
    /// The driver for the calling thread's current context or device.
    pub(super) fn current(kind: BackendKind) -> Result<Self> {
        let api = kind.api()?;
        let binding = match api {
            // The graphs are the program's, so only a runtime that it has loaded can serve.
            Api::Hip => api
                .loaded()
                .ok_or_else(|| api.unavailable("AMD's runtime (libamdhip64.so) is not loaded"))?,
            _ => api.open()?,
        };
        if let Some(call) = binding.missing(Purpose::NativeGraphs) {
            let reason = format!("the driver is too old for native graphs: it lacks {call}");
            return Err(api.unavailable(reason));
        }
        let Context { ordinal, handle, .. } = Context::current(binding)?;
        Ok(Self { binding, ordinal, context: handle })
    }

    /// Whether a call on a destroyed node fails cleanly. CUDA would follow the dangling pointer.
    pub(super) fn validates_handles(self) -> bool {
        self.binding.api == Api::Hip
    }

    /// Readies the thread for calls. It keeps its current context, or gets ours if it has none.
    ///
    /// # Safety
    ///
    /// Every handle that is given to the result's methods is live, and so is our context.
    pub(super) unsafe fn enter(self) -> Result<Calls> {
        let ours = Context { binding: self.binding, ordinal: self.ordinal, handle: self.context };
        // SAFETY: the caller vouches for the context.
        Ok(Calls { driver: unsafe { ours.enter(Switch::IfThreadHasNone) }?, ours })
    }
}

/// The right to call the driver on this thread. Whoever made it vouches for the handles.
pub(super) struct Calls {
    driver: Entered,
    /// The allocator's, which need not be current.
    ours: Context,
}

impl Calls {
    fn is_cuda(&self) -> bool {
        self.driver.api == Api::CudaDriver
    }

    /// All the memory that the device has.
    pub(super) fn total_bytes(&self) -> Result<u64> {
        // SAFETY: both outputs are valid.
        output(|out| unsafe { self.driver.memory_info(&mut 0, out) })
    }

    pub(super) fn free_bytes(&self) -> Result<u64> {
        // SAFETY: both outputs are valid.
        output(|out| unsafe { self.driver.memory_info(out, &mut 0) })
    }

    /// Has CUDA release the idle memory of its own memory nodes.
    pub(super) fn trim_graph_memory(&self) -> Result<()> {
        if !self.is_cuda() {
            return Ok(());
        }
        // SAFETY: it takes a device's ordinal.
        unsafe { self.driver.trim_graph_memory(self.ours.ordinal as c_int) }.check()
    }

    /// Page-locks host memory for good, such that CUDA's devices may only read it.
    pub(super) fn register_read_only(&self, address: u64, size: usize) -> Result<()> {
        let flags = REGISTER_PORTABLE_MAPPED_READ_ONLY;
        // SAFETY: the driver only locks the pages.
        unsafe { self.driver.register_host(address, size, flags) }.check()
    }
}
