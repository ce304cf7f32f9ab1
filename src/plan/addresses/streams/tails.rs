//! Which stream a node is on. A graph does not say, but its edges show it.
//!
//! In a deep pipeline each real stream is idle most of the time, and what stays together is the item
//! that they pass on. Such an item counts as the stream here.

use rustc_hash::FxHashMap;

use crate::plan::NodeId;
use crate::plan::dag::Dag;
use crate::plan::index::{IndexVec, NodeIndex, TypedIndex, typed_index};
use crate::plan::tuning::{MOST_STREAMS, PIPELINE_HANDOVERS};

typed_index! {
    /// A series of nodes that each follow the one before, by how many began before it.
    pub(in crate::plan::addresses) StreamIndex
}

#[derive(Debug)]
struct Tail {
    last: NodeIndex,
    /// How many of its buffers have no free yet.
    live: usize,
    /// How often it has gone on in a node that only waited for it, since it last had none.
    handovers: u32,
}

#[derive(Debug)]
pub(super) struct Tails {
    tails: IndexVec<StreamIndex, Tail>,
    /// The stream of each alloc that has no free yet.
    unfreed: FxHashMap<NodeIndex, StreamIndex>,
    /// The first node that is on no stream yet.
    next: NodeIndex,
}

impl Tails {
    /// One stream, which ends with `node`.
    pub(super) fn new(node: NodeIndex) -> Self {
        let tails = vec![Tail { last: node, live: 0, handovers: 0 }].into();
        Self { tails, unfreed: FxHashMap::default(), next: node.next() }
    }

    pub(super) fn count(&self) -> usize {
        self.tails.len()
    }

    /// Puts the nodes before `end` on streams. `None` if that takes too many.
    pub(super) fn advance(&mut self, dag: &Dag, end: NodeIndex) -> Option<()> {
        while self.next < end {
            let deps = dag.deps(self.next);
            self.push(self.stream_after(dag, deps)?, deps);
        }
        Some(())
    }

    /// Puts the next node, an alloc, on the stream that [`Self::stream_after`] gave.
    pub(super) fn push_alloc(&mut self, stream: StreamIndex, deps: &[NodeId]) {
        self.unfreed.insert(self.next, stream);
        self.push(stream, deps);
        self.tails[stream].live += 1;
    }

    pub(super) fn note_free(&mut self, alloc: NodeIndex) {
        let Some(stream) = self.unfreed.remove(&alloc) else { return };
        let tail = &mut self.tails[stream];
        tail.live -= 1;
        if tail.live == 0 {
            tail.handovers = 0;
        }
    }

    fn push(&mut self, stream: StreamIndex, deps: &[NodeId]) {
        if stream == self.tails.next_index() {
            self.tails.push(Tail { last: self.next, live: 0, handovers: 0 });
        } else {
            let tail = &mut self.tails[stream];
            if tail.live > 0 && deps.first().is_some_and(|own| own.index != tail.last) {
                tail.handovers += 1;
            }
            tail.last = self.next;
        }
        self.next = self.next.next();
    }

    /// The stream of the next node, if it has these dependencies. `None` if it would be one too many.
    pub(super) fn stream_after(&self, dag: &Dag, deps: &[NodeId]) -> Option<StreamIndex> {
        // A capture lists a stream's own last node before those that it waits for.
        let mut ends = deps.iter().filter_map(|dep| self.ending_with(dep.index));
        if let Some(own) = ends.next() {
            let is_idle = self.tails[own].live == 0;
            let item = ends.find(|&it| is_idle && self.tails[it].handovers >= PIPELINE_HANDOVERS);
            return item.or(Some(own));
        }
        // Otherwise it takes over a stream that is done before it, as after a join.
        let is_finished = |&it: &StreamIndex| dag.surely_reaches_any(self.tails[it].last, deps);
        let new = || (self.tails.len() < MOST_STREAMS).then(|| self.tails.next_index());
        self.tails.indices().find(is_finished).or_else(new)
    }

    pub(super) fn ending_with(&self, node: NodeIndex) -> Option<StreamIndex> {
        self.tails.indices().find(|&stream| self.tails[stream].last == node)
    }
}
