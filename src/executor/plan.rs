//! The plan that a runtime keeps beside each of its graphs.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::GraphPool;
use crate::memory::{Alloc, FreeTarget, GraphMemory, GraphNode, NodeWork};
use crate::plan::{self, Buffer, Layout, MAX_BUFFER_BYTES, NodeId, Peak, Plan, Sharing};
use crate::pool::Reservation;
use crate::{Error, Result};

/// What a node of the runtime's is known to touch. Most touch nothing, and have none.
pub(super) type Work = Option<Arc<Uses>>;

pub(super) struct Uses {
    ranges: Vec<Range<u64>>,
    needs_whole: bool,
    /// They keep those addresses from going to a later graph.
    _reservations: Vec<Reservation>,
}

impl NodeWork for Work {
    fn touched(&self) -> &[Range<u64>] {
        self.as_ref().map_or(&[], |uses| &uses.ranges)
    }

    fn needs_whole(&self) -> bool {
        self.as_ref().is_some_and(|uses| uses.needs_whole)
    }
}

/// A graph's nodes and edges, with addresses from a pool. A call that fails changes nothing.
///
/// It must have every node of the runtime's graph, and no edge that the executor does not keep. A
/// clone has the same buffers at the same addresses, and accepts the same [`NodeId`]s.
#[derive(Clone)]
pub struct PoolPlan {
    pub(super) pool: GraphPool,
    pub(super) memory: GraphMemory<Work>,
}

impl PoolPlan {
    /// An empty plan.
    pub fn new(pool: &GraphPool) -> Self {
        Self { pool: pool.clone(), memory: GraphMemory::new(&pool.0) }
    }

    /// Its nodes, edges and buffers, without those inside its children.
    pub fn plan(&self) -> &Plan {
        self.memory.plan()
    }

    /// The bytes of the buffer that an alloc or a free node handles, whichever plan's that is.
    pub fn bytes_of(&self, node: NodeId) -> Result<Range<u64>> {
        match self.memory.bounds_of(node)? {
            Some(bounds) => Ok(bounds.bytes()),
            None => Err(Error::invalid("node", format!("{node} is neither an alloc nor a free"))),
        }
    }

    /// Adds a node that runs something, or only orders others.
    pub fn add_work(&mut self, deps: &[NodeId]) -> Result<NodeId> {
        self.memory.add_work(deps, None)
    }

    /// Adds an alloc node. Its buffer has its final address, and escapes until it is given a free.
    pub fn add_alloc(&mut self, deps: &[NodeId], alloc: impl Into<Alloc>) -> Result<Buffer> {
        let alloc = alloc.into();
        if alloc.size > MAX_BUFFER_BYTES {
            return Err(Error::OutOfMemory { needed: alloc.size, available: MAX_BUFFER_BYTES });
        }
        self.memory.add_alloc(deps, alloc)
    }

    /// Adds the node that frees the buffer at `address`: this plan's newest there, or one that
    /// escapes another plan, such as a child or a parent. The edge from the alloc may come later.
    pub fn add_free(&mut self, deps: &[NodeId], address: u64) -> Result<NodeId> {
        let target = self.memory.free_target(address)?;
        self.memory.add_free_in_any_order(deps, target)
    }

    /// Adds the node that frees the buffer of the node `alloc`, which must precede it. It is here for
    /// the C ABI's plans, and is no part of the stable API.
    #[doc(hidden)]
    pub fn add_free_of(&mut self, deps: &[NodeId], alloc: NodeId) -> Result<NodeId> {
        let (GraphNode::Alloc(_), Some(buffer)) =
            (self.memory.node(alloc)?, self.plan().buffer(alloc))
        else {
            return Err(plan::Error::NotAnAlloc { node: alloc }.into());
        };
        self.memory.add_free(deps, FreeTarget::Own(buffer))
    }

    /// Adds a node that runs `child` as it is now. Its buffers share memory with this plan's.
    pub fn add_child(&mut self, deps: &[NodeId], child: Self) -> Result<NodeId> {
        self.memory.add_child(deps, child.memory)
    }

    /// Puts `child` in place of the one that `node` runs.
    pub fn set_child(&mut self, node: NodeId, child: Self) -> Result<()> {
        if !matches!(self.memory.node(node)?, GraphNode::Child(_)) {
            return Err(Error::invalid("node", format!("{node} has no child")));
        }
        self.memory.check_new_child(node, &child.memory)?;
        self.memory.replace(node, GraphNode::Child(Arc::new(child.memory)));
        Ok(())
    }

    /// Says which bytes a work node touches, such as a memset or a copy. Those outside the pool are ignored.
    ///
    /// A backing is then refused unless the node lies between each buffer's alloc and its free, and
    /// a launch unless other plans' buffers are live.
    pub fn set_uses(&mut self, node: NodeId, ranges: &[Range<u64>]) -> Result<()> {
        if !matches!(self.memory.node(node)?, GraphNode::Work(_)) {
            return Err(Error::invalid("node", format!("{node} is not a work node")));
        }
        let (mut ours, mut reservations) = (Vec::new(), Vec::new());
        for range in ranges.iter().filter(|range| !range.is_empty()) {
            if let Some(reservation) = self.pool.pool().reservation_at(range.start) {
                ours.push(range.clone());
                reservations.push(reservation);
            }
        }
        let needs_whole = self.pool.0.facts().needs_whole_escapes;
        let uses = Uses { ranges: ours, needs_whole, _reservations: reservations };
        self.memory.set_work(node, Some(Arc::new(uses)));
        Ok(())
    }

    /// Makes `to` run after `from`. A cycle is refused.
    pub fn add_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        self.memory.add_edge(from, to)
    }

    /// Removes an edge. If two buffers share an address because of it, a backing is refused until
    /// some other path restores the order.
    pub fn remove_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        self.memory.remove_edge(from, to)
    }

    /// Removes a node and its edges. Without its free a buffer escapes again. An alloc node can go
    /// only after its free node.
    pub fn remove_node(&mut self, node: NodeId) -> Result<()> {
        self.memory.remove_node(node)
    }

    /// The memory that it would take, with its children's. It makes the checks of a backing.
    pub fn layout(&self) -> Result<Layout> {
        self.memory.flatten()?.lay_out()
    }

    /// The heaviest set of buffers that can be live together. One inside a child has the child's node.
    pub fn peak(&self) -> Result<Peak> {
        self.memory.peak()
    }

    /// Whether the buffers of two alloc nodes would share memory, and if not, what would let them.
    pub fn sharing(&self, a: NodeId, b: NodeId) -> Result<Sharing> {
        self.memory.sharing(a, b)
    }
}

impl fmt::Debug for PoolPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.plan().nodes().count();
        f.debug_struct("PoolPlan").field("nodes", &nodes).finish_non_exhaustive()
    }
}
