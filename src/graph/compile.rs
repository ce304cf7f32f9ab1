//! From a graph to what an exec needs: children inlined, uses checked, memory nodes contracted away.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::block::Block;
use super::builder::Node;
use super::operation::Operation;
use super::{Address, Graph};
use crate::plan::{self, Buffer, Layout, NodeId, Plan};
use crate::pool::{BackingOptions, Reservation};
use crate::{Error, Result};

/// The work of a graph, with no memory nodes.
pub(super) struct Program {
    /// For each step, the earlier steps that it follows.
    pub(super) dependencies: Arc<[Vec<usize>]>,
    /// None for a step that only orders others.
    pub(super) operations: Vec<Option<Arc<Operation>>>,
    /// The step of each work node of the outermost graph, by node index.
    pub(super) step_of: Vec<Option<usize>>,
    /// What it does with other graphs' buffers.
    pub(super) uses: Vec<Range<u64>>,
    pub(super) frees: Vec<u64>,
    /// The allocations that must hear of every launch.
    pub(super) tracked: Vec<Arc<Block>>,
}

impl Program {
    /// Whether a driver will take it only while graph memory is mapped.
    pub(super) fn needs_mappings(&self) -> bool {
        self.operations.iter().flatten().any(|operation| !operation.memory.buffers.is_empty())
    }

    pub(super) fn find_tracked(&mut self) {
        let blocks =
            self.operations.iter().flatten().flat_map(|operation| &operation.memory.blocks);
        let mut seen = HashSet::new();
        let tracked =
            blocks.filter(|block| block.tracks_launches() && seen.insert(block.extent.start));
        self.tracked = tracked.cloned().collect();
    }
}

pub(super) struct Compiled {
    pub(super) program: Program,
    pub(super) layout: Layout,
    pub(super) reservations: Vec<Reservation>,
    pub(super) options: BackingOptions,
}

/// A graph being copied into one plan, with each child's nodes in its place.
struct Flat {
    plan: Plan,
    /// For each node of the plan: the outermost graph's node that it came from, and its work.
    origins: Vec<(NodeId, Option<Arc<Operation>>)>,
    reservations: BTreeMap<u64, Reservation>,
    options: BackingOptions,
    /// Frees of buffers from outside, by address: each one's size and node.
    frees: BTreeMap<u64, (u64, NodeId)>,
}

impl Graph {
    /// The memory that the graph would take, with its children's. It makes the checks of
    /// [`Self::instantiate`], and touches no device. Buffers are numbered as in the inlined graph.
    pub fn layout(&self) -> Result<Layout> {
        Ok(self.compile()?.layout)
    }

    pub(super) fn compile(&self) -> Result<Compiled> {
        let mut flat = Flat {
            plan: Plan::new(self.plan.page_size(), self.plan.policy())?,
            origins: Vec::with_capacity(self.total_nodes()),
            reservations: BTreeMap::new(),
            options: BackingOptions::new(),
            frees: BTreeMap::new(),
        };
        let checked = flat
            .inline(self, &[], None)
            .and_then(|_| Ok((flat.check_uses(self)?, flat.plan.layout()?)));
        // The user knows only the outermost graph's nodes.
        let (uses, layout) = checked.map_err(|error| match error {
            Error::Plan(error) => Error::Plan(error.map_nodes(|node| flat.origin(node))),
            other => other,
        })?;

        let steps = flat.plan.contract();
        let mut step_of = vec![None; self.nodes.len()];
        let (mut dependencies, mut operations) = (Vec::new(), Vec::new());
        for (index, step) in steps.into_iter().enumerate() {
            let (origin, operation) = &mut flat.origins[step.node.index()];
            step_of[origin.index()] = Some(index);
            operations.push(operation.take());
            dependencies.push(step.dependencies);
        }
        let (dependencies, frees) = (dependencies.into(), flat.frees.into_keys().collect());
        let mut program =
            Program { dependencies, operations, step_of, uses, frees, tracked: Vec::new() };
        program.find_tracked();
        Ok(Compiled {
            program,
            layout,
            reservations: flat.reservations.into_values().collect(),
            options: flat.options,
        })
    }
}

impl Flat {
    fn origin(&self, node: NodeId) -> NodeId {
        if self.plan.contains(node) { self.origins[node.index()].0 } else { node }
    }

    /// Adds the graph's nodes after `entry`, and returns the copies of those that nothing follows.
    /// It recurses only on children, whose depth is limited.
    fn inline(
        &mut self,
        graph: &Graph,
        entry: &[NodeId],
        outer: Option<NodeId>,
    ) -> Result<Vec<NodeId>> {
        for space in &graph.spaces {
            let addresses = space.reservation.addresses();
            if self.reservations.insert(addresses.start, space.reservation.clone()).is_none() {
                self.plan.note_reservation(addresses.start, addresses.end - addresses.start)?;
            }
        }
        let mut copies: Vec<Option<NodeId>> = vec![None; graph.nodes.len()];
        let mut followed = vec![false; graph.nodes.len()];
        for id in graph.plan.topological_order() {
            let before = graph.plan.dependencies(id)?;
            before.iter().for_each(|earlier| followed[earlier.index()] = true);
            let deps: SmallVec<[NodeId; 4]> =
                before.iter().filter_map(|earlier| copies[earlier.index()]).collect();
            let deps = if deps.is_empty() { entry } else { &deps };
            let (node, origin) = (&graph.nodes[id.index()], outer.unwrap_or(id));
            let buffer = || graph.plan.buffer(id).expect("a memory node has a buffer");
            let copy = match node {
                Node::Empty => self.plan.add_empty(deps)?,
                Node::Work(_) => self.plan.add_work(deps)?,
                Node::Alloc(alloc) => {
                    let Buffer { address, size, .. } = buffer();
                    let copy = self.plan.add_alloc_at(deps, address, size)?.node;
                    if alloc.whole {
                        self.plan.keep_whole(copy)?;
                    }
                    for &peer in &alloc.peers {
                        self.options = std::mem::take(&mut self.options)
                            .peer_access(address..address + size, peer);
                    }
                    copy
                }
                Node::Free => match copies[buffer().node.index()] {
                    Some(alloc) => self.plan.add_free(deps, alloc)?,
                    // An edge was removed, and the alloc now comes later in this order.
                    None => {
                        let buffer = Buffer { node: outer.unwrap_or(buffer().node), ..buffer() };
                        return Err(plan::Error::FreeBeforeAlloc { buffer }.into());
                    }
                },
                Node::ForeignFree { address, size } => {
                    self.add_foreign_free(deps, *address, *size)?
                }
                Node::Child(child) => {
                    // One node on each side, or many dependencies times many roots would each need an edge.
                    let start = self.plan.add_empty(deps)?;
                    self.origins.push((origin, None));
                    let ends = self.inline(child, &[start], Some(origin))?;
                    self.plan.add_empty(if ends.is_empty() {
                        std::slice::from_ref(&start)
                    } else {
                        &ends
                    })?
                }
            };
            self.origins.push((
                origin,
                if let Node::Work(work) = node { Some(work.clone()) } else { None },
            ));
            copies[id.index()] = Some(copy);
        }
        Ok(copies
            .into_iter()
            .zip(followed)
            .filter_map(|(copy, followed)| copy.filter(|_| !followed))
            .collect())
    }

    /// What was another graph's buffer may be ours, now that parents and children are one plan.
    fn add_foreign_free(&mut self, deps: &[NodeId], address: Address, size: u64) -> Result<NodeId> {
        if let Some(buffer) = self.plan.buffer_at(address.0) {
            return Ok(self.plan.add_free(deps, buffer.node)?);
        }
        let node = self.plan.add_empty(deps)?;
        match self.frees.insert(address.0, (size, node)) {
            None => Ok(node),
            Some(_) => {
                Err(Error::invalid("free", format!("double free: two nodes free {address}")))
            }
        }
    }

    /// Checks that every memset and copy runs while its buffers are live, and keeps whole those that
    /// the back end needs whole. Returns the uses of other graphs' buffers.
    fn check_uses(&mut self, graph: &Graph) -> Result<Vec<Range<u64>>> {
        if let Some(buffer) =
            self.frees.keys().find_map(|&address| self.plan.buffer_holding(address, 1))
        {
            return Err(plan::Error::FreeBeforeAlloc { buffer }.into());
        }
        let backend = graph.device.execution();
        let (mut foreign, mut whole) = (Vec::new(), Vec::new());
        for (node, (_, operation)) in self.plan.nodes().zip(&self.origins) {
            let Some(operation) = operation else { continue };
            for range in &operation.memory.buffers {
                match self.plan.check_use(node, range.start, range.end - range.start)? {
                    Some(buffer) => {
                        whole.extend(backend.needs_whole(&operation.command).then_some(buffer.node))
                    }
                    None => {
                        self.check_foreign_use(graph, node, range)?;
                        foreign.push(range.clone());
                    }
                }
            }
        }
        if backend.needs_whole_escapes() {
            let buffers = self.plan.buffers().map(|buffer| buffer.node);
            whole.extend(buffers.filter(|&node| self.plan.free_of(node).is_none()));
        }
        whole.into_iter().try_for_each(|buffer| self.plan.keep_whole(buffer))?;
        foreign.sort_unstable_by_key(|range| (range.start, range.end));
        foreign.dedup();
        Ok(foreign)
    }

    fn check_foreign_use(&self, graph: &Graph, node: NodeId, range: &Range<u64>) -> Result<()> {
        let refuse = |problem: String| {
            Err(Error::invalid("graph", format!("{} {problem}", self.origin(node))))
        };
        let address = Address(range.start);
        let own =
            graph.spaces.iter().any(|space| space.reservation.addresses().contains(&address.0));
        if own && graph.device.extent(address).is_err() {
            return refuse(format!("uses {address}, whose alloc node was removed"));
        }
        match self.frees.range(..=range.start).next_back() {
            Some((&start, &(size, free)))
                if range.start - start < size && !self.plan.precedes(node, free)? =>
            {
                let free = self.origin(free);
                refuse(format!(
                    "may run after {free} frees the buffer at {start:#x}; order it before the free"
                ))
            }
            _ => Ok(()),
        }
    }
}
