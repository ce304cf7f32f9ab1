//! Flattening a [`GraphMemory`], and answering in terms of its own nodes, which are all that its
//! user knows.

use super::checking::CheckedBuffers;
use super::flat::FlatPlan;
use super::{Effect, Flat, GraphMemory, GraphNode, NodeWork, Nodes};
use crate::plan::{self, Layout, NodeId, Peak, Sharing};
use crate::pool::Reservation;
use crate::{Error, Result};

impl<W> Nodes for GraphMemory<W> {
    type Id = NodeId;

    fn index(node: NodeId) -> usize {
        node.index()
    }

    fn index_bound(&self) -> usize {
        self.nodes.len()
    }

    fn in_order(&self) -> impl Iterator<Item = NodeId> {
        self.plan.topological_order().into_iter()
    }

    fn dependencies(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.plan.dependencies(node).expect("it is one of the plan's nodes").iter().copied()
    }

    fn effect(&self, node: NodeId) -> Effect<'_, Self> {
        let buffer = || self.plan.buffer(node).expect("an alloc or a free has a buffer");
        match &self.nodes[node.index()] {
            GraphNode::Empty => Effect::Empty,
            GraphNode::Work(_) => Effect::Work,
            GraphNode::Alloc(alloc) => Effect::Alloc(buffer().into(), alloc.as_deref()),
            GraphNode::Free => Effect::FreeOf(buffer().node),
            GraphNode::FreeAt(named) => {
                Effect::FreeAt(named.bounds.start, named.reservation.as_ref())
            }
            GraphNode::Child(child) => Effect::Child(child),
        }
    }

    fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.reserved.iter()
    }
}

impl<W> GraphMemory<W> {
    pub(crate) fn flatten(&self) -> Result<Flat<'_, Self>> {
        if !self.has_had_children() && self.freed_addresses.is_empty() {
            return Ok(self.as_flat());
        }
        let mut flat = Flat::empty(&self.device, self);
        flat.fill().map_err(|error| flat.blame(error))?;
        Ok(flat)
    }

    /// Most graphs are flat as they are, and are spared a copy.
    fn as_flat(&self) -> Flat<'_, Self> {
        let mut flat = Flat::new(&self.device, self, FlatPlan::Borrowed(&self.plan));
        flat.reservations = self.reserved.iter().map(|it| (it.addresses().start, it)).collect();
        for buffer in self.plan.buffers() {
            if let GraphNode::Alloc(Some(alloc)) = &self.nodes[buffer.node.index()] {
                flat.note_outside_access(buffer.into(), alloc);
            }
        }
        flat
    }

    /// The heaviest set of buffers that can be live together. One inside a child has the child's node.
    pub(crate) fn peak(&self) -> Result<Peak> {
        let flat = self.flatten()?;
        let mut peak = flat.plan().peak().map_err(|error| flat.blame(error.into()))?;
        for labelled in &mut peak.buffers {
            labelled.buffer.node = flat.outermost(labelled.buffer.node);
        }
        Ok(peak)
    }

    /// Whether the buffers of two alloc nodes would share memory.
    pub(crate) fn sharing(&self, a: NodeId, b: NodeId) -> Result<Sharing>
    where
        W: NodeWork,
    {
        let mut flat = self.flatten()?;
        let (a, b) = (flat.copy_of(a)?, flat.copy_of(b)?);
        let layout = flat.lay_out()?;
        Ok(flat.plan().sharing(&layout, a, b)?.map_nodes(|node| flat.outermost(node)))
    }
}

impl<'g, W> Flat<'g, GraphMemory<W>> {
    /// Makes every check of an instantiation, and lays the memory out.
    pub(crate) fn lay_out(&mut self) -> Result<Layout>
    where
        W: NodeWork,
    {
        let layout = self.check_uses().and_then(|()| Ok(self.plan().layout()?));
        let layout = layout.map_err(|error| self.blame(error))?;
        Ok(match self.device.checker() {
            Some(checker) => CheckedBuffers::of(self, checker.clone()).unshared(&layout),
            None => layout,
        })
    }

    /// The outermost graph's node that a node of the plan is, or lies inside.
    pub(crate) fn outermost(&self, node: NodeId) -> NodeId {
        self.provenance.get(node.index()).map_or(node, |from| from.outermost)
    }

    /// What a node of the plan does.
    pub(super) fn node(&self, node: NodeId) -> &'g GraphNode<W> {
        match self.provenance.get(node.index()) {
            Some(from) => &from.graph.nodes[from.node.index()],
            None => &self.graph.nodes[node.index()],
        }
    }

    /// What a node of the plan runs, if anything.
    pub(crate) fn work(&self, node: NodeId) -> Option<&'g W> {
        match self.node(node) {
            GraphNode::Work(work) => Some(work),
            _ => None,
        }
    }

    /// The plan's copy of an alloc node of the outermost graph.
    fn copy_of(&self, alloc: NodeId) -> Result<NodeId> {
        if !matches!(self.graph.node(alloc)?, GraphNode::Alloc(_)) {
            return Err(plan::Error::NotAnAlloc { node: alloc }.into());
        }
        let mut copies = self.plan().buffers().map(|buffer| buffer.node);
        Ok(copies.find(|&copy| self.outermost(copy) == alloc).expect("every node has a copy"))
    }

    fn blame(&self, error: Error) -> Error {
        match error {
            Error::Plan(error) => Error::Plan(error.map_nodes(|node| self.outermost(node))),
            other => other,
        }
    }
}
