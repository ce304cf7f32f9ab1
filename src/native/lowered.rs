//! The graph that the driver is given in place of the caller's.

use super::allocator::Inner;
use super::contract::{Added, Edits, End, complete, contract};
use super::driver::{Calls, Driver, NewNode};
use super::signature::{Reading, Signature};
use super::sketch::{Node, Reader, Role, Sketch};
use super::{RawGraph, RawNode};
use crate::unwind::log;
use crate::{Error, Result};

/// A copy of the caller's graph with no markers, or that graph itself if it cannot be copied.
///
/// In that case the markers stay, and run. They must not be disabled: CUDA would then lose the order
/// of the nodes around them.
pub(super) struct Lowered {
    driver: Driver,
    signature: Signature,
    pub(super) graph: RawGraph,
    /// The copy and the child graphs in it. Empty if there is no copy.
    copies: Vec<RawGraph>,
}

impl Lowered {
    pub(super) fn new(allocator: &Inner, calls: &Calls, sketch: &Sketch) -> Result<Self> {
        let (driver, signature) = (allocator.driver, allocator.signature);
        let mut this = Self { driver, signature, graph: sketch.graph, copies: Vec::new() };
        if !sketch.has_markers() {
            return Ok(this);
        }
        let needs_guards = signature.guard().is_some();
        // CUDA clones no graph with a conditional node, its own memory nodes, or a kernel node that
        // the device may update.
        let is_fixed = |role: &Role| matches!(role, Role::Conditional(_) | Role::VendorAlloc);
        match (!sketch.any(&is_fixed)).then(|| calls.clone_graph(sketch.graph)) {
            Some(Ok(copy)) => (this.graph, this.copies) = (copy, vec![copy]),
            Some(Err(error)) if error.is_out_of_memory() => return Err(error),
            _ => {
                this.edit(calls, sketch, &|sketch| Ok(complete(sketch, needs_guards)))?;
                return Ok(this);
            }
        }
        let copy = Reader::new(allocator, calls, &allocator.ledger()).read(this.graph)?;
        copy.each(&mut |node| this.copies.extend(node.inner().iter().map(|child| child.graph)));
        this.edit(calls, &copy, &|sketch| contract(sketch, needs_guards))?;
        Ok(this)
    }

    /// Makes the edits that `decide` gives, to the graph and to those inside it.
    fn edit(
        &self,
        calls: &Calls,
        sketch: &Sketch,
        decide: &impl Fn(&Sketch) -> Result<Edits>,
    ) -> Result<()> {
        for inner in sketch.nodes.iter().flat_map(Node::inner) {
            self.edit(calls, inner, decide)?;
        }
        let (edits, graph) = (decide(sketch)?, sketch.graph);
        let old = |position: usize| sketch.nodes[position].handle;
        let dropped = edits.dropped_edges.iter().map(|&(from, to)| (old(from), old(to)));
        calls.remove_edges(graph, &Vec::from_iter(dropped))?;
        edits.removed.iter().try_for_each(|&position| calls.destroy_node(old(position)))?;

        let mut added = Vec::with_capacity(edits.added.len());
        for &node in &edits.added {
            let guard = self.signature.guard().filter(|_| node == Added::Guard);
            added.push(calls.add_node(graph, &[], guard.unwrap_or(NewNode::Empty))?);
        }
        let handle = |end: End| match end {
            End::Old(position) => old(position),
            End::New(index) => added[index],
        };
        let edges = edits.edges.iter().map(|&(from, to)| (handle(from), handle(to)));
        calls.add_edges(graph, &Vec::from_iter(edges))
    }

    /// Lets `hand_over` give the graph to the driver, with any markers that it still has disarmed.
    pub(super) fn disarmed<T>(
        &self,
        calls: &Calls,
        sketch: &Sketch,
        hand_over: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut markers = Vec::new();
        if self.copies.is_empty() {
            sketch.each_marker(&mut |node, marker| markers.push((node, marker.token)));
        }
        let set_all = |is_armed: bool| {
            markers.iter().try_for_each(|&(node, token)| {
                calls.set_node(node, self.signature.marker(token, is_armed))
            })
        };
        let outcome = set_all(false).and_then(|()| hand_over());
        if let Err(error) = set_all(true) {
            log!(warn, %error, "the vendor is no longer kept from running this graph");
        }
        outcome
    }

    /// The name here of a node of the caller's graph.
    pub(super) fn node(&self, calls: &Calls, node: RawNode) -> Result<RawNode> {
        let found = if self.copies.is_empty() {
            (self.signature.read(&calls.kind(node)?) == Reading::Other).then_some(node)
        } else {
            self.copies.iter().find_map(|&copy| calls.find_in_clone(node, copy).ok())
        };
        let reason = "it is an alloc or a free, or was not in the graph that was instantiated";
        found.ok_or_else(|| Error::invalid("node", reason))
    }

    /// The node of the caller's graph that `node` is a copy of, or null.
    pub(super) fn original(&self, calls: &Calls, sketch: &Sketch, node: RawNode) -> RawNode {
        if self.copies.is_empty() || node.0 == 0 {
            return node;
        }
        let mut handles =
            sketch.nodes.iter().filter(|it| it.marker().is_none()).map(|it| it.handle);
        handles.find(|&it| calls.find_in_clone(it, self.graph) == Ok(node)).unwrap_or_default()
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
