//! Which node precedes which, in constant or logarithmic time.
//!
//! The nodes are covered by chains. A node's *stamp* is its place on one, and a clock that says how
//! much of every other chain precedes it. Every ancestor of a stamped node is stamped.

use super::clocks::{Clock, Clocks};
use crate::plan::NodeId;
use crate::plan::index::{ChainIndex, IndexVec, NodeIndex};
use crate::plan::tuning::{CLOCK_BUDGET, CLOCK_BUDGET_PER_NODE};

#[derive(Clone, Copy, Debug, Default)]
struct Stamp {
    chain: ChainIndex,
    /// Counts from 1. It is 0 for a node that has no stamp.
    place: u32,
    /// Its entry for the node's own chain may lag, so the nodes of a chain can share one clock.
    clock: Clock,
}

impl Stamp {
    fn is_missing(&self) -> bool {
        self.place == 0
    }
}

#[derive(Clone, Debug)]
pub(super) struct Reach {
    stamps: IndexVec<NodeIndex, Stamp>,
    /// The place of each chain's last node.
    lengths: IndexVec<ChainIndex, u32>,
    clocks: Clocks,
}

impl Reach {
    pub(super) fn new(nodes: usize) -> Self {
        let stamps = IndexVec::filled(Stamp::default(), nodes);
        Self { stamps, lengths: IndexVec::default(), clocks: Clocks::new() }
    }

    /// Stamps the next node.
    pub(super) fn push(&mut self, deps: &[NodeId]) {
        // Most nodes only lengthen the chain of their one dependency.
        if let [dep] = deps
            && let end = self.stamps[dep.index]
            && self.ends_its_chain(&end)
        {
            self.lengths[end.chain] += 1;
            self.stamps.push(Stamp { place: end.place + 1, ..end });
        } else {
            let node = self.stamps.push(Stamp::default());
            self.stamp(node, deps);
        }
    }

    /// Stamps a node that no stamped node depends on, whether it is new or its dependencies changed.
    pub(super) fn stamp(&mut self, node: NodeIndex, deps: &[NodeId]) {
        let old = std::mem::take(&mut self.stamps[node]);
        if !old.is_missing() {
            debug_assert!(self.ends_its_chain(&old), "nothing follows the node");
            self.lengths[old.chain] -= 1;
        }
        let stamps = || deps.iter().map(|dep| self.stamps[dep.index]);
        if self.is_over_budget() || stamps().any(|dep| dep.is_missing()) {
            return;
        }
        // Continuing the longest chain keeps a graph's trunk on one.
        let longest = stamps().filter(|dep| self.ends_its_chain(dep)).max_by_key(|dep| dep.place);
        let mut stamp =
            longest.unwrap_or_else(|| Stamp { chain: self.lengths.push(0), ..Stamp::default() });
        for dep in stamps().filter(|dep| dep.chain != stamp.chain) {
            if self.clocks.get(stamp.clock, dep.chain) < dep.place {
                stamp.clock = self.clocks.merge(stamp.clock, dep.clock);
                stamp.clock = self.clocks.raise(stamp.clock, dep.chain, dep.place);
            }
        }
        self.clocks.seal();
        stamp.place += 1;
        self.lengths[stamp.chain] = stamp.place;
        self.stamps[node] = stamp;
    }

    /// Whether `a` is `b` or an ancestor of it; `None` if `b` has no stamp.
    pub(super) fn reaches(&self, a: NodeIndex, b: NodeIndex) -> Option<bool> {
        let (a, b) = (self.stamps[a], self.stamps[b]);
        if b.is_missing() {
            return None;
        }
        let seen = if a.chain == b.chain { b.place } else { self.clocks.get(b.clock, a.chain) };
        Some((1..=seen).contains(&a.place))
    }

    /// Whether every node is known to lie on one chain.
    pub(super) fn is_one_chain(&self) -> bool {
        self.lengths.values().first().is_some_and(|&length| length as usize == self.stamps.len())
    }

    #[inline]
    pub(super) fn ends_the_only_chain(&self, node: NodeIndex) -> bool {
        self.stamps[node].place as usize == self.stamps.len()
    }

    /// The first chain, for a node that has no stamp.
    pub(super) fn chain(&self, node: NodeIndex) -> ChainIndex {
        self.stamps[node].chain
    }

    fn ends_its_chain(&self, stamp: &Stamp) -> bool {
        !stamp.is_missing() && stamp.place == self.lengths[stamp.chain]
    }

    fn is_over_budget(&self) -> bool {
        self.clocks.cost() > CLOCK_BUDGET + CLOCK_BUDGET_PER_NODE * self.stamps.len()
    }
}
