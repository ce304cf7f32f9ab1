//! Nodes, edges and the order they imply. Nothing here knows about buffers.

mod clocks;
mod edit;
mod paths;
mod ranks;
mod reach;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::index::{IndexVec, NodeIndex};
use super::node::Lineage;
use super::{Error, MAX_NODES, NodeId};
use ranks::Ranks;
use reach::Reach;

#[derive(Debug)]
pub(super) struct Dag {
    lineage: Lineage,
    /// `None` for a removed node.
    deps: IndexVec<NodeIndex, Option<SmallVec<[NodeId; 2]>>>,
    /// How many edges go against creation order.
    backward_edges: usize,
    /// Dropped by an edit that it cannot follow cheaply, and rebuilt when next needed.
    reach: OnceLock<Reach>,
    /// Made by the first edit: a graph that only grows does not pay for it.
    edits: Option<Box<EditTables>>,
}

/// What only edits need.
#[derive(Clone, Debug)]
struct EditTables {
    successors: IndexVec<NodeIndex, SmallVec<[NodeIndex; 4]>>,
    ranks: Ranks,
}

impl Dag {
    pub(super) fn new() -> Self {
        Self {
            lineage: Lineage::new(),
            deps: IndexVec::default(),
            backward_edges: 0,
            reach: Reach::new(0).into(),
            edits: None,
        }
    }

    pub(super) fn fork(&self) -> Self {
        Self {
            lineage: self.lineage.fork(self.next_index()),
            // A small vector's own clone goes one element at a time.
            deps: self
                .deps
                .iter()
                .map(|(_, deps)| deps.as_deref().map(SmallVec::from_slice))
                .collect(),
            backward_edges: self.backward_edges,
            reach: self.reach.clone(),
            edits: self.edits.clone(),
        }
    }

    /// How many nodes were ever made.
    pub(super) fn made(&self) -> usize {
        self.deps.len()
    }

    pub(super) fn next_index(&self) -> NodeIndex {
        self.deps.next_index()
    }

    pub(super) fn id(&self, node: NodeIndex) -> NodeId {
        self.lineage.id(node)
    }

    /// The index of `node`, if it is a live node of this graph.
    #[inline]
    pub(super) fn find(&self, node: NodeId) -> Result<NodeIndex, Error> {
        match self.deps.get(node.index) {
            Some(Some(_)) if self.id(node.index) == node => Ok(node.index),
            _ => Err(Error::UnknownNode { node }),
        }
    }

    pub(super) fn live(&self) -> impl Iterator<Item = NodeIndex> {
        self.deps.indices().filter(|&node| self.deps[node].is_some())
    }

    pub(super) fn deps(&self, node: NodeIndex) -> &[NodeId] {
        self.deps[node].as_deref().unwrap_or_default()
    }

    /// Whether [`Self::push`] may be called with `deps`.
    #[inline]
    pub(super) fn admit(&self, deps: &[NodeId]) -> Result<(), Error> {
        if self.deps.len() >= MAX_NODES {
            return Err(Error::TooManyNodes);
        }
        for &dep in deps {
            self.find(dep)?;
        }
        if deps.len() > 1 {
            let mut sorted = SmallVec::<[NodeId; 8]>::from_slice(deps);
            sorted.sort_unstable();
            if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(Error::DuplicateDependency { node: pair[0] });
            }
        }
        Ok(())
    }

    pub(super) fn push(&mut self, deps: &[NodeId]) -> NodeId {
        let node = self.deps.push(Some(SmallVec::from_slice(deps)));
        debug_assert!(deps.iter().all(|dep| dep.index < node));
        if let Some(reach) = self.reach.get_mut() {
            reach.push(deps);
        }
        if let Some(edits) = &mut self.edits {
            edits.ranks.push();
            edits.successors.push(SmallVec::new());
            for dep in deps {
                edits.successors[dep.index].push(node);
            }
        }
        self.id(node)
    }

    /// Always takes the oldest node that is ready.
    pub(super) fn topological_order(&self) -> Vec<NodeIndex> {
        let Some(edits) = self.edits.as_ref().filter(|_| self.backward_edges > 0) else {
            let mut order = Vec::with_capacity(self.deps.len());
            order.extend(self.live());
            return order;
        };
        let mut unmet: IndexVec<NodeIndex, usize> =
            self.deps.indices().map(|node| self.deps(node).len()).collect();
        let roots = self.live().filter(|&node| unmet[node] == 0);
        let mut ready: BinaryHeap<_> = roots.map(Reverse).collect();
        let mut order = Vec::with_capacity(unmet.len());
        while let Some(Reverse(node)) = ready.pop() {
            order.push(node);
            for &next in &edits.successors[node] {
                unmet[next] -= 1;
                if unmet[next] == 0 {
                    ready.push(Reverse(next));
                }
            }
        }
        debug_assert_eq!(order.len(), self.live().count(), "there is no cycle");
        order
    }
}
