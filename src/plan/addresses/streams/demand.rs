//! The most that a graph's streams can have in use together, estimated as the graph is built.
//!
//! An alloc takes what earlier frees have left, those of its own stream first, and only the rest is
//! new. That is a flow, though not always the largest, so the estimate is never below the truth.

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
        // The newest of its own go first, since other streams are the least likely to follow them.
        let own = self.spare_of(stream);
        while need > 0
            && let Some((_, left)) = own.back_mut()
        {
            draw(left, &mut need);
            own.pop_back_if(|(_, left)| *left == 0);
        }
        for other in &mut self.spare {
            while need > 0
                && let Some((free, left)) = other.front_mut()
                && alloc.follows(*free)
            {
                draw(left, &mut need);
                other.pop_front_if(|(_, left)| *left == 0);
            }
        }
        self.peak = self.peak.saturating_add(need);
    }

    pub(super) fn give_back(&mut self, stream: StreamIndex, free: NodeIndex, amount: u64) {
        self.spare_of(stream).push_back((free, amount));
    }

    fn spare_of(&mut self, stream: StreamIndex) -> &mut VecDeque<(NodeIndex, u64)> {
        self.spare.resize_with(self.spare.len().max(stream.get() + 1), VecDeque::new);
        &mut self.spare[stream.get()]
    }
}

fn draw(left: &mut u64, need: &mut u64) {
    let drawn = *need.min(left);
    *left -= drawn;
    *need -= drawn;
}
