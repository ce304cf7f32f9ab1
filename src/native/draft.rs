//! A running copy of a graph that is being built, which is all that addresses are chosen by.
//!
//! It learns of other nodes only as they become ancestors of a marker, and never of an edit. So it
//! proves nothing: instantiation reads the real graph, and checks the addresses against that.

use std::collections::{HashMap, HashSet};

use smallvec::SmallVec;

use super::driver::Calls;
use super::ledger::OriginId;
use super::signature::{Reading, Signature};
use super::{RawGraph, RawNode};
use crate::Result;
use crate::plan::{NodeId, Plan};

/// A marker that shows a graph to be the draft's own: a new graph can have a destroyed one's handle.
#[derive(Clone, Copy)]
struct Witness {
    node: RawNode,
    token: u32,
}

pub(super) struct Draft {
    pub(super) origin: OriginId,
    pub(super) plan: Plan,
    /// The last capture that was seen to build this graph.
    pub(super) capture: Option<u64>,
    /// The addresses that it was given free nodes for, and does not know the allocs of.
    pub(super) frees: HashSet<u64>,
    /// Whether the graph has markers of another origin, as a clone or a parent does, once that was asked.
    pub(super) includes: HashMap<OriginId, bool>,
    /// There was no room for one of its placeholders in a single mapping.
    pub(super) is_tiled: bool,
    /// Its placeholders were opened for a capture into some other graph.
    pub(super) is_reopened: bool,
    nodes: HashMap<RawNode, NodeId>,
    witness: Option<Witness>,
    /// How many nodes the graph had before the first marker.
    earlier_nodes: usize,
    /// Whether a buffer that a memset or a copy touches must lie in a single mapping.
    needs_whole: bool,
}

impl Draft {
    pub(super) fn new(
        origin: OriginId,
        plan: Plan,
        earlier_nodes: usize,
        needs_whole: bool,
    ) -> Self {
        Self {
            origin,
            plan,
            capture: None,
            frees: HashSet::new(),
            includes: HashMap::new(),
            is_tiled: false,
            is_reopened: false,
            nodes: HashMap::new(),
            witness: None,
            earlier_nodes,
            needs_whole,
        }
    }

    pub(super) fn note_marker(&mut self, node: RawNode, token: u32, id: NodeId) {
        self.nodes.insert(node, id);
        self.witness.get_or_insert(Witness { node, token });
    }

    /// Whether `graph`, which has this draft's handle, is still the graph that it was made for.
    pub(super) fn is_of(
        &self,
        calls: &Calls,
        graph: RawGraph,
        signature: Signature,
        validates_handles: bool,
    ) -> Result<bool> {
        let Some(Witness { node, token }) = self.witness else { return Ok(false) };
        // CUDA lists nodes oldest first, so the short list nearly always answers.
        let may_ask = validates_handles
            || calls.first_nodes(graph, self.earlier_nodes + 1)?.contains(&node)
            || calls.nodes(graph)?.contains(&node);
        Ok(may_ask
            && calls.kind(node).is_ok_and(|kind| signature.read(&kind) == Reading::Marker(token)))
    }

    /// The plan's names for these nodes, each once. It first learns their unknown ancestors.
    pub(super) fn learn(
        &mut self,
        calls: &Calls,
        nodes: &[RawNode],
    ) -> Result<SmallVec<[NodeId; 4]>> {
        let mut stack: Vec<(RawNode, Option<Vec<RawNode>>)> =
            nodes.iter().map(|&node| (node, None)).collect();
        // Drivers refuse a cycle only at instantiation, so the walk may meet one.
        let mut entered = HashSet::new();
        while let Some((node, dependencies)) = stack.pop() {
            if self.nodes.contains_key(&node) {
                continue;
            }
            match dependencies {
                Some(dependencies) => {
                    let id = self.plan.add_work(&self.names(&dependencies))?;
                    self.nodes.insert(node, id);
                    self.note_whole(calls, node)?;
                }
                None if entered.insert(node) => {
                    let edges = calls.dependencies(node)?;
                    let dependencies: Vec<_> = edges.iter().map(|edge| edge.from).collect();
                    let unvisited: Vec<_> = dependencies.iter().map(|&it| (it, None)).collect();
                    stack.push((node, Some(dependencies)));
                    stack.extend(unvisited);
                }
                None => {}
            }
        }
        Ok(self.names(nodes))
    }

    /// Instantiation decides which buffers are whole. Knowing it now gives later ones better addresses.
    fn note_whole(&mut self, calls: &Calls, node: RawNode) -> Result<()> {
        let ends = if self.needs_whole { calls.kind(node)?.ends() } else { None };
        for address in ends.into_iter().flatten() {
            if let Some(buffer) = self.plan.buffer_holding(address, 1) {
                self.plan.keep_whole(buffer.node)?;
            }
        }
        Ok(())
    }

    fn names(&self, nodes: &[RawNode]) -> SmallVec<[NodeId; 4]> {
        let mut ids: SmallVec<_> =
            nodes.iter().filter_map(|it| self.nodes.get(it)).copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}
