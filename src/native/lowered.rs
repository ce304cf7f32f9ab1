//! The graph that the driver is given in place of the caller's.

use std::collections::HashSet;

use parking_lot::Mutex;

use super::allocator::AllocatorState;
use super::contract::{Edits, End, complete, contract};
use super::driver::{Calls, Driver, NewNode, NodeKind};
use super::reader::Reader;
use super::rocm::{Outline, Rewriter};
use super::signature::{Reading, Signature};
use super::sketch::{Node, Role, Sketch};
use super::{RawExec, RawGraph, RawNode};
use crate::unwind::log;
use crate::{BackendKind, Error, Result};

/// Why a memset must not be disabled on CUDA, and what to do instead.
#[doc(hidden)]
pub const DISABLED_MEMSET: &str = "CUDA loses a graph's order at a memset that is disabled, and buffers share memory on that order; leave the memset enabled, and point it at a spare word instead";

/// A copy of the caller's graph with no markers, or that graph itself if it cannot be copied.
///
/// In that case the markers stay, and run, since CUDA loses the order at a disabled memset.
pub(super) struct Lowered {
    driver: Driver,
    signature: Signature,
    pub(super) graph: RawGraph,
    /// The copy and the child graphs in it. Empty if there is no copy.
    copies: Vec<RawGraph>,
    /// On CUDA, the copy's memsets whose names the caller has asked for, and so may have disabled.
    ///
    /// Those of the caller's own graph cannot be watched: it may be destroyed at any time.
    watched: Option<Mutex<HashSet<RawNode>>>,
    /// On ROCm, the copy as it was made, until it is handed over.
    unshaped: Option<Sketch>,
    /// On ROCm, its work and order, once it has been handed over.
    pub(super) outline: Outline,
    /// In the checking mode, the buffers that the copy poisons at their frees.
    pub(super) poisoned: Vec<u64>,
}

impl Lowered {
    /// Copies the graph if it must and can, and reads it. The sketch has the caller's nodes and edges,
    /// though on CUDA under the names of the copy: reading is too slow to do twice.
    pub(super) fn read(
        allocator: &AllocatorState,
        calls: &Calls,
        graph: RawGraph,
    ) -> Result<(Self, Sketch)> {
        let is_cuda = allocator.backend.kind() == BackendKind::Cuda;
        if is_cuda && Reader::new(allocator, calls, &allocator.records()).finds_markers(graph)? {
            let mut this = Self::of(allocator, graph);
            this.copy(allocator, calls)?;
            if this.is_copy() {
                let sketch =
                    Reader::new(allocator, calls, &allocator.records()).read(this.graph)?;
                // A driver that learns to clone these would hide a conditional node's bodies.
                if !sketch.any(&is_fixed) {
                    return Ok((this, sketch));
                }
            }
        }
        let sketch = Reader::new(allocator, calls, &allocator.records()).read_all(graph)?;
        Ok((Self::of(allocator, graph), sketch))
    }

    fn of(allocator: &AllocatorState, graph: RawGraph) -> Self {
        let (driver, signature) = (allocator.driver, allocator.signature);
        let (copies, watched, unshaped, outline, poisoned) = Default::default();
        Self { driver, signature, graph, copies, watched, unshaped, outline, poisoned }
    }

    /// Goes on with a copy of its graph, unless the driver refuses to clone such a graph.
    fn copy(&mut self, allocator: &AllocatorState, calls: &Calls) -> Result<()> {
        match calls.clone_graph(self.graph) {
            Ok(clone) => (self.graph, self.copies) = (clone, vec![clone]),
            Err(error) if error.is_out_of_memory() => return Err(error),
            Err(_) => return Ok(()),
        }
        if allocator.memory.checker().is_some() {
            self.poisoned = allocator.poison_frees(calls, self.graph)?;
        }
        Ok(())
    }

    fn note_inner_copies(&mut self, copy: &Sketch) {
        copy.each(&mut |node| self.copies.extend(node.inner().iter().map(|child| child.graph)));
    }

    /// Takes the markers out of the copy, or else gives the caller's graph the edges that its frees need.
    pub(super) fn edit(
        &mut self,
        allocator: &AllocatorState,
        calls: &Calls,
        sketch: &Sketch,
        is_device_launched: bool,
    ) -> Result<()> {
        let is_cuda = allocator.backend.kind() == BackendKind::Cuda;
        if !is_cuda && !sketch.any(&is_fixed) {
            self.copy(allocator, calls)?;
        }
        if !self.is_copy() {
            return edit(calls, sketch, NewNode::Empty, &|sketch| Ok(complete(sketch)));
        }
        if !is_cuda {
            let copy = Reader::new(allocator, calls, &allocator.records()).read(self.graph)?;
            self.note_inner_copies(&copy);
            self.unshaped = Some(copy);
            return Ok(());
        }
        self.note_inner_copies(sketch);
        self.watched = Some(Mutex::default());
        // CUDA refuses empty nodes in a graph that the device may launch.
        let junction =
            if is_device_launched { self.signature.marker(0, false) } else { NewNode::Empty };
        edit(calls, sketch, junction, &contract)
    }

    pub(super) fn is_copy(&self) -> bool {
        !self.copies.is_empty()
    }

    /// Lets `give` give the graph to the driver. The memory of its memsets and copies is mapped.
    pub(super) fn hand_over<T>(
        &mut self,
        allocator: &AllocatorState,
        calls: &Calls,
        sketch: &Sketch,
        give: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let Some(rocm) = allocator.backend.0.rocm() else {
            return self.disarmed(calls, sketch, || give(self));
        };
        let mut rewriter = Rewriter::new(&*allocator.backend.0, calls, rocm, self.is_copy());
        if let Some(copy) = self.unshaped.take() {
            self.outline = rewriter.rewrite(&copy)?;
            return give(self);
        }
        let outcome = rewriter.rewrite(sketch).and_then(|outline| {
            self.outline = outline;
            self.disarmed(calls, sketch, || give(self))
        });
        if let Err(error) = rewriter.undo() {
            log!(warn, %error, "the graph has lost its edges, and must be built again");
        }
        outcome
    }

    /// Runs `hand_over` with any markers that the graph still has disarmed.
    fn disarmed<T>(
        &self,
        calls: &Calls,
        sketch: &Sketch,
        hand_over: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let markers = if self.is_copy() { Vec::new() } else { sketch.markers() };
        let set_all = |is_armed: bool| {
            markers.iter().try_for_each(|&(node, marker)| {
                calls.set_node(node, self.signature.marker(marker.token, is_armed))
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
        let found = found.ok_or_else(|| Error::invalid("node", reason))?;
        if let Some(watched) = &self.watched
            && matches!(calls.kind(found)?, NodeKind::Fill { .. })
        {
            watched.lock().insert(found);
        }
        Ok(found)
    }

    /// Fails if the caller has disabled a memset in the exec that was instantiated from this.
    pub(super) fn refuse_disabled_memsets(&self, calls: &Calls, exec: RawExec) -> Result<()> {
        let Some(watched) = &self.watched else { return Ok(()) };
        for &memset in watched.lock().iter() {
            if calls.is_disabled(exec, memset)? {
                return Err(Error::invalid("exec", DISABLED_MEMSET));
            }
        }
        Ok(())
    }

    /// The node of the caller's `graph` that `node` is a copy of, or null.
    pub(super) fn original(&self, calls: &Calls, graph: RawGraph, node: RawNode) -> RawNode {
        if self.copies.is_empty() || node.0 == 0 {
            return node;
        }
        let is_marker =
            |it| calls.kind(it).is_ok_and(|kind| self.signature.read(&kind) != Reading::Other);
        let mut handles =
            calls.nodes(graph).unwrap_or_default().into_iter().filter(|&it| !is_marker(it));
        handles.find(|&it| calls.find_in_clone(it, self.graph) == Ok(node)).unwrap_or_default()
    }
}

/// CUDA clones no graph with a conditional node, its own memory nodes, or a kernel node that the
/// device may update. ROCm clones none with its own memory nodes.
fn is_fixed(role: &Role) -> bool {
    matches!(role, Role::Conditional(_) | Role::VendorAlloc { .. })
}

/// Makes the edits that `decide` gives, to the graph and to those inside it.
fn edit(
    calls: &Calls,
    sketch: &Sketch,
    junction: NewNode,
    decide: &impl Fn(&Sketch) -> Result<Edits>,
) -> Result<()> {
    for inner in sketch.nodes.iter().flat_map(Node::inner) {
        edit(calls, inner, junction, decide)?;
    }
    let (edits, graph) = (decide(sketch)?, sketch.graph);
    let old = |position: usize| sketch.nodes[position].handle;
    edits.removed.iter().try_for_each(|&position| calls.destroy_node(old(position)))?;

    // A new node can have a destroyed one's handle, so these are kept apart from the sketch's.
    let added = (0..edits.junctions).map(|_| calls.add_node(graph, &[], junction));
    let added = added.collect::<Result<Vec<_>>>()?;
    let handle = |end: End| match end {
        End::Old(position) => old(position),
        End::New(index) => added[index],
    };
    let edges = edits.edges.iter().map(|&(from, to)| (handle(from), handle(to)));
    calls.add_edges(graph, &Vec::from_iter(edges))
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
