//! Finding a buffer a place among the holes.

use std::ops::Range;

use super::{Hole, Obstacles, PackedRanges, RangeRequest};
use crate::plan::ALIGNMENT;
use crate::plan::tuning::{HOLE_TRIES, NEAR_MISS_DIVISOR, RUN_TRIES};

/// How a search for a run of holes ended, and at which address.
enum RunSearch {
    Found(u64),
    Stopped(u64),
}

impl PackedRanges {
    /// The best fit that does not cause more than `limit` pages to be held at once.
    pub(super) fn find_within(
        &self,
        request: &RangeRequest,
        limit: u64,
        obstacles: &mut Obstacles,
    ) -> Option<u64> {
        if self.holes.is_empty() {
            return None;
        }
        let mut fit = |hole| self.lowest_within(request, hole, limit, obstacles);
        let best = self
            .inner_holes(request.size)
            .filter(|hole| !self.is_near_miss(hole, request.size))
            .find_map(&mut fit);
        best.or_else(|| fit(self.top_hole()?))
    }

    /// Any place, whatever it costs in memory.
    pub(super) fn find_any(&mut self, request: &RangeRequest) -> Option<u64> {
        // Filling from the lowest address packs branches side by side, as best fit cannot.
        if let RunSearch::Found(start) = self.find_run(request, 0) {
            return Some(start);
        }
        let best =
            self.inner_holes(request.size).find_map(|hole| self.starts(request, hole).next());
        if best.is_some() {
            return best;
        }
        // Each search goes on from the last, so that every hole has its turn.
        match self.find_run(request, self.cursor) {
            RunSearch::Found(start) => {
                self.cursor = start;
                Some(start)
            }
            RunSearch::Stopped(address) => {
                self.cursor = address;
                self.starts(request, self.top_hole()?).next()
            }
        }
    }

    /// The smallest holes that could hold `size` bytes, and then the newest. The top hole is left
    /// for last, since it can grow to fit any buffer.
    fn inner_holes(&self, size: u64) -> impl Iterator<Item = Hole> {
        let newest = std::iter::once_with(|| self.holes.holding(self.newest)).flatten();
        self.holes.fitting(size).take(HOLE_TRIES).chain(newest).filter(|hole| !self.is_top(hole))
    }

    fn top_hole(&self) -> Option<Hole> {
        self.holes.ending_at(self.supply.unused().start).filter(|hole| self.is_top(hole))
    }

    /// Whether the hole would hold one more buffer of this size but for their padding, as when a
    /// tensor is three times another. Filling it with them would strand the rest, in every layer.
    fn is_near_miss(&self, hole: &Hole, size: u64) -> bool {
        let (count, rest) = (hole.size / size, hole.size % size);
        count > 0
            && rest >= self.page_size / NEAR_MISS_DIVISOR
            && size - rest <= ALIGNMENT * (count + 1)
    }

    /// The addresses in `hole` at which the buffer could start, from the first aligned one. There are
    /// none if the hole's frees may not precede the alloc.
    fn starts(&self, request: &RangeRequest, hole: Hole) -> Range<u64> {
        if !hole.is_open_to(request.alloc) {
            return 0..0;
        }
        let room_end = if self.is_top(&hole) { self.supply.unused().end } else { hole.end() };
        let too_high = (room_end + 1).saturating_sub(request.size);
        hole.start.next_multiple_of(request.alignment)..too_high.min(hole.end())
    }

    /// The lowest place in `hole` that keeps within `limit`.
    fn lowest_within(
        &self,
        request: &RangeRequest,
        hole: Hole,
        limit: u64,
        obstacles: &mut Obstacles,
    ) -> Option<u64> {
        let mut starts = self.starts(request, hole);
        while !starts.is_empty() {
            let range = starts.start..starts.start + request.size;
            let Some(pages) = self.idle.obstacle(self.pages(&range), self.new_pages(&range), limit)
            else {
                return Some(range.start);
            };
            starts.start = pages.end * self.page_size;
            obstacles.push(pages);
        }
        None
    }

    /// Holes of parallel branches are not joined, but a node after them all can take several at once.
    fn find_run(&self, request: &RangeRequest, mut cursor: u64) -> RunSearch {
        let mut run = 0..0;
        for hole in self.holes.around(cursor).take(RUN_TRIES) {
            cursor = hole.start;
            if !hole.is_open_to(request.alloc) {
                continue;
            }
            if hole.start != run.end || self.begins_reservation(hole.start) {
                run.start = hole.start.next_multiple_of(request.alignment);
            }
            run.end = hole.end();
            if run.start + request.size <= run.end {
                return RunSearch::Found(run.start);
            }
        }
        RunSearch::Stopped(cursor)
    }

    fn begins_reservation(&self, address: u64) -> bool {
        self.supply.reservation_of(address).is_none_or(|range| range.start == address)
    }
}
