//! A graph as one plan, with each child's nodes in its place.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::builder::Node;
use super::operation::Operation;
use super::{Address, Graph};
use crate::plan::{self, Buffer, NodeId, Plan};
use crate::pool::Reservation;
use crate::{Error, Result};

pub(super) struct Flat<'g> {
    pub(super) graph: &'g Graph,
    /// None while the graph's own plan serves.
    copy: Option<Plan>,
    /// For each node of the plan: the outermost graph's node that it came from, and what it does.
    /// Empty if the plan has the graph's own nodes.
    origins: Vec<(NodeId, &'g Node)>,
    pub(super) reservations: BTreeMap<u64, &'g Reservation>,
    /// Frees of buffers from outside, by address: each one's size and node.
    pub(super) frees: BTreeMap<u64, (u64, NodeId)>,
}

impl<'g> Flat<'g> {
    pub(super) fn of(graph: &'g Graph) -> Result<Self> {
        let (reservations, frees) = (BTreeMap::new(), BTreeMap::new());
        let mut flat = Self { graph, copy: None, origins: Vec::new(), reservations, frees };
        if graph.depth == 0 && graph.foreign_frees.is_empty() {
            let own = graph.spaces.iter().map(|space| &space.reservation);
            flat.reservations = own.map(|it| (it.addresses().start, it)).collect();
        } else {
            flat.copy = Some(Plan::new(graph.plan.page_size(), graph.plan.policy())?);
            flat.origins.reserve(graph.total_nodes());
            flat.inline(graph, &[], None).map_err(|error| flat.blame(error))?;
        }
        Ok(flat)
    }

    pub(super) fn plan(&self) -> &Plan {
        self.copy.as_ref().unwrap_or(&self.graph.plan)
    }

    pub(super) fn plan_mut(&mut self) -> &mut Plan {
        self.copy.get_or_insert_with(|| self.graph.plan.fork())
    }

    /// The outermost graph's node that a node of the plan came from. Any other node stands for itself.
    pub(super) fn origin(&self, node: NodeId) -> NodeId {
        match self.origins.get(node.index()) {
            Some(&(origin, _)) if self.plan().contains(node) => origin,
            _ => node,
        }
    }

    /// The plan's copy of an alloc node of the outermost graph.
    pub(super) fn copy_of(&self, alloc: NodeId) -> Result<NodeId> {
        if !matches!(self.graph.node(alloc)?, Node::Alloc(_)) {
            return Err(plan::Error::NotAnAlloc { node: alloc }.into());
        }
        let mut nodes = self.plan().buffers().map(|buffer| buffer.node);
        Ok(nodes.find(|&node| self.origin(node) == alloc).expect("every node has a copy"))
    }

    pub(super) fn node(&self, node: NodeId) -> &'g Node {
        self.origins.get(node.index()).map_or_else(|| &self.graph.nodes[node.index()], |it| it.1)
    }

    pub(super) fn operation(&self, node: NodeId) -> Option<&'g Arc<Operation>> {
        if let Node::Work(operation) = self.node(node) { Some(operation) } else { None }
    }

    /// The error in terms of the outermost graph's nodes, which are all that its user knows.
    pub(super) fn blame(&self, error: Error) -> Error {
        match error {
            Error::Plan(error) => Error::Plan(error.map_nodes(|node| self.origin(node))),
            other => other,
        }
    }

    /// Adds the graph's nodes after `entry`, and returns the copies of those that nothing follows.
    /// It recurses only on children, whose depth is limited.
    fn inline(
        &mut self,
        graph: &'g Graph,
        entry: &[NodeId],
        outer: Option<NodeId>,
    ) -> Result<Vec<NodeId>> {
        for space in &graph.spaces {
            let addresses = space.reservation.addresses();
            if self.reservations.insert(addresses.start, &space.reservation).is_none() {
                self.plan_mut()
                    .note_reservation(addresses.start, addresses.end - addresses.start)?;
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
                Node::Empty => self.plan_mut().add_empty(deps)?,
                Node::Work(_) => self.plan_mut().add_work(deps)?,
                Node::Alloc(alloc) => {
                    let (Buffer { address, size, .. }, plan) = (buffer(), self.plan_mut());
                    let copy = plan.add_alloc_at(deps, address, size)?.node;
                    alloc.iter().try_for_each(|alloc| alloc.describe(plan, copy))?;
                    copy
                }
                Node::Free => match copies[buffer().node.index()] {
                    Some(alloc) => self.plan_mut().add_free(deps, alloc)?,
                    // An edge was removed, and the alloc now comes later in this order.
                    None => {
                        let buffer = Buffer { node: outer.unwrap_or(buffer().node), ..buffer() };
                        return Err(plan::Error::FreeBeforeAlloc { buffer }.into());
                    }
                },
                Node::ForeignFree { address, size } => {
                    self.add_foreign_free(deps, *address, *size)?
                }
                Node::Child(child) => self.add_child(deps, child, (origin, node))?,
            };
            self.origins.push((origin, node));
            copies[id.index()] = Some(copy);
        }
        let ends = copies.into_iter().zip(followed).filter(|(_, followed)| !followed);
        Ok(ends.filter_map(|(copy, _)| copy).collect())
    }

    /// Puts one node on each side, or many dependencies times many roots would each need an edge.
    fn add_child(
        &mut self,
        deps: &[NodeId],
        child: &'g Graph,
        origin: (NodeId, &'g Node),
    ) -> Result<NodeId> {
        let start = [self.plan_mut().add_empty(deps)?];
        self.origins.push(origin);
        let ends = self.inline(child, &start, Some(origin.0))?;
        Ok(self.plan_mut().add_empty(if ends.is_empty() { &start } else { &ends })?)
    }

    /// What was another graph's buffer may be ours, now that parents and children are one plan.
    fn add_foreign_free(&mut self, deps: &[NodeId], address: Address, size: u64) -> Result<NodeId> {
        let plan = self.plan_mut();
        if let Some(buffer) = plan.buffer_at(address.0) {
            return Ok(plan.add_free(deps, buffer.node)?);
        }
        let node = plan.add_empty(deps)?;
        match self.frees.insert(address.0, (size, node)) {
            None => Ok(node),
            Some(_) => {
                Err(Error::invalid("free", format!("double free: two nodes free {address}")))
            }
        }
    }
}
