//! What ROCm gets wrong in graphs, by version, and the plain forms that it gets right.
//!
//! The graph layer and native graphs both follow these rules. They call no driver themselves.
//! `docs/rocm.md` lists each fault.

#![cfg_attr(
    not(any(feature = "cuda", feature = "hip")),
    allow(dead_code, unused_imports, reason = "only a GPU uses it all")
)]

mod guards;
mod rows;
mod shape;
#[cfg(test)]
mod tests;

pub(crate) use self::guards::{elders, guarded};
pub(crate) use self::rows::memset_nodes;
pub(crate) use self::shape::{
    Part, PartSort, Place, add_branch, branching, chain, is_chain, leading_with,
};
use super::{ExecHandle, Execution, RawStream};
use crate::Result;
use crate::driver::{Handle, LEGACY_STREAM};

/// The runtime's scheduler takes a few hundred bytes of stack for each node on a path.
const STACK_FOR_A_NODE: usize = 1 << 10;
const STACK_FOR_A_CALL: usize = 1 << 20;

/// Any thread has the stack for a graph of this many.
const FEW_NODES: usize = 32;

/// ROCm 7.2 hands a graph of this many segments to its older scheduler, unless they average
/// [`LONG_SEGMENT`] nodes. That scheduler then crashes on a child.
pub(crate) const MANY_SEGMENTS: usize = 16;
pub(crate) const LONG_SEGMENT: usize = 8;

/// What is known of the HIP runtime.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rocm {
    pub(crate) major: u32,
    pub(crate) minor: u32,
    /// A released chunk has been seen to stay taken, as one may until the addresses that it was
    /// mapped at are freed.
    pub(crate) keeps_released_memory: bool,
}

impl Rocm {
    /// Before 7.1, `hipMemImportFromShareableHandle` takes the address of a descriptor, and not its value.
    pub(crate) fn imports_by_address(self) -> bool {
        (self.major, self.minor) < (7, 1)
    }

    /// 6.4 crashes launching a graph on several streams, if two of them share a hardware queue with
    /// the launch's. A stream of another priority never does.
    pub(crate) fn needs_detour_for_branches(self) -> bool {
        (self.major, self.minor) == (6, 4)
    }

    /// In a graph with no branch, 6.4 sets page-locked memory at instantiation and never again, and
    /// keeps any other memset's value where later work overwrites it.
    pub(crate) fn needs_branch_for_memsets(self) -> bool {
        (self.major, self.minor) == (6, 4)
    }

    /// Whether it runs a graph as *segments*, which child nodes cut it into.
    pub(crate) fn has_segments(self) -> bool {
        self.major >= 7
    }

    /// Whether a graph this small is sure to be spared the older scheduler.
    pub(crate) fn runs_as_segments(self, nodes: usize) -> bool {
        (self.major, self.minor) >= (7, 2) && nodes < MANY_SEGMENTS
    }

    /// 7.2 may go on running the nodes that were enabled at an earlier launch.
    pub(crate) fn keeps_stale_batches(self) -> bool {
        (self.major, self.minor) == (7, 2)
    }

    /// On 7.x a disabled kernel or memset makes no command, and so waits for no other stream.
    pub(crate) fn skips_waits_when_disabled(self) -> bool {
        self.major >= 7
    }

    /// On 6.x a 1D copy node's parameters read back as whatever its memory held before.
    pub(crate) fn describes_copies(self) -> bool {
        self.major >= 7
    }

    /// On 6.x a memset of several rows of page-locked memory sets only one.
    pub(crate) fn sets_rows_on_the_host(self) -> bool {
        self.major >= 7
    }

    /// 6.3 accepts no memset across two mappings, where later versions do if it has no pitch. It sets
    /// only the first slice of page-locked memory, and crashes on a child graph with no nodes, or on
    /// branches deep within a graph that has none itself.
    pub(crate) fn is_6_3(self) -> bool {
        (self.major, self.minor) == (6, 3)
    }

    /// It creates no chunk that is larger than the host's memory.
    pub(crate) fn largest_chunk(self) -> u64 {
        let host = rustix::system::sysinfo();
        host.totalram * u64::from(host.mem_unit)
    }
}

/// What the runtime needs if it is to launch one graph. By default, nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// The stack for this many, with those of children.
    pub(crate) nodes: usize,
    /// See [`Rocm::needs_detour_for_branches`].
    pub(crate) detour: bool,
}

impl Needs {
    /// Launches `exec` with the stack that it needs, by a detour on `device` or else `directly`.
    ///
    /// # Safety
    ///
    /// As for [`Execution::launch`], though the exec may be one that `device` did not make.
    pub(crate) unsafe fn launch(
        self,
        device: &dyn Execution,
        exec: Handle,
        stream: RawStream,
        directly: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let by_detour = || unsafe { device.launch_by_detour(ExecHandle(exec), stream) };
        with_stack_for(self.nodes, || if self.detour { by_detour() } else { directly() })
    }
}

/// Several calls follow the legacy stream's handle as a pointer. Null is the same stream.
pub(crate) fn without_legacy(stream: Handle) -> Handle {
    if stream == LEGACY_STREAM { 0 } else { stream }
}

/// Makes `call`, which has ROCm instantiate or launch a graph of this many nodes, on a stack that is
/// deep enough. It stays on this thread, whose device and capture mode it needs.
pub(crate) fn with_stack_for<T>(nodes: usize, call: impl FnOnce() -> T) -> T {
    #[cfg(any(feature = "cuda", feature = "hip"))]
    if nodes > FEW_NODES {
        let needed = nodes * STACK_FOR_A_NODE;
        return stacker::maybe_grow(needed, needed + STACK_FOR_A_CALL, call);
    }
    let _ = nodes;
    call()
}
