//! Whether one node precedes another: from the clocks where there are some, else by a search.

use rustc_hash::FxHashSet;

use super::Dag;
use super::reach::Reach;
use crate::plan::NodeId;
use crate::plan::index::{ChainIndex, NodeIndex};
use crate::plan::tuning::{GLANCE, SHORT_SEARCH};

impl Dag {
    /// Whether `a` is `b` or an ancestor of it.
    pub(in crate::plan) fn reaches(&self, a: NodeIndex, b: NodeIndex) -> bool {
        self.reaches_within(a, b, usize::MAX)
    }

    /// As [`Self::reaches`], but always quick: it may miss a long path in a graph too tangled for
    /// clocks. That suits whoever only looks for a saving.
    pub(in crate::plan) fn surely_reaches(&self, a: NodeIndex, b: NodeIndex) -> bool {
        self.reaches_within(a, b, GLANCE)
    }

    /// Whether `a` would surely be an ancestor of a node with these dependencies.
    #[inline]
    pub(in crate::plan) fn surely_reaches_any(&self, a: NodeIndex, deps: &[NodeId]) -> bool {
        deps.iter().any(|dep| self.surely_reaches(a, dep.index))
    }

    /// Whether all nodes are known to be ordered.
    pub(in crate::plan) fn is_one_chain(&self) -> bool {
        self.reach.get().is_some_and(Reach::is_one_chain)
    }

    /// Whether all nodes are known to be ordered, with this one last.
    #[inline]
    pub(in crate::plan) fn surely_follows_all(&self, node: NodeIndex) -> bool {
        self.reach.get().is_some_and(|reach| reach.ends_the_only_chain(node))
    }

    /// Nodes of one chain are usually ordered. Only a hint.
    pub(in crate::plan) fn chain(&self, node: NodeIndex) -> ChainIndex {
        self.reach().chain(node)
    }

    /// Rebuilds the clocks if an edit dropped them. Call it before many queries.
    pub(in crate::plan) fn restore_clocks(&self) {
        self.reach();
    }

    fn reach(&self) -> &Reach {
        self.reach.get_or_init(|| {
            let mut reach = Reach::new(self.made());
            for node in self.topological_order() {
                reach.stamp(node, self.deps(node));
            }
            reach
        })
    }

    fn reaches_within(&self, a: NodeIndex, b: NodeIndex, limit: usize) -> bool {
        let quick = match self.reach.get() {
            Some(reach) => reach.reaches(a, b),
            None => self.search(a, b, SHORT_SEARCH),
        };
        quick.unwrap_or_else(|| {
            self.restore_clocks();
            self.search(a, b, limit) == Some(true)
        })
    }

    /// Walks back from `b` through nodes with no stamp; `None` if that takes over `limit` steps.
    fn search(&self, a: NodeIndex, b: NodeIndex, mut limit: usize) -> Option<bool> {
        if limit < self.deps(b).len() {
            return (a == b).then_some(true);
        }
        let (mut stack, mut seen) = (vec![b], FxHashSet::default());
        while let Some(node) = stack.pop() {
            let known = self.reach.get().and_then(|reach| reach.reaches(a, node));
            if node == a || known == Some(true) {
                return Some(true);
            }
            if known.is_none() && self.sorts_before(a, node) && seen.insert(node) {
                limit = limit.checked_sub(self.deps(node).len())?;
                stack.extend(self.deps(node).iter().map(|dep| dep.index));
            }
        }
        Some(false)
    }

    /// Whether `a` comes first in one topological order, as an ancestor of `b` must.
    fn sorts_before(&self, a: NodeIndex, b: NodeIndex) -> bool {
        match &self.edits {
            Some(edits) => edits.ranks.of(a) < edits.ranks.of(b),
            None => a < b,
        }
    }
}
