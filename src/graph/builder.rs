//! Graphs, and adding nodes to them.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::escaping::Escaping;
use super::operation::Operation;
use super::params::forbid_in_host_fn;
use super::space::Space;
use super::{Address, Alloc, Device, HostFn, KernelCall, Memcpy, Memset, NodeParams};
use crate::plan::{self, Buffer, MAX_NODES, NodeId, Plan};
use crate::pool::Reservation;
use crate::{Error, Result};

/// The most levels of child graphs inside one another.
pub const MAX_CHILD_DEPTH: usize = 64;

#[derive(Clone)]
pub(super) enum Node {
    /// Also a node that was removed.
    Empty,
    /// None if it has only a size, which the plan knows.
    Alloc(Option<Arc<Alloc>>),
    /// The plan knows which buffer.
    Free,
    /// The free of a buffer that another graph, or a child, allocates.
    ForeignFree {
        address: Address,
        size: u64,
    },
    Work(Arc<Operation>),
    Child(Arc<Graph>),
}

/// Nodes and the order between them. Building one runs nothing and takes no physical memory.
///
/// A clone has the same buffers at the same addresses, and accepts the same [`NodeId`]s.
pub struct Graph {
    pub(super) device: Device,
    pub(super) plan: Plan,
    /// By node index.
    pub(super) nodes: Vec<Node>,
    pub(super) spaces: Vec<Arc<Space>>,
    escaping: Escaping,
    /// The other graphs' buffers that it frees, each with the reservation that it lies in.
    pub(super) foreign_frees: HashMap<Address, Option<Reservation>>,
    /// The most levels of children that it has had, and the nodes inside its children.
    pub(super) depth: usize,
    pub(super) nested_nodes: usize,
}

impl Clone for Graph {
    fn clone(&self) -> Self {
        Self {
            device: self.device.clone(),
            plan: self.plan.fork(),
            nodes: self.nodes.clone(),
            spaces: self.spaces.clone(),
            escaping: self.escaping.clone(),
            foreign_frees: self.foreign_frees.clone(),
            ..*self
        }
    }
}

impl Graph {
    /// An empty graph.
    pub fn new(device: &Device) -> Self {
        let plan = Plan::new(device.pool().page_size(), device.policy());
        Self {
            device: device.clone(),
            plan: plan.expect("a back end's page size suits a plan"),
            nodes: Vec::new(),
            spaces: Vec::new(),
            escaping: Escaping::default(),
            foreign_frees: HashMap::new(),
            depth: 0,
            nested_nodes: 0,
        }
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Adds a node of any kind, to run after `deps`.
    pub fn add_node(&mut self, deps: &[NodeId], params: impl Into<NodeParams>) -> Result<NodeId> {
        check_nodes(self.total_nodes() + 1)?;
        let (id, node) = match params.into() {
            NodeParams::Empty => (self.plan.add_empty(deps)?, Node::Empty),
            NodeParams::Alloc(alloc) => return Ok(self.add_alloc(deps, alloc)?.0),
            NodeParams::Free(address) => return self.add_free(deps, address),
            NodeParams::Child(child) => {
                self.check_child(&child, self.total_nodes() + 1)?;
                let id = self.plan.add_work(deps)?;
                self.count_child(&child);
                (id, Node::Child(child.into()))
            }
            work => {
                let operation = Operation::new(&self.device, Some(&self.plan), work)?;
                let id = self.plan.add_work(deps)?;
                self.note_whole(&operation);
                (id, Node::Work(Arc::new(operation)))
            }
        };
        self.nodes.push(node);
        Ok(id)
    }

    /// Adds an alloc node, and returns it with its buffer's address, which never changes.
    ///
    /// With no free node in this graph, the buffer *escapes*: it is live from each launch until it is freed.
    pub fn add_alloc(
        &mut self,
        deps: &[NodeId],
        alloc: impl Into<Alloc>,
    ) -> Result<(NodeId, Address)> {
        check_nodes(self.total_nodes() + 1)?;
        let alloc = alloc.into();
        let buffer = self.plan_alloc(deps, &alloc)?;
        let is_plain = alloc == Alloc::new(alloc.size);
        self.nodes.push(Node::Alloc((!is_plain).then(|| Arc::new(alloc))));
        Ok((buffer.node, Address(buffer.address)))
    }

    /// Adds a free node: for a buffer of this graph, whose alloc must be among the ancestors in
    /// `deps`, or for a buffer that escapes another graph.
    pub fn add_free(&mut self, deps: &[NodeId], address: Address) -> Result<NodeId> {
        check_nodes(self.total_nodes() + 1)?;
        let (id, node) = self.plan_free(deps, address)?;
        self.nodes.push(node);
        Ok(id)
    }

    /// Adds a node that only orders others.
    pub fn add_empty(&mut self, deps: &[NodeId]) -> Result<NodeId> {
        self.add_node(deps, NodeParams::Empty)
    }

    /// Adds a kernel node.
    pub fn add_kernel(&mut self, deps: &[NodeId], call: KernelCall) -> Result<NodeId> {
        self.add_node(deps, call)
    }

    /// Adds a memset node.
    pub fn add_memset(&mut self, deps: &[NodeId], memset: Memset) -> Result<NodeId> {
        self.add_node(deps, memset)
    }

    /// Adds a copy node.
    pub fn add_memcpy(&mut self, deps: &[NodeId], memcpy: Memcpy) -> Result<NodeId> {
        self.add_node(deps, memcpy)
    }

    /// Adds a node that runs a function on the host.
    pub fn add_host_fn(&mut self, deps: &[NodeId], function: HostFn) -> Result<NodeId> {
        self.add_node(deps, function)
    }

    /// Adds a node that runs `child` as it is now. Its buffers share memory with this graph's.
    pub fn add_child(&mut self, deps: &[NodeId], child: &Graph) -> Result<NodeId> {
        self.add_node(deps, child.clone())
    }

    /// The address of the buffer that an alloc or free node handles.
    pub fn address(&self, node: NodeId) -> Result<Address> {
        match (self.node(node)?, self.plan.buffer(node)) {
            (Node::ForeignFree { address, .. }, _) => Ok(*address),
            (_, Some(buffer)) => Ok(Address(buffer.address)),
            _ => Err(plan::Error::NotAnAlloc { node }.into()),
        }
    }

    pub(super) fn node(&self, node: NodeId) -> Result<&Node> {
        self.plan.dependencies(node)?;
        Ok(&self.nodes[node.index()])
    }

    /// Instantiation decides which buffers are whole. Knowing it now gives later ones better addresses.
    fn note_whole(&mut self, operation: &Operation) {
        if !self.device.execution().needs_whole(&operation.command) {
            return;
        }
        for range in &operation.memory.buffers {
            if let Some(buffer) = self.plan.buffer_holding(range.start, range.end - range.start) {
                self.plan.keep_whole(buffer.node).expect("it is one of the plan's buffers");
            }
        }
    }

    fn plan_alloc(&mut self, deps: &[NodeId], alloc: &Alloc) -> Result<Buffer> {
        forbid_in_host_fn("add_alloc")?;
        let Self { device, spaces, escaping, .. } = self;
        alloc.peers.iter().try_for_each(|&peer| device.check_peer(peer))?;
        let buffer = self.plan.add_alloc(deps, alloc.size, |bytes| {
            let reservation = device.pool().reserve(bytes)?;
            let base = reservation.addresses().start;
            let space = Space::new(reservation, &device.0.registry);
            escaping.add_space(spaces, space);
            Ok::<_, Error>(base)
        })?;
        self.declare(buffer);
        alloc.describe(&mut self.plan, buffer.node)?;
        Ok(buffer)
    }

    fn plan_free(&mut self, deps: &[NodeId], address: Address) -> Result<(NodeId, Node)> {
        if let Some(buffer) = self.plan.buffer_at(address.0) {
            let id = self.plan.add_free(deps, buffer.node)?;
            self.retract(buffer);
            return Ok((id, Node::Free));
        }
        if self.device.0.registry.block(address).is_some() {
            return Err(Error::NotGraphMemory { address: address.0 });
        }
        let inside_own = self.plan.buffer_holding(address.0, 1).is_some();
        let extent = if inside_own { None } else { Some(self.device.extent(address)?) };
        let extent = extent.filter(|extent| extent.start == address);
        let size = extent.ok_or(Error::UnknownAddress { address: address.0 })?.size;
        if self.foreign_frees.contains_key(&address) {
            return Err(Error::invalid(
                "free",
                format!("double free: this graph frees {address} already"),
            ));
        }
        let id = self.plan.add_empty(deps)?;
        self.foreign_frees.insert(address, self.device.pool().reservation_at(address.0));
        Ok((id, Node::ForeignFree { address, size }))
    }

    /// Lets other graphs name one of its buffers.
    pub(super) fn declare(&mut self, buffer: Buffer) {
        self.escaping.note(&self.spaces, buffer, true);
    }

    /// Stops other graphs from naming a buffer, unless it still escapes a clone or an exec.
    pub(super) fn retract(&mut self, buffer: Buffer) {
        self.escaping.note(&self.spaces, buffer, false);
    }

    /// The nodes that it has with every child put in its place.
    pub(super) fn total_nodes(&self) -> usize {
        self.nodes.len() + self.nested_nodes
    }

    /// What it adds to a parent beside its own node: inlining puts a node on each side of it.
    pub(super) fn nodes_as_child(&self) -> usize {
        self.total_nodes() + 1
    }

    /// Checks a child, given how many nodes there are without those inside it.
    pub(super) fn check_child(&self, child: &Graph, others: usize) -> Result<()> {
        self.device.check_owns(&child.device, "child graph")?;
        if child.depth >= MAX_CHILD_DEPTH {
            return Err(Error::Limit {
                what: "levels of child graphs",
                limit: MAX_CHILD_DEPTH as u64,
            });
        }
        check_nodes(others + child.nodes_as_child())
    }

    pub(super) fn count_child(&mut self, child: &Graph) {
        self.depth = self.depth.max(child.depth + 1);
        self.nested_nodes += child.nodes_as_child();
    }
}

fn check_nodes(total: usize) -> Result<()> {
    let what = "nodes, counting those in child graphs";
    if total <= MAX_NODES { Ok(()) } else { Err(Error::Limit { what, limit: MAX_NODES as u64 }) }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("nodes", &self.nodes().count()).finish_non_exhaustive()
    }
}
