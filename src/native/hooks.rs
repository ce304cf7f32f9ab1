//! What the preload library needs to answer as the vendor would. None of it is a stable interface.

use super::driver::Driver;
use super::sketch::Reader;
use super::{Allocator, RawGraph, RawNode};
use crate::{Alloc, Error, Result};

/// The driver's answer to an update.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct UpdateReport {
    /// The node at fault, or null.
    pub node: RawNode,
    /// The dependency of that node which is at fault, or null.
    pub from_node: RawNode,
    /// A `hipGraphExecUpdateResult`.
    pub result: i32,
}

impl UpdateReport {
    pub(super) fn explain(self, mut error: Error) -> Error {
        let cause = match self.result {
            2 => "the graphs differ in their nodes or edges",
            3 => "a node is of another kind",
            4 | 7 => "a kernel changed in a way that an update cannot follow",
            5 => "a parameter changed that an update must keep",
            6 => "a node cannot be updated",
            8 => "an attribute changed that an update must keep",
            _ => return error,
        };
        if let Error::Driver { message, .. } = &mut error {
            *message = format!("{cause}; instantiate the graph instead");
        }
        error
    }
}

/// What a marker stands for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MemoryNode {
    /// The buffer's address.
    pub address: u64,
    /// None for a free.
    pub alloc: Option<Alloc>,
}

#[doc(hidden)]
impl Allocator {
    /// Whether it is for the calling thread's current context or device.
    pub fn is_current(&self) -> bool {
        let ours = self.0.driver;
        let current = Driver::current(self.0.backend.kind());
        current.is_ok_and(|it| (it.ordinal, it.context) == (ours.ordinal, ours.context))
    }

    /// Whether the graph has any of its allocs or frees.
    ///
    /// # Safety
    ///
    /// The graph is live, and no other thread is changing it.
    pub unsafe fn serves(&self, graph: RawGraph) -> Result<bool> {
        let ledger = self.0.ledger();
        if ledger.markers.is_empty() {
            return Ok(false);
        }
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        Reader::new(&self.0, &calls, &ledger).finds_markers(graph)
    }

    /// The alloc or free that the node is, if it is one of this allocator's.
    ///
    /// # Safety
    ///
    /// The node is live.
    pub unsafe fn memory_node(&self, node: RawNode) -> Option<MemoryNode> {
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }.ok()?;
        let kind = calls.kind(node).ok()?;
        let marker = Reader::new(&self.0, &calls, &self.0.ledger()).marker(&kind).ok()??;
        Some(MemoryNode { address: marker.address, alloc: marker.alloc.clone() })
    }
}
