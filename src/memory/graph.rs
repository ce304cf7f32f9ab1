//! One graph's nodes as they bear on its memory: adding, reading and removing them.

use std::collections::HashSet;
use std::sync::Arc;

use super::children::Nesting;
use super::placing::Placing;
use super::reserved::Reserved;
use super::{Alloc, Bounds, DeviceMemory, NodeWork, Nodes};
use crate::Result;
use crate::plan::{Buffer, NodeId, Plan};
use crate::pool::Reservation;

/// What a node does. `W` is whatever its owner keeps for a node that runs something.
#[derive(Clone)]
pub(crate) enum GraphNode<W> {
    /// Also a node that was removed.
    Empty,
    Work(W),
    /// None if it has only a size, which the plan knows.
    Alloc(Option<Arc<Alloc>>),
    /// The free of one of the graph's own buffers. The plan knows which.
    Free,
    /// A free that is matched with its alloc only when the graph is flattened, if at all: the
    /// buffer may be a child's, a parent's or a stranger's.
    FreeAt(Arc<NamedBuffer>),
    Child(Arc<GraphMemory<W>>),
}

/// The buffer that such a free names. It is kept apart, so that every node is two words.
pub(crate) struct NamedBuffer {
    pub(super) bounds: Bounds,
    pub(super) reservation: Option<Reservation>,
}

static_assertions::assert_eq_size!(GraphNode<Arc<()>>, [usize; 2]);

/// A graph's plan, with its reservations and what each node does. A call that fails changes nothing.
///
/// A clone has the same buffers at the same addresses, and accepts the same [`NodeId`]s.
pub(crate) struct GraphMemory<W> {
    pub(super) device: Arc<DeviceMemory>,
    pub(super) plan: Plan,
    /// By node index.
    pub(super) nodes: Vec<GraphNode<W>>,
    pub(super) reserved: Reserved,
    pub(super) placing: Placing,
    /// The addresses that its [`GraphNode::FreeAt`]s name.
    pub(super) freed_addresses: HashSet<u64>,
    pub(super) nesting: Nesting,
}

impl<W: Clone> Clone for GraphMemory<W> {
    fn clone(&self) -> Self {
        Self {
            device: self.device.clone(),
            plan: self.plan.fork(),
            nodes: self.nodes.clone(),
            reserved: self.reserved.clone(),
            placing: Placing::default(),
            freed_addresses: self.freed_addresses.clone(),
            nesting: self.nesting,
        }
    }
}

impl<W> GraphMemory<W> {
    pub(crate) fn new(device: &Arc<DeviceMemory>) -> Self {
        Self {
            device: device.clone(),
            plan: device.new_plan(),
            nodes: Vec::new(),
            reserved: Reserved::default(),
            placing: Placing::default(),
            freed_addresses: HashSet::new(),
            nesting: Nesting::default(),
        }
    }

    /// Its nodes, edges and buffers, without those inside its children.
    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(crate) fn reserved(&self) -> &Reserved {
        &self.reserved
    }

    /// Forgets the nodes, and leaves what keeps its addresses and its escaping buffers known.
    pub(crate) fn into_reserved(self) -> Reserved {
        self.reserved
    }

    /// Every edge, as `(from, to)`.
    pub(crate) fn edges(&self) -> impl Iterator<Item = (NodeId, NodeId)> {
        self.plan.nodes().flat_map(|to| self.dependencies(to).map(move |from| (from, to)))
    }

    /// Each node, in the order they were added.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = (NodeId, &GraphNode<W>)> {
        self.plan.nodes().map(|id| (id, &self.nodes[id.index()]))
    }

    /// It fails if `node` is not one of this graph's.
    pub(crate) fn node(&self, node: NodeId) -> Result<&GraphNode<W>> {
        self.plan.dependencies(node)?;
        Ok(&self.nodes[node.index()])
    }

    /// The buffer that an alloc or a free node handles.
    pub(crate) fn bounds_of(&self, node: NodeId) -> Result<Option<Bounds>> {
        if let GraphNode::FreeAt(named) = self.node(node)? {
            return Ok(Some(named.bounds));
        }
        Ok(self.plan.buffer(node).map(Bounds::from))
    }

    pub(crate) fn add_empty(&mut self, deps: &[NodeId]) -> Result<NodeId> {
        self.check_room_for(1)?;
        let id = self.plan.add_empty(deps)?;
        self.nodes.push(GraphNode::Empty);
        Ok(id)
    }

    pub(crate) fn add_work(&mut self, deps: &[NodeId], work: W) -> Result<NodeId>
    where
        W: NodeWork,
    {
        self.check_room_for(1)?;
        let id = self.plan.add_work(deps)?;
        self.expect_whole(&work);
        self.nodes.push(GraphNode::Work(work));
        Ok(id)
    }

    /// Puts `work` in place of what one of its work nodes does.
    pub(crate) fn set_work(&mut self, node: NodeId, work: W)
    where
        W: NodeWork,
    {
        self.expect_whole(&work);
        self.nodes[node.index()] = GraphNode::Work(work);
    }

    /// Adds an alloc node, and reserves addresses for it if it needs more. Its buffer escapes until
    /// it is given a free.
    pub(crate) fn add_alloc(&mut self, deps: &[NodeId], alloc: Alloc) -> Result<Buffer> {
        self.check_room_for(1)?;
        self.device.check_peers(&alloc)?;
        let buffer = self.place(deps, alloc.size, alloc.alignment)?;
        if alloc.has_only_a_size() {
            self.nodes.push(GraphNode::Alloc(None));
        } else {
            alloc.describe(&mut self.plan, buffer.node).expect("it is one of the plan's buffers");
            self.nodes.push(GraphNode::Alloc(Some(Arc::new(alloc))));
        }
        self.declare(buffer);
        Ok(buffer)
    }

    pub(crate) fn add_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        Ok(self.plan.add_edge(from, to)?)
    }

    pub(crate) fn remove_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        Ok(self.plan.remove_edge(from, to)?)
    }

    /// Removes a node and its edges. Without its free a buffer escapes again. An alloc node can go
    /// only after its free node.
    pub(crate) fn remove_node(&mut self, node: NodeId) -> Result<()> {
        let buffer = self.plan.buffer(node);
        self.plan.remove_node(node)?;
        match (self.replace(node, GraphNode::Empty), buffer) {
            (GraphNode::Alloc(_), Some(buffer)) => self.retract(buffer),
            (GraphNode::Free, Some(buffer)) => self.declare(buffer),
            (GraphNode::FreeAt(named), _) => {
                self.freed_addresses.remove(&named.bounds.start);
            }
            _ => {}
        }
        Ok(())
    }

    /// Lets other graphs name one of its buffers.
    pub(super) fn declare(&mut self, buffer: Buffer) {
        self.reserved.add_escape(buffer);
        if self.device.has_lenient_frees() {
            self.device.escapes().hold(buffer, self.reservation_of(buffer).clone());
        }
    }

    /// Stops other graphs from naming a buffer, unless it still escapes a clone.
    pub(super) fn retract(&mut self, buffer: Buffer) {
        self.reserved.remove_escape(buffer);
        self.device.note_free(buffer.address);
    }

    /// The reservation of one of its own buffers.
    pub(crate) fn reservation_of(&self, buffer: Buffer) -> &Reservation {
        self.reserved.around(buffer.address).expect("the plan asked for it")
    }
}
