//! The graph that the driver is given in place of the caller's.

use super::allocator::Inner;
use super::contract::{complete, contract};
use super::driver::{Calls, Driver};
use super::sketch::{Reader, Role, Sketch};
use super::{RawExec, RawGraph, RawNode};
use crate::unwind::log;
use crate::{Error, Result, hip_code};

/// A copy of the caller's graph with no markers, or that graph itself if it cannot be copied.
pub(super) struct Lowered {
    driver: Driver,
    pub(super) graph: RawGraph,
    /// The copy and the child graphs in it. Empty if there is no copy.
    copies: Vec<RawGraph>,
}

impl Lowered {
    pub(super) fn new(allocator: &Inner, calls: &Calls, sketch: &Sketch) -> Result<Self> {
        let mut this = Self { driver: allocator.driver, graph: sketch.graph, copies: Vec::new() };
        if !sketch.has_markers() {
            return Ok(this);
        }
        // CUDA clones no graph with a conditional node, its own memory nodes, or a kernel node that
        // the device may update.
        let is_fixed = |role: &Role| matches!(role, Role::Conditional(_) | Role::VendorAlloc);
        match (!sketch.any(&is_fixed)).then(|| calls.clone_graph(sketch.graph)) {
            Some(Ok(copy)) => (this.graph, this.copies) = (copy, vec![copy]),
            Some(Err(error)) if error.hip_code() == hip_code::OUT_OF_MEMORY => return Err(error),
            _ => return complete(calls, sketch).map(|()| this),
        }
        let copy = Reader::new(allocator, calls, &allocator.ledger()).read(this.graph)?;
        copy.each(&mut |node| this.copies.extend(node.inner().iter().map(|child| child.graph)));
        contract(calls, &copy).map(|()| this)
    }

    /// Turns off the markers that an exec has for want of a copy, and returns their places if there
    /// are any. One that stays on is harmless.
    pub(super) fn silence(
        &self,
        calls: &Calls,
        sketch: &Sketch,
        exec: RawExec,
    ) -> Option<Vec<bool>> {
        (self.copies.is_empty() && sketch.has_markers()).then(|| {
            sketch.each_marker(&mut |node, _| {
                if let Err(error) = calls.disable(exec, node) {
                    log!(debug, %error, "a marker runs as a memset");
                }
            });
            sketch.marker_places()
        })
    }

    /// The name here of a node of the caller's graph.
    pub(super) fn node(&self, calls: &Calls, node: RawNode) -> Result<RawNode> {
        if self.copies.is_empty() {
            return Ok(node);
        }
        let found = self.copies.iter().find_map(|&copy| calls.find_in_clone(node, copy).ok());
        let reason = "it is an alloc or a free, or was not in the graph that was instantiated";
        found.ok_or_else(|| Error::invalid("node", reason))
    }

    /// The node of the caller's graph that `node` is a copy of, or null.
    pub(super) fn original(&self, calls: &Calls, sketch: &Sketch, node: RawNode) -> RawNode {
        if self.copies.is_empty() || node.0 == 0 {
            return node;
        }
        let handles = sketch.nodes.iter().filter(|it| it.marker().is_none()).map(|it| it.handle);
        let is_it = |&handle: &RawNode| calls.find_in_clone(handle, self.graph) == Ok(node);
        { handles }.find(is_it).unwrap_or_default()
    }
}

impl Drop for Lowered {
    fn drop(&mut self) {
        let Some(&copy) = self.copies.first() else { return };
        // SAFETY: the copy is ours alone, and an allocator's context outlives its execs.
        if let Err(error) = unsafe { self.driver.enter() }.and_then(|it| it.destroy_graph(copy)) {
            log!(debug, %error, "a graph is leaked");
        }
    }
}
