//! Work that says which bytes it touches: that they are live, and which buffers it needs whole.

use std::ops::Range;

use super::{Flat, GraphMemory, GraphNode, Nodes};
use crate::plan::{Buffer, NodeId};
use crate::{Error, Result};

/// What memory must know of a node that runs something.
pub(crate) trait NodeWork {
    /// The bytes of graph buffers that it is known to touch. A kernel's are not.
    fn touched(&self) -> &[Range<u64>];

    /// Whether the device can run it only on buffers that lie in a single mapping.
    fn needs_whole(&self) -> bool;
}

impl<W: NodeWork> GraphMemory<W> {
    /// Flattening decides which buffers are whole. Knowing it now gives later ones better addresses.
    pub(super) fn expect_whole(&mut self, work: &W) {
        if !work.needs_whole() {
            return;
        }
        for bytes in work.touched() {
            if let Some(buffer) = self.plan.buffer_holding(bytes.start, bytes.end - bytes.start) {
                self.plan.keep_whole(buffer.node).expect("it is one of the plan's buffers");
            }
        }
    }
}

impl<G: Nodes> Flat<'_, G> {
    /// The graph's own buffer that `node` most likely means by `address`. It is for owners who, like
    /// the vendors, accept work that is not ordered against its buffer.
    pub(crate) fn buffer_meant(&self, node: NodeId, address: u64) -> Option<Buffer> {
        match self.plan().check_use(node, address, 1) {
            Ok(buffer) => buffer,
            Err(_) => self.plan().buffer_holding(address, 1),
        }
    }
}

impl<W: NodeWork> Flat<'_, GraphMemory<W>> {
    /// Checks that all work runs while its buffers are live, as far as the graph itself can tell.
    /// Each launch checks the rest, which is noted here.
    pub(super) fn check_uses(&mut self) -> Result<()> {
        let (mut foreign, mut whole) = (Vec::new(), Vec::new());
        for node in self.plan().work_nodes() {
            let Some(work) = self.work(node) else { continue };
            for bytes in work.touched() {
                match self.plan().check_use(node, bytes.start, bytes.end - bytes.start)? {
                    Some(buffer) if work.needs_whole() => whole.push(buffer),
                    Some(_) => {}
                    None => {
                        self.check_foreign_use(node, bytes.start)?;
                        foreign.push(bytes.clone());
                    }
                }
            }
        }
        foreign.sort_unstable_by_key(|bytes| (bytes.start, bytes.end));
        foreign.dedup();
        for bytes in &foreign {
            self.keep_reserved(bytes.start);
        }
        self.foreign_uses = foreign;
        self.keep_whole(&whole)
    }

    fn check_foreign_use(&self, user: NodeId, address: u64) -> Result<()> {
        let refuse = |problem: String| {
            Err(Error::invalid("graph", format!("{} {problem}", self.outermost(user))))
        };
        match self.device.find_buffer(address, 1) {
            Err(_) if self.graph.reserved.around(address).is_some() => {
                return refuse(format!("uses {address:#x}, whose alloc node was removed"));
            }
            // Both cannot be live, and AutoFreeOnLaunch would take that one for ours and unmap it.
            Ok(theirs) if self.plan().buffer_at(theirs.start).is_some() => {
                let start = theirs.start;
                return refuse(format!(
                    "uses another graph's buffer at {start:#x}, where this graph has one of its own"
                ));
            }
            _ => {}
        }
        if let Some((start, free)) = self.foreign_free_of(address)
            && !self.plan().precedes(user, free)?
        {
            let free = self.outermost(free);
            return refuse(format!(
                "may run after {free} frees the buffer at {start:#x}; order it before the free"
            ));
        }
        Ok(())
    }

    /// The start of another graph's buffer around `address`, and the node here that frees it.
    fn foreign_free_of(&self, address: u64) -> Option<(u64, NodeId)> {
        let (&start, &free) = self.foreign_frees.range(..=address).next_back()?;
        match self.node(free) {
            GraphNode::FreeAt(named) if named.bounds.contains(address) => Some((start, free)),
            _ => None,
        }
    }
}
