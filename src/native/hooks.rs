//! What the preload library needs to answer as the vendor would. None of it is a stable interface.

use std::sync::atomic::Ordering::SeqCst;

use super::allocator::AllocatorState;
use super::placeholders::{ALL_READ_ONLY, Want};
use super::reader::Reader;
use super::{Allocator, Loan, RawGraph, RawNode};
use crate::memory::escaping;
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

impl AllocatorState {
    /// Whether placeholders are open only during captures. Without access, they may always be.
    pub(super) fn watches_captures(&self) -> bool {
        self.options.is_interposed && self.backend.0.nodes_need_access()
    }
}

#[doc(hidden)]
impl Allocator {
    /// Lets the driver accept memset and copy nodes at these addresses, while the result lasts.
    /// Meanwhile, make no other call on this allocator.
    pub fn lend(&self, addresses: [u64; 2]) -> Result<Loan> {
        self.0.fitting(|fit| self.0.placeholders.lend(addresses.map(|it| Want::Buffer(it, fit))))
    }

    /// As [`Self::lend`], for the memsets and copies of a graph that the vendor is to take as it is.
    ///
    /// # Safety
    ///
    /// The graph is live, and no other thread is changing it.
    pub unsafe fn lend_to(&self, graph: RawGraph) -> Result<Loan> {
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        let ends = Reader::new(&self.0, &calls, &self.0.records()).transfer_ends(graph)?;
        self.0.fitting(|fit| {
            let known = ends.iter().flatten().map(|&end| Want::Buffer(end, fit));
            self.0.placeholders.lend(self.0.guesses(&ends).into_iter().chain(known))
        })
    }

    /// A capture is open. A library in it may copy to the buffers of `graph`, or of any that is being
    /// built by hand. With `all`, it is a capture into a graph that may be part of any other.
    pub fn open_drafts(&self, graph: RawGraph, all: bool) -> Result<()> {
        self.0.placeholders.note_captures(true);
        for (&handle, draft) in &mut self.0.records().drafts {
            if all || handle == graph || draft.capture.is_none() {
                draft.is_reopened = true;
                for base in draft.memory.reserved().bases() {
                    self.0.placeholders.open(base)?;
                }
            }
        }
        Ok(())
    }

    /// The capture into `graph` has ended, and with `was_last`, none is left.
    pub fn seal_drafts(&self, graph: RawGraph, was_last: bool) {
        self.0.placeholders.note_captures(!was_last);
        for (&handle, draft) in &mut self.0.records().drafts {
            if handle != graph && !(was_last && draft.is_reopened) {
                continue;
            }
            draft.is_reopened = false;
            let mut escapes: Vec<_> = escaping(draft.memory.plan()).collect();
            escapes.sort_unstable_by_key(|buffer| buffer.address);
            self.0.placeholders.seal(draft.memory.reserved().bases(), &escapes);
        }
        self.0.pool().count_overhead();
    }

    /// Runs `attempt`, which takes at least `needed` bytes from the device. If it runs out of memory,
    /// the pool gives up what it can, and it runs again.
    pub fn making_room<T>(&self, needed: u64, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        self.0.pool().making_room(needed, attempt)
    }

    /// Makes room for an allocation of `needed` bytes that must not fail first.
    pub fn make_room_for(&self, needed: u64) {
        self.0.pool().make_room_for(needed);
    }

    /// Makes `call`, which is the vendor's own trim of its graph memory.
    pub fn trimming_vendor<T>(&self, call: impl FnOnce() -> T) -> T {
        self.0.placeholders.vendor_memory().trim(call)
    }

    /// Whether any allocator may have something to do in [`Self::before_vendor_launch`].
    pub fn any_heeds_vendor_launches() -> bool {
        ALL_READ_ONLY.load(SeqCst) > 0
    }

    /// The vendor is about to launch a graph that has none of its buffers, but may read some.
    pub fn before_vendor_launch(&self) {
        self.0.placeholders.hide();
    }

    /// In the checking mode, refuses a graph with none of its allocs or frees, as an instantiation would.
    ///
    /// # Safety
    ///
    /// The graph is live, and no other thread is changing it.
    pub unsafe fn refuse_stray_uses(&self, graph: RawGraph) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.refuse_stray_uses(&unsafe { self.0.driver.enter() }?, graph)
    }

    /// Whether the graph has any of its allocs or frees.
    ///
    /// # Safety
    ///
    /// The graph is live, and no other thread is changing it.
    pub unsafe fn serves(&self, graph: RawGraph) -> Result<bool> {
        let records = self.0.records();
        if records.markers.is_empty() {
            return Ok(false);
        }
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        Reader::new(&self.0, &calls, &records).finds_markers(graph)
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
        let marker = Reader::new(&self.0, &calls, &self.0.records()).marker(&kind).ok()??;
        Some(MemoryNode { address: marker.address, alloc: marker.alloc().cloned() })
    }
}
