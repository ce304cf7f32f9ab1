//! Child graphs, and the limits that let any graph be flattened.

use std::sync::Arc;

use super::{GraphMemory, GraphNode, Reserved};
use crate::plan::{MAX_NODES, NodeId};
use crate::{Error, Result};

/// The most levels of child graphs inside one another.
pub const MAX_CHILD_DEPTH: usize = 64;

/// What lies inside a graph's children.
#[derive(Clone, Copy, Default)]
pub(super) struct Nesting {
    /// The most levels of children that it has had.
    depth: usize,
    /// The nodes that flattening adds to its own.
    nodes: usize,
}

impl<W> GraphNode<W> {
    fn nested_nodes(&self) -> usize {
        match self {
            Self::Child(child) => child.nodes_as_child(),
            _ => 0,
        }
    }
}

impl<W> GraphMemory<W> {
    /// Adds a node that runs `child`, whose buffers will share memory with this graph's.
    pub(crate) fn add_child(&mut self, deps: &[NodeId], child: Self) -> Result<NodeId> {
        self.check_child(&child)?;
        self.check_room_for(1 + child.nodes_as_child())?;
        let id = self.plan.add_work(deps)?;
        self.nodes.push(GraphNode::Empty);
        self.replace(id, GraphNode::Child(Arc::new(child)));
        Ok(id)
    }

    /// Checks that `child` may take the place of the one in `node`, and changes nothing.
    pub(crate) fn check_new_child(&self, node: NodeId, child: &Self) -> Result<()> {
        self.check_child(child)?;
        self.check_room_for(child.nodes_as_child().saturating_sub(self.node(node)?.nested_nodes()))
    }

    /// Puts other work, or a child that was checked, in place of a node's, and returns what was there.
    pub(crate) fn replace(&mut self, node: NodeId, new: GraphNode<W>) -> GraphNode<W> {
        if let GraphNode::Child(child) = &new {
            self.nesting.depth = self.nesting.depth.max(child.nesting.depth + 1);
        }
        self.nesting.nodes += new.nested_nodes();
        let old = std::mem::replace(&mut self.nodes[node.index()], new);
        self.nesting.nodes -= old.nested_nodes();
        old
    }

    /// What keeps its addresses and its escaping buffers known, and those of every graph inside it.
    pub(crate) fn reserved_with_children(&self) -> Vec<Reserved> {
        let mut all = vec![self.reserved.clone()];
        for node in &self.nodes {
            if let GraphNode::Child(child) = node {
                all.extend(child.reserved_with_children());
            }
        }
        all
    }

    pub(super) fn has_had_children(&self) -> bool {
        self.nesting.depth > 0
    }

    /// Checks that the flattened graph would still fit a plan with `added` more nodes.
    pub(super) fn check_room_for(&self, added: usize) -> Result<()> {
        if self.flat_nodes() + added > MAX_NODES {
            let what = "nodes, counting those in child graphs";
            return Err(Error::Limit { what, limit: MAX_NODES as u64 });
        }
        Ok(())
    }

    fn check_child(&self, child: &Self) -> Result<()> {
        if !Arc::ptr_eq(&self.device, &child.device) {
            return Err(Error::WrongDevice { what: "child graph" });
        }
        if child.nesting.depth >= MAX_CHILD_DEPTH {
            let what = "levels of child graphs";
            return Err(Error::Limit { what, limit: MAX_CHILD_DEPTH as u64 });
        }
        Ok(())
    }

    fn flat_nodes(&self) -> usize {
        self.nodes.len() + self.nesting.nodes
    }

    /// What it adds to a parent beside its own node: flattening puts a node on each side of it.
    fn nodes_as_child(&self) -> usize {
        self.flat_nodes() + 1
    }
}
