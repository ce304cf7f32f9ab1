//! Reading a plan's nodes, order and buffers.

use super::build::NodeRole;
use super::index::RecordIndex;
use super::{Buffer, Error, NodeId, Plan};

impl Plan {
    /// Whether `node` is a node of this plan that was not removed.
    pub fn contains(&self, node: NodeId) -> bool {
        self.dag.find(node).is_ok()
    }

    /// Its nodes, in creation order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.dag.live().map(|node| self.dag.id(node))
    }

    /// Those of its nodes that run something.
    pub(crate) fn work_nodes(&self) -> impl Iterator<Item = NodeId> {
        let work = self.dag.live().filter(|&node| self.roles[node] == NodeRole::Work);
        work.map(|node| self.dag.id(node))
    }

    /// The nodes that `node` depends on directly.
    pub fn dependencies(&self, node: NodeId) -> Result<&[NodeId], Error> {
        Ok(self.dag.deps(self.dag.find(node)?))
    }

    /// Its nodes, each after its dependencies: in creation order, if that is such an order.
    pub fn topological_order(&self) -> Vec<NodeId> {
        let order = self.dag.topological_order();
        order.into_iter().map(|node| self.dag.id(node)).collect()
    }

    /// Whether a path of one edge or more leads from `a` to `b`.
    pub fn precedes(&self, a: NodeId, b: NodeId) -> Result<bool, Error> {
        let (a, b) = (self.dag.find(a)?, self.dag.find(b)?);
        Ok(a != b && self.dag.reaches(a, b))
    }

    /// Its buffers, in creation order.
    pub fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.records.iter().map(|record| record.buffer)
    }

    /// The buffer of an alloc or a free node.
    pub fn buffer(&self, node: NodeId) -> Option<Buffer> {
        match self.roles[self.dag.find(node).ok()?] {
            NodeRole::Alloc(record) | NodeRole::Free(record) => Some(self.records[record].buffer),
            NodeRole::Work | NodeRole::Empty => None,
        }
    }

    /// The node that frees this alloc node's buffer.
    #[inline]
    pub fn free_of(&self, alloc: NodeId) -> Option<NodeId> {
        let free = self.records[self.record_of(alloc).ok()?].free()?;
        Some(self.dag.id(free))
    }

    pub(crate) fn is_whole(&self, buffer: NodeId) -> bool {
        self.record_of(buffer).is_ok_and(|record| self.records[record].whole)
    }

    #[inline]
    pub(super) fn record_of(&self, alloc: NodeId) -> Result<RecordIndex, Error> {
        match self.roles[self.dag.find(alloc)?] {
            NodeRole::Alloc(record) => Ok(record),
            _ => Err(Error::NotAnAlloc { node: alloc }),
        }
    }
}
