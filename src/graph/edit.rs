//! Reading and changing a graph's nodes and edges.

use std::sync::Arc;

use super::builder::Node;
use super::operation::Operation;
use super::params::a_node;
use super::{Alloc, Graph, NodeParams};
use crate::plan::NodeId;
use crate::{Error, Result};

impl Node {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Alloc(_) => "alloc",
            Self::Free | Self::ForeignFree { .. } => "free",
            Self::Work(operation) => operation.params.kind(),
            Self::Child(_) => "child-graph",
        }
    }

    fn nested_nodes(&self) -> usize {
        if let Self::Child(child) = self { child.nodes_as_child() } else { 0 }
    }
}

impl Graph {
    /// The nodes, in the order they were added.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.plan.nodes()
    }

    /// The nodes that `node` directly follows.
    pub fn dependencies(&self, node: NodeId) -> Result<&[NodeId]> {
        Ok(self.plan.dependencies(node)?)
    }

    /// Every edge, as `(from, to)`.
    pub fn edges(&self) -> impl Iterator<Item = (NodeId, NodeId)> {
        self.nodes().flat_map(|to| {
            self.plan.dependencies(to).into_iter().flatten().map(move |&from| (from, to))
        })
    }

    /// Makes `to` run after `from`. A cycle is refused.
    pub fn add_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        Ok(self.plan.add_edge(from, to)?)
    }

    /// Removes an edge. If two buffers share an address because of it, instantiating fails and names
    /// them, until some other path restores the order.
    pub fn remove_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        Ok(self.plan.remove_edge(from, to)?)
    }

    /// Removes a node and its edges, with the same effect on shared addresses as [`Self::remove_edge`].
    /// Removing a free node makes its buffer escape. An alloc node can go only after its free node.
    pub fn remove_node(&mut self, node: NodeId) -> Result<()> {
        let buffer = self.plan.buffer(node);
        self.plan.remove_node(node)?;
        let removed = std::mem::replace(&mut self.nodes[node.index()], Node::Empty);
        self.nested_nodes -= removed.nested_nodes();
        match (removed, buffer) {
            (Node::Alloc(_), Some(buffer)) => self.retract(buffer),
            (Node::Free, Some(buffer)) => self.declare(buffer),
            (Node::ForeignFree { address, .. }, _) => _ = self.foreign_frees.remove(&address),
            _ => {}
        }
        Ok(())
    }

    /// A node's parameters.
    pub fn params(&self, node: NodeId) -> Result<NodeParams> {
        Ok(match self.node(node)? {
            Node::Empty => NodeParams::Empty,
            Node::Alloc(Some(alloc)) => Alloc::clone(alloc).into(),
            Node::Alloc(None) => {
                Alloc::new(self.plan.buffer(node).expect("an alloc has a buffer").size).into()
            }
            Node::Free | Node::ForeignFree { .. } => NodeParams::Free(self.address(node)?),
            Node::Work(operation) => operation.params.clone(),
            Node::Child(child) => Graph::clone(child).into(),
        })
    }

    /// A node's parameters in their typed form, such as [`Memset`](super::Memset).
    pub fn params_as<T: TryFrom<NodeParams, Error = Error>>(&self, node: NodeId) -> Result<T> {
        self.params(node)?.try_into()
    }

    /// Gives a node new parameters of the same kind, typed or generic. Those of alloc and free nodes
    /// are fixed: remove the node and add another.
    pub fn set_params(&mut self, node: NodeId, params: impl Into<NodeParams>) -> Result<()> {
        let new = self.replacement(node, params.into())?;
        self.replace(node, new);
        Ok(())
    }

    /// Checks new parameters for a node, and changes nothing.
    pub(super) fn replacement(&self, node: NodeId, params: NodeParams) -> Result<Node> {
        let old = self.node(node)?;
        if old.kind() != params.kind() {
            let reason = format!(
                "{node} is {}, and these are {}'s",
                a_node(old.kind()),
                a_node(params.kind())
            );
            return Err(Error::invalid("parameters", reason));
        }
        match params {
            NodeParams::Empty => Ok(Node::Empty),
            NodeParams::Alloc(_) | NodeParams::Free(_) => {
                let reason = format!(
                    "those of {} nodes are fixed; remove {node} and add another",
                    old.kind()
                );
                Err(Error::invalid("parameters", reason))
            }
            NodeParams::Child(child) => {
                self.check_child(&child, self.total_nodes() - old.nested_nodes())?;
                Ok(Node::Child(child.into()))
            }
            work => Ok(Node::Work(Arc::new(Operation::new(&self.device, Some(&self.plan), work)?))),
        }
    }

    /// Puts a checked node in place of another of its kind, and returns that one.
    pub(super) fn replace(&mut self, node: NodeId, new: Node) -> Node {
        if let Node::Child(child) = &new {
            self.count_child(child);
        }
        let old = std::mem::replace(&mut self.nodes[node.index()], new);
        self.nested_nodes -= old.nested_nodes();
        old
    }
}
