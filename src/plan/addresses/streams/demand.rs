//! The most that a graph's streams can have in use together, estimated as the graph is built.
//!
//! An alloc takes what the frees before it have left, and only the rest is new. That is a flow, though
//! not always the largest, so the estimate is never below the truth. The newest frees go first, since
//! other streams are the least likely to follow them.

use std::collections::VecDeque;

use super::tails::StreamIndex;
use crate::plan::addresses::NextAlloc;
use crate::plan::index::{NodeIndex, TypedIndex};

/// It counts bytes, or buffers.
#[derive(Debug, Default)]
pub(super) struct Demand {
    /// For each stream, its frees in order, and how much of each no alloc has taken.
    spare: Vec<VecDeque<(NodeIndex, u64)>>,
    peak: u64,
}

impl Demand {
    pub(super) fn peak(&self) -> u64 {
        self.peak
    }

    pub(super) fn take(&mut self, alloc: NextAlloc, stream: StreamIndex, mut need: u64) {
        while need > 0
            && let Some((list, position)) = self.newest_before(alloc, stream)
        {
            let (_, left) = &mut self.spare[list][position];
            let drawn = need.min(*left);
            *left -= drawn;
            need -= drawn;
            if *left == 0 {
                self.spare[list].remove(position);
            }
        }
        self.peak = self.peak.saturating_add(need);
    }

    /// Where the newest free is that the alloc follows: its stream, and its position there.
    fn newest_before(&self, alloc: NextAlloc, stream: StreamIndex) -> Option<(usize, usize)> {
        let mut newest = None;
        for (list, frees) in self.spare.iter().enumerate() {
            let followed = match frees.front() {
                _ if list == stream.get() => frees.len(),
                Some(&(first, _)) if alloc.follows(first) => {
                    frees.partition_point(|&(free, _)| alloc.follows(free))
                }
                _ => 0,
            };
            if let Some(position) = followed.checked_sub(1) {
                newest = newest.max(Some((frees[position].0, list, position)));
            }
        }
        newest.map(|(_, list, position)| (list, position))
    }

    pub(super) fn give_back(&mut self, stream: StreamIndex, free: NodeIndex, amount: u64) {
        self.spare_of(stream).push_back((free, amount));
    }

    fn spare_of(&mut self, stream: StreamIndex) -> &mut VecDeque<(NodeIndex, u64)> {
        self.spare.resize_with(self.spare.len().max(stream.get() + 1), VecDeque::new);
        &mut self.spare[stream.get()]
    }
}
