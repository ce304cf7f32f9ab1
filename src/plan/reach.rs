//! Which node precedes which, in constant or logarithmic time.
//!
//! The nodes are covered by chains. Each node has a place on one, and a clock that says how much of
//! every other chain precedes it.

use super::clocks::{Clock, Clocks};
use super::{NodeId, grow};

/// What clocks may cost, in cells. A graph so tangled that it needs more is searched instead.
const BASE_BUDGET: usize = 1 << 22;
const BUDGET_PER_NODE: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
struct Label {
    chain: u32,
    /// Counts from 1. It is 0 for a node that has no label.
    place: u32,
    /// Its entry for the node's own chain may lag, so the nodes of a chain can share one clock.
    clock: Clock,
}

#[derive(Clone, Debug)]
pub(super) struct Reach {
    labels: Vec<Label>,
    /// The place of each chain's last node.
    lengths: Vec<u32>,
    clocks: Clocks,
}

impl Reach {
    pub(super) fn new(nodes: usize) -> Self {
        Self { labels: vec![Label::default(); nodes], lengths: Vec::new(), clocks: Clocks::new() }
    }

    /// Labels the next node.
    pub(super) fn push(&mut self, deps: &[NodeId]) {
        // Most nodes only lengthen the chain of their one dependency.
        if let [dep] = deps
            && let end = self.labels[dep.index()]
            && end.place != 0
            && end.place == self.lengths[end.chain as usize]
        {
            self.lengths[end.chain as usize] += 1;
            return grow::push(&mut self.labels, Label { place: end.place + 1, ..end });
        }
        grow::push(&mut self.labels, Label::default());
        self.label(self.labels.len() as u32 - 1, deps);
    }

    /// Labels a node that no labelled node depends on, whether it is new or its dependencies changed.
    pub(super) fn label(&mut self, node: u32, deps: &[NodeId]) {
        let old = std::mem::take(&mut self.labels[node as usize]);
        if old.place != 0 {
            // Nothing follows the node, so it ends its chain.
            self.lengths[old.chain as usize] -= 1;
        }
        let labels = || deps.iter().map(|dep| self.labels[dep.index()]);
        let budget = BASE_BUDGET + BUDGET_PER_NODE * self.labels.len();
        if self.clocks.cost() > budget || labels().any(|dep| dep.place == 0) {
            return;
        }
        // Continuing the longest chain keeps a graph's trunk on one.
        let open = labels().filter(|dep| dep.place == self.lengths[dep.chain as usize]);
        let mut label = open.max_by_key(|dep| dep.place).unwrap_or_else(|| {
            self.lengths.push(0);
            Label { chain: self.lengths.len() as u32 - 1, ..Label::default() }
        });
        for dep in labels().filter(|dep| dep.chain != label.chain) {
            if self.clocks.get(label.clock, dep.chain) < dep.place {
                label.clock = self.clocks.merge(label.clock, dep.clock);
                label.clock = self.clocks.raise(label.clock, dep.chain, dep.place);
            }
        }
        self.clocks.seal();
        label.place += 1;
        self.lengths[label.chain as usize] = label.place;
        self.labels[node as usize] = label;
    }

    /// Whether `a` is `b` or an ancestor of it; `None` if `b` has no label.
    pub(super) fn reaches(&self, a: u32, b: u32) -> Option<bool> {
        let (a, b) = (self.labels[a as usize], self.labels[b as usize]);
        if b.place == 0 {
            return None;
        }
        let seen = if a.chain == b.chain { b.place } else { self.clocks.get(b.clock, a.chain) };
        // Every ancestor of a labelled node is labelled.
        Some((1..=seen).contains(&a.place))
    }

    /// Whether every node is known to lie on one chain.
    pub(super) fn is_one_chain(&self) -> bool {
        self.lengths.first().is_some_and(|&length| length as usize == self.labels.len())
    }

    /// Nodes with the same number are usually ordered. Only a hint.
    pub(super) fn chain(&self, node: u32) -> u32 {
        self.labels[node as usize].chain
    }
}
