//! Nodes, edges and the order they imply. Nothing here knows about buffers.

mod edit;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::node::Lineage;
use super::ranks::Ranks;
use super::reach::Reach;
use super::{Error, MAX_NODES, NodeId, grow};

/// After an edit, a query looks this many edges back before it pays to rebuild the index.
const SHORT_SEARCH: usize = 64;

/// How many edges back a query looks from a node with no label, if it may miss a path.
const GLANCE: usize = 2;

type Successors = Vec<SmallVec<[u32; 4]>>;

#[derive(Debug)]
pub(super) struct Dag {
    lineage: Lineage,
    /// `None` for a removed node.
    deps: Vec<Option<SmallVec<[NodeId; 2]>>>,
    /// How many edges go against creation order.
    backward_edges: usize,
    /// Dropped by an edit that it cannot follow cheaply, and rebuilt when next needed.
    reach: OnceLock<Reach>,
    /// Made by the first edit: a graph that only grows does not pay for it.
    edits: Option<Box<Edits>>,
}

#[derive(Clone, Debug)]
struct Edits {
    successors: Successors,
    ranks: Ranks,
}

impl Dag {
    pub(super) fn new() -> Self {
        Self {
            lineage: Lineage::new(),
            deps: Vec::new(),
            backward_edges: 0,
            reach: Reach::new(0).into(),
            edits: None,
        }
    }

    pub(super) fn fork(&self) -> Self {
        Self {
            lineage: self.lineage.fork(self.made()),
            // A small vector's own clone goes one element at a time.
            deps: self.deps.iter().map(|deps| deps.as_deref().map(SmallVec::from_slice)).collect(),
            backward_edges: self.backward_edges,
            reach: self.reach.clone(),
            edits: self.edits.clone(),
        }
    }

    /// How many nodes were ever made.
    pub(super) fn made(&self) -> u32 {
        self.deps.len() as u32
    }

    pub(super) fn id(&self, node: u32) -> NodeId {
        self.lineage.id(node)
    }

    /// The index of `node`, if it is a live node of this graph.
    pub(super) fn find(&self, node: NodeId) -> Result<u32, Error> {
        match self.deps.get(node.index()) {
            Some(Some(_)) if self.id(node.index) == node => Ok(node.index),
            _ => Err(Error::UnknownNode { node }),
        }
    }

    pub(super) fn live(&self) -> impl Iterator<Item = u32> {
        (0..self.made()).filter(|&node| self.deps[node as usize].is_some())
    }

    pub(super) fn deps(&self, node: u32) -> &[NodeId] {
        self.deps[node as usize].as_deref().unwrap_or_default()
    }

    /// Whether [`Self::push`] may be called with `deps`.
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
        let node = self.made();
        grow::push(&mut self.deps, Some(SmallVec::from_slice(deps)));
        if let Some(reach) = self.reach.get_mut() {
            reach.push(deps);
        }
        if let Some(edits) = &mut self.edits {
            edits.ranks.push();
            edits.successors.push(SmallVec::new());
            for dep in deps {
                edits.successors[dep.index()].push(node);
            }
        }
        self.id(node)
    }

    /// Whether `a` is `b` or an ancestor of it.
    pub(super) fn reaches(&self, a: u32, b: u32) -> bool {
        self.reaches_within(a, b, usize::MAX)
    }

    /// As [`Self::reaches`], but always quick: it may miss a long path in a graph too tangled to index.
    /// That suits whoever only looks for a saving.
    pub(super) fn surely_reaches(&self, a: u32, b: u32) -> bool {
        self.reaches_within(a, b, GLANCE)
    }

    fn reaches_within(&self, a: u32, b: u32, limit: usize) -> bool {
        let quick = match self.reach.get() {
            Some(reach) => reach.reaches(a, b),
            None => self.search(a, b, SHORT_SEARCH),
        };
        quick.unwrap_or_else(|| {
            self.reach();
            self.search(a, b, limit) == Some(true)
        })
    }

    /// Whether `a` would surely be an ancestor of a node with these dependencies.
    pub(super) fn surely_reaches_any(&self, a: u32, deps: &[NodeId]) -> bool {
        deps.iter().any(|dep| self.surely_reaches(a, dep.index))
    }

    /// Walks back from `b` through nodes with no label; `None` if that takes over `limit` steps.
    fn search(&self, a: u32, b: u32, mut limit: usize) -> Option<bool> {
        if limit < self.deps(b).len() {
            return (a == b).then_some(true);
        }
        let rank = |node| self.edits.as_ref().map_or(node as u128, |edits| edits.ranks.of(node));
        let (mut stack, mut seen) = (vec![b], HashSet::new());
        while let Some(node) = stack.pop() {
            let known = self.reach.get().and_then(|reach| reach.reaches(a, node));
            if node == a || known == Some(true) {
                return Some(true);
            }
            if known.is_none() && rank(a) < rank(node) && seen.insert(node) {
                limit = limit.checked_sub(self.deps(node).len())?;
                stack.extend(self.deps(node).iter().map(|dep| dep.index));
            }
        }
        Some(false)
    }

    /// Whether all nodes are known to be ordered.
    pub(super) fn is_one_chain(&self) -> bool {
        self.reach.get().is_some_and(Reach::is_one_chain)
    }

    pub(super) fn reach(&self) -> &Reach {
        self.reach.get_or_init(|| {
            let mut reach = Reach::new(self.deps.len());
            for node in self.topological_order() {
                reach.label(node, self.deps(node));
            }
            reach
        })
    }

    /// Always takes the oldest node that is ready.
    pub(super) fn topological_order(&self) -> Vec<u32> {
        let Some(edits) = self.edits.as_ref().filter(|_| self.backward_edges > 0) else {
            let mut order = Vec::with_capacity(self.deps.len());
            order.extend(self.live());
            return order;
        };
        let mut waiting: Vec<usize> = (0..self.made()).map(|node| self.deps(node).len()).collect();
        let roots = self.live().filter(|&node| waiting[node as usize] == 0);
        let mut ready: BinaryHeap<_> = roots.map(Reverse).collect();
        let mut order = Vec::with_capacity(waiting.len());
        while let Some(Reverse(node)) = ready.pop() {
            order.push(node);
            for &next in &edits.successors[node as usize] {
                waiting[next as usize] -= 1;
                if waiting[next as usize] == 0 {
                    ready.push(Reverse(next));
                }
            }
        }
        order
    }
}
