//! Reading a native graph back from the driver.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::allocator::AllocatorState;
use super::driver::{Calls, NodeKind};
use super::records::{Marker, MarkerRecords};
use super::signature::{Reading, Signature};
use super::sketch::{Dependency, Node, Role, Sketch};
use super::{RawGraph, RawNode};
use crate::{Error, Result};

/// Everything that walks a sketch recurses on its children and bodies.
const MAX_DEPTH: usize = 256;

pub(super) struct Reader<'a> {
    signature: Signature,
    calls: &'a Calls,
    records: &'a MarkerRecords,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        allocator: &AllocatorState,
        calls: &'a Calls,
        records: &'a MarkerRecords,
    ) -> Self {
        Self { signature: allocator.signature, calls, records }
    }

    pub(super) fn read(&self, graph: RawGraph) -> Result<Sketch> {
        if graph.0 == 0 {
            return Err(Error::invalid("graph", "it is null"));
        }
        self.read_at(graph, 0)
    }

    /// As [`Self::read`], but it fails if a conditional node could be hiding buffers: they would run
    /// on placeholders, all on the same memory.
    pub(super) fn read_all(&self, graph: RawGraph) -> Result<Sketch> {
        let sketch = self.read(graph)?;
        if sketch.any(&|role| matches!(role, Role::Conditional(None))) {
            let found = sketch.origins();
            let mut others = self.records.origins.iter().filter(|(id, _)| !found.contains(id));
            if others.any(|(_, origin)| origin.has_unseen_markers()) {
                let reason =
                    "a conditional node's bodies may have buffers; declare its bodies first";
                return Err(Error::invalid("graph", reason));
            }
        }
        Ok(sketch)
    }

    /// Whether the graph has markers. Where one is a node of its own, the rest is not read.
    pub(super) fn finds_markers(&self, graph: RawGraph) -> Result<bool> {
        let mut has_inner_graphs = false;
        for node in self.calls.nodes(graph)? {
            let kind = self.calls.kind(node)?;
            if self.marker(&kind)?.is_some() {
                return Ok(true);
            }
            has_inner_graphs |= matches!(kind, NodeKind::Child(_) | NodeKind::Conditional);
        }
        Ok(has_inner_graphs && self.read_all(graph)?.has_markers())
    }

    /// The addresses at which the graph's memsets and copies start, with those of the graphs inside it.
    pub(super) fn transfer_ends(&self, graph: RawGraph) -> Result<Vec<[u64; 2]>> {
        let (mut ends, mut graphs) = (Vec::new(), vec![graph]);
        while let Some(graph) = graphs.pop() {
            for node in self.calls.nodes(graph)? {
                match self.calls.kind(node)? {
                    NodeKind::Child(child) => graphs.push(child),
                    NodeKind::Conditional => {
                        let bodies = self.records.bodies.get(&(graph, node));
                        graphs.extend(bodies.into_iter().flat_map(|(_, all)| all));
                    }
                    kind => ends.extend(kind.ends()),
                }
            }
        }
        Ok(ends)
    }

    /// The markers among these nodes. It fails if one is another allocator's.
    pub(super) fn markers_among(&self, nodes: &[RawNode]) -> Result<Vec<Arc<Marker>>> {
        let mut markers = Vec::new();
        for &node in nodes {
            markers.extend(self.marker(&self.calls.kind(node)?)?);
        }
        Ok(markers)
    }

    pub(super) fn marker(&self, kind: &NodeKind) -> Result<Option<Arc<Marker>>> {
        match self.signature.read(kind) {
            Reading::Marker(token) => {
                let reason =
                    "it has an alloc or free node that was altered, or copied by its parameters";
                let marker = self.records.markers.get(&token).cloned();
                marker.ok_or_else(|| Error::invalid("graph", reason)).map(Some)
            }
            Reading::ForeignMarker => Err(Error::WrongDevice { what: "graph's memory" }),
            Reading::Other => Ok(None),
        }
    }

    fn read_at(&self, graph: RawGraph, depth: usize) -> Result<Sketch> {
        if depth > MAX_DEPTH {
            return Err(Error::Limit { what: "nested graphs", limit: MAX_DEPTH as u64 });
        }
        let handles = self.calls.nodes(graph)?;
        let listed: FxHashMap<RawNode, usize> = handles.iter().copied().zip(0..).collect();
        let mut before = vec![SmallVec::<[Dependency; 2]>::new(); handles.len()];
        let mut after = vec![SmallVec::<[usize; 2]>::new(); handles.len()];
        for (to, &node) in handles.iter().enumerate() {
            for edge in self.calls.dependencies(node)? {
                let Some(&from) = listed.get(&edge.from) else {
                    return Err(Error::invalid("graph", "it changed while it was being read"));
                };
                before[to].push(Dependency { node: from, completes: edge.completes });
                after[from].push(to);
            }
        }

        let mut waiting: Vec<usize> = before.iter().map(SmallVec::len).collect();
        let roots = (0..handles.len()).filter(|&index| waiting[index] == 0);
        let mut ready: BinaryHeap<_> = roots.map(Reverse).collect();
        let mut positions = vec![0; handles.len()];
        let mut nodes = Vec::with_capacity(handles.len());
        while let Some(Reverse(index)) = ready.pop() {
            positions[index] = nodes.len();
            let (handle, mut before) = (handles[index], std::mem::take(&mut before[index]));
            for dependency in &mut before {
                dependency.node = positions[dependency.node];
            }
            nodes.push(Node { handle, role: self.role(graph, handle, depth)?, before });
            for &next in &after[index] {
                waiting[next] -= 1;
                if waiting[next] == 0 {
                    ready.push(Reverse(next));
                }
            }
        }
        if nodes.len() < handles.len() {
            return Err(Error::invalid("graph", "its edges form a cycle"));
        }
        Ok(Sketch { graph, nodes })
    }

    fn role(&self, graph: RawGraph, node: RawNode, depth: usize) -> Result<Role> {
        let kind = self.calls.kind(node)?;
        if let Some(marker) = self.marker(&kind)? {
            return Ok(Role::Marker(marker));
        }
        let read = |&inner: &RawGraph| self.read_at(inner, depth + 1);
        Ok(match kind {
            NodeKind::Child(child) => Role::Child(read(&child)?),
            NodeKind::Conditional => {
                let bodies = self.records.bodies.get(&(graph, node));
                Role::Conditional(
                    bodies.map(|(_, all)| all.iter().map(read).collect()).transpose()?,
                )
            }
            NodeKind::VendorAlloc { size } => Role::VendorAlloc { size },
            NodeKind::Fill { address, .. } => Role::Memset(address),
            NodeKind::Copy(ends) => Role::Copy(ends),
            NodeKind::HostCall { .. } | NodeKind::Other => Role::Work,
        })
    }
}
