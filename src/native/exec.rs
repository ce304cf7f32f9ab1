//! Execs of native graphs.

use std::ffi::c_int;
use std::fmt;

use super::lowered::Lowered;
use super::prepare::Prepared;
use super::rocm::Renewal;
use super::sketch::Sketch;
use super::vendor_buffers::VendorBuffers;
use super::{Allocator, ExecOptions, RawExec, RawGraph, RawNode};
use crate::backend::rocm::Rocm;
use crate::memory::{ExecMemory, Occasion};
use crate::plan::Layout;
use crate::unwind::log;
use crate::{Error, Result};

/// A native exec with its memory. Dropping it destroys the vendor's exec and does not wait: launches
/// finish, and escaped buffers stay live until they are freed.
pub struct Exec {
    pub(super) raw: RawExec,
    /// What it was instantiated from. The caller names its nodes by that graph's for good.
    pub(super) lowered: Lowered,
    /// Only on ROCm.
    pub(super) renewal: Option<Renewal>,
    pub(super) options: ExecOptions,
    pub(super) memory: ExecMemory,
    /// Where the reservations of the graph that it runs now start.
    pub(super) bases: Vec<u64>,
    pub(super) vendor_buffers: Option<VendorBuffers>,
    pub(super) allocator: Allocator,
}

impl Allocator {
    /// Lays out the graph's memory, and makes an exec. Physical memory is taken at its first launch
    /// or upload. The graph may then be changed or destroyed.
    ///
    /// # Safety
    ///
    /// The graph is live, and no other thread is using it.
    pub unsafe fn instantiate(&self, graph: RawGraph, options: ExecOptions) -> Result<Exec> {
        options.check()?;
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        let instantiate =
            |sketch: &Sketch, lowered: &Lowered| options.instantiate(&calls, sketch, lowered);
        let device = self.0.backend.0.rocm().map(|_| calls.current_device()).transpose()?;
        let (raw, Prepared { lowered, memory, bases, vendor_buffers }) = self.0.fitting(|fit| {
            self.0.prepare(&calls, graph, options, Occasion::Instantiation, fit, instantiate)
        })?;
        Ok(Exec {
            raw,
            lowered,
            renewal: device.map(Renewal::new),
            options,
            memory,
            bases,
            vendor_buffers,
            allocator: self.clone(),
        })
    }
}

impl Exec {
    /// The memory that it takes.
    pub fn layout(&self) -> &Layout {
        self.memory.layout()
    }

    /// The vendor's exec, for calls that change one node. Never launch, update or destroy it directly.
    ///
    /// On CUDA, never disable a memset in it: the driver would lose the graph's order. A launch
    /// refuses that, but cannot see it in a graph that CUDA does not clone.
    ///
    /// On ROCm, later updates must then be the runtime's own, which refuses more. On 7.2, never
    /// set a node that is disabled, nor any once the exec has been launched with one disabled.
    pub fn raw(&self) -> RawExec {
        // The preload library asks again at each call.
        let may_be_kept =
            !self.allocator.0.options.is_interposed || self.options.is_device_launched();
        if let Some(renewal) = self.renewal.as_ref().filter(|_| may_be_kept) {
            renewal.share();
        }
        self.raw
    }

    /// The name by which [`Self::raw`] knows a node of the graph that was instantiated.
    ///
    /// # Safety
    ///
    /// The node is live.
    pub unsafe fn node(&self, node: RawNode) -> Result<RawNode> {
        if node.0 == 0 {
            return Err(Error::invalid("node", "it is null"));
        }
        // SAFETY: the caller vouches for the node, and the copies are ours.
        let node = self.lowered.node(&unsafe { self.allocator.0.driver.enter() }?, node)?;
        match &self.renewal {
            Some(renewal) => renewal.node(&self.lowered, node),
            None => Ok(node),
        }
    }

    /// Lets `set`, which returns the vendor's code, change a node that [`Self::node`] has named.
    ///
    /// # Safety
    ///
    /// The node is live.
    #[doc(hidden)]
    pub unsafe fn set_node(&self, node: RawNode, set: impl FnOnce() -> c_int) -> Result<c_int> {
        let allocator = &self.allocator.0;
        match &self.renewal {
            Some(renewal) if allocator.backend.0.rocm().is_some_and(Rocm::has_segments) => {
                renewal.set_node(allocator.driver, &self.lowered, (self.raw, node), set)
            }
            _ => Ok(set()),
        }
    }
}

impl Drop for Exec {
    fn drop(&mut self) {
        if self.renewal.is_some() {
            return self.allocator.0.retired.add(self.raw, self.memory.launches());
        }
        // SAFETY: the exec is ours alone. CUDA lets its launches finish.
        let calls = unsafe { self.allocator.0.driver.enter() };
        if let Err(error) = calls.and_then(|calls| calls.destroy_exec(self.raw)) {
            log!(debug, %error, "an exec is leaked");
        }
    }
}

impl fmt::Debug for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exec")
            .field("options", &self.options)
            .field("backing", &self.memory)
            .finish_non_exhaustive()
    }
}
