//! Finding a buffer's place among the holes.

use std::ops::Range;

use super::{Arena, Place, Region, Zone};
use crate::pool::fences::{Fence, Proofs, Queue};

/// A quick search passes over this many hazards, and then tries only the largest hole.
const MOST_HAZARDS_IN_A_QUICK_SEARCH: usize = 32;

/// A search for a place that work on a queue could use with no wait for another stream.
pub(crate) struct Search {
    zone: Zone,
    size: u64,
    alignment: u64,
    pub(crate) queue: Queue,
    /// Addresses to keep off.
    pub(crate) shunned: Vec<Range<u64>>,
    /// How many hazards of other streams have stood in its way.
    pub(crate) passed_over: usize,
}

impl Search {
    pub(crate) fn new(zone: Zone, size: u64, alignment: u64, queue: Queue) -> Self {
        Self { zone, size, alignment, queue, shunned: Vec::new(), passed_over: 0 }
    }
}

impl<B: Copy> Arena<B> {
    /// Brings the books up to date for a search by `queue`.
    pub(crate) fn prepare_search(&mut self, queue: Queue) {
        self.merge_recent_frees();
        self.hazards.sort_backlog_for(queue);
    }

    /// The best fit.
    pub(crate) fn find_place(&self, search: &mut Search, proofs: &Proofs) -> Option<Place> {
        let mut holes = self.holes.at_least(search.zone, search.size);
        holes.find_map(|hole| self.place_in(hole, search, proofs))
    }

    /// The same, unless other streams' frees hide it.
    pub(crate) fn find_place_quickly(&self, search: &mut Search, proofs: &Proofs) -> Option<Place> {
        let mut holes = self.holes.at_least(search.zone, search.size);
        while search.passed_over < MOST_HAZARDS_IN_A_QUICK_SEARCH {
            if let Some(place) = self.place_in(holes.next()?, search, proofs) {
                return Some(place);
            }
        }
        self.place_in(self.holes.largest(search.zone)?, search, proofs)
    }

    /// The place that needs the least more memory, whoever may still be using it.
    pub(crate) fn find_thriftiest_place(&self, search: &Search, page_size: u64) -> Option<Place> {
        let (size, alignment, mut places) = (search.size, search.alignment, Vec::new());
        for zone in [Zone::Small, Zone::Large] {
            for (hole, region) in self.holes.at_least(zone, size) {
                let lowest = hole.start.next_multiple_of(alignment);
                let highest = (hole.end - size) / alignment * alignment;
                if lowest <= highest {
                    places.extend(
                        [lowest, highest].map(|start| Place { bytes: start..start + size, region }),
                    );
                }
            }
        }
        places.into_iter().min_by_key(|place| self.bytes_to_hold(place, page_size))
    }

    /// The lowest place in the hole.
    fn place_in(
        &self,
        (mut hole, region): (Range<u64>, Region),
        search: &mut Search,
        proofs: &Proofs,
    ) -> Option<Place> {
        let (size, queue) = (search.size, search.queue);
        let is_harmless = |fence: &Fence| queue.seems_to_follow(fence) || fence.is_proved(proofs);
        while hole.start + size <= hole.end {
            let (start, passed_over) = self.hazards.first_clear_run(&hole, size, is_harmless);
            search.passed_over += passed_over;
            // An alignment is a power of two, and a division would show in the cost of an allocation.
            if start & (search.alignment - 1) != 0 {
                hole.start = start.next_multiple_of(search.alignment);
                continue;
            }
            let bytes = start..start + size;
            match search.shunned.iter().find(|it| it.start < bytes.end && bytes.start < it.end) {
                Some(shunned) => hole.start = shunned.end,
                None => return (bytes.end <= hole.end).then_some(Place { bytes, region }),
            }
        }
        None
    }
}
