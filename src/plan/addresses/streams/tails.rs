//! Which stream a node is on. A graph does not say, but its edges show it.

use crate::plan::NodeId;
use crate::plan::dag::Dag;
use crate::plan::index::{IndexVec, NodeIndex, TypedIndex, typed_index};
use crate::plan::tuning::MOST_STREAMS;

typed_index! {
    /// A series of nodes that each follow the one before, by how many began before it.
    pub(in crate::plan::addresses) StreamIndex
}

#[derive(Debug)]
pub(super) struct Tails {
    /// The last node of each stream.
    last: IndexVec<StreamIndex, NodeIndex>,
    /// The first node that is on no stream yet.
    next: NodeIndex,
}

impl Tails {
    /// One stream, which ends with `node`.
    pub(super) fn new(node: NodeIndex) -> Self {
        Self { last: vec![node].into(), next: node.next() }
    }

    pub(super) fn count(&self) -> usize {
        self.last.len()
    }

    /// Puts the nodes before `end` on streams. `None` if that takes too many.
    pub(super) fn advance(&mut self, dag: &Dag, end: NodeIndex) -> Option<()> {
        while self.next < end {
            let stream = self.stream_after(dag, dag.deps(self.next))?;
            self.push(stream);
        }
        Some(())
    }

    /// Puts the next node on the stream that [`Self::stream_after`] gave.
    pub(super) fn push(&mut self, stream: StreamIndex) {
        if stream == self.last.next_index() {
            self.last.push(self.next);
        } else {
            self.last[stream] = self.next;
        }
        self.next = self.next.next();
    }

    /// The stream of the next node, if it has these dependencies. `None` if it would be one too many.
    pub(super) fn stream_after(&self, dag: &Dag, deps: &[NodeId]) -> Option<StreamIndex> {
        // A capture lists a stream's own last node before those that it waits for.
        let continued = deps.iter().find_map(|dep| self.ending_with(dep.index));
        // Otherwise it takes over a stream that is done before it, as after a join.
        let finished =
            || self.last.indices().find(|&it| dag.surely_reaches_any(self.last[it], deps));
        let new = || (self.last.len() < MOST_STREAMS).then(|| self.last.next_index());
        continued.or_else(finished).or_else(new)
    }

    pub(super) fn ending_with(&self, node: NodeIndex) -> Option<StreamIndex> {
        self.last.indices().find(|&stream| self.last[stream] == node)
    }
}
