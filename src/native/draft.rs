//! A running copy of a graph that is being built, which is all that addresses are chosen by.
//!
//! It learns of other nodes only as they become ancestors of a marker, and never of an edit. So it
//! proves nothing: instantiation reads the real graph, and checks the addresses against that.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::driver::Calls;
use super::records::OriginId;
use super::signature::{Reading, Signature};
use super::{RawGraph, RawNode};
use crate::Result;
use crate::memory::{DeviceMemory, GraphMemory, NodeWork};
use crate::plan::NodeId;

type Dependencies = SmallVec<[RawNode; 2]>;

/// A marker that shows a graph to be the draft's own: a new graph can have a destroyed one's handle.
#[derive(Clone, Copy)]
struct Witness {
    node: RawNode,
    token: u32,
}

/// A node that is no marker, with the first byte at each end of a memset or copy. It has those only
/// where the device needs such buffers whole.
pub(super) struct DraftWork(Vec<Range<u64>>);

impl NodeWork for DraftWork {
    fn touched(&self) -> &[Range<u64>] {
        &self.0
    }

    fn needs_whole(&self) -> bool {
        true
    }
}

pub(super) struct Draft {
    pub(super) origin: OriginId,
    pub(super) memory: GraphMemory<DraftWork>,
    /// The last capture that was seen to build this graph.
    pub(super) capture: Option<u64>,
    /// Whether the graph has markers of another origin, as a clone or a parent does, once that was asked.
    pub(super) includes: FxHashMap<OriginId, bool>,
    /// There was no room for one of its placeholders in a single mapping.
    pub(super) is_tiled: bool,
    /// Its placeholders were opened for a capture into some other graph.
    pub(super) is_reopened: bool,
    nodes: FxHashMap<RawNode, NodeId>,
    witness: Option<Witness>,
    /// How many nodes the graph had before the first marker.
    earlier_nodes: usize,
    /// Whether a buffer that a memset or a copy touches must lie in a single mapping.
    needs_whole: bool,
}

impl Draft {
    pub(super) fn new(origin: OriginId, device: &Arc<DeviceMemory>, earlier_nodes: usize) -> Self {
        Self {
            origin,
            memory: GraphMemory::new(device),
            capture: None,
            includes: FxHashMap::default(),
            is_tiled: false,
            is_reopened: false,
            nodes: FxHashMap::default(),
            witness: None,
            earlier_nodes,
            needs_whole: device.facts().needs_whole_escapes,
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
        let mut stack: SmallVec<[(RawNode, Option<Dependencies>); 4]> =
            nodes.iter().map(|&node| (node, None)).collect();
        // Drivers refuse a cycle only at instantiation, so the walk may meet one.
        let mut entered = FxHashSet::default();
        while let Some((node, dependencies)) = stack.pop() {
            if self.nodes.contains_key(&node) {
                continue;
            }
            let Some(dependencies) = dependencies else {
                let dependencies: Dependencies =
                    calls.dependencies(node)?.iter().map(|edge| edge.from).collect();
                let is_known = |it: &RawNode| self.nodes.contains_key(it);
                if dependencies.iter().all(is_known) || entered.insert(node) {
                    stack.push((node, Some(dependencies.clone())));
                    stack.extend(dependencies.into_iter().map(|it| (it, None)));
                }
                continue;
            };
            let id = self.memory.add_work(&self.names(&dependencies), self.work(calls, node)?)?;
            self.nodes.insert(node, id);
        }
        Ok(self.names(nodes))
    }

    fn work(&self, calls: &Calls, node: RawNode) -> Result<DraftWork> {
        let ends = if self.needs_whole { calls.kind(node)?.ends() } else { None };
        Ok(DraftWork(ends.into_iter().flatten().map(|end| end..end.saturating_add(1)).collect()))
    }

    fn names(&self, nodes: &[RawNode]) -> SmallVec<[NodeId; 4]> {
        let mut ids: SmallVec<_> =
            nodes.iter().filter_map(|it| self.nodes.get(it)).copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}
