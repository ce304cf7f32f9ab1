//! Addresses that earlier work may still be using.
//!
//! A hazard stays when a buffer is put on it. So a buffer that is freed on another stream, or
//! visited from one, is still ordered after the work of the buffer before it.

use std::ops::Range;

use rangemap::RangeMap;

use super::backlog::Backlog;
use crate::pool::fences::{Fence, Fences, Proofs, Queue};

/// Each hazard has an event, so they are pruned whenever their number has doubled, from this on.
const FEW_HAZARDS: usize = 64;

#[derive(Default)]
pub(crate) struct Hazards {
    /// All but those in the backlog.
    ranges: RangeMap<u64, Fences>,
    pub(crate) backlog: Backlog,
    /// How many the last pruning left.
    pruned_to: usize,
    /// How many the searches have passed over since then.
    passed_over: usize,
}

impl Hazards {
    /// The fences after all earlier work on these bytes. Some may come twice.
    pub(crate) fn on(&self, bytes: &Range<u64>) -> impl Iterator<Item = &Fence> {
        self.in_ranges(bytes).chain(self.backlog.on(bytes))
    }

    fn in_ranges(&self, bytes: &Range<u64>) -> impl Iterator<Item = &Fence> {
        self.ranges.overlapping(bytes).flat_map(|(_, fences)| fences.iter())
    }

    /// Whether the queue is sure to follow all earlier work on these bytes.
    pub(crate) fn are_followed_by(&self, queue: Queue, bytes: &Range<u64>) -> bool {
        self.backlog.is_all_of(queue.id()) && self.in_ranges(bytes).all(|it| queue.follows(it))
    }

    /// Empties the backlog into the ranges, unless the queue follows it. A search sees only those.
    pub(super) fn sort_backlog_for(&mut self, queue: Queue) {
        if !self.backlog.is_all_of(queue.id()) {
            while let Some((bytes, fence)) = self.backlog.pop_oldest() {
                self.add_to_ranges(bytes, &fence);
            }
        }
    }

    /// After a poll of the fence that the backlog asked for.
    #[cold]
    pub(crate) fn shorten_backlog(&mut self, polled: &Fence) {
        for (bytes, fence) in self.backlog.shorten(polled) {
            self.add_to_ranges(bytes, &fence);
        }
    }

    /// Where the first `size` bytes in the hole with only harmless fences start, and how many
    /// hazards that passes over. They may not fit.
    pub(super) fn first_clear_run(
        &self,
        hole: &Range<u64>,
        size: u64,
        is_harmless: impl Fn(&Fence) -> bool,
    ) -> (u64, usize) {
        let (mut start, mut passed_over) = (hole.start, 0);
        for (bytes, fences) in self.ranges.overlapping(hole) {
            if bytes.start >= start + size {
                break;
            }
            if !fences.iter().all(&is_harmless) {
                start = bytes.end;
                passed_over += 1;
            }
        }
        (start, passed_over)
    }

    pub(super) fn add(&mut self, bytes: &Range<u64>, fence: Fence) {
        if fence.has_passed() {
            return;
        }
        if self.backlog.accepts(&fence) {
            self.backlog.push((bytes.clone(), fence));
        } else {
            self.add_to_ranges(bytes.clone(), &fence);
        }
    }

    /// Each part keeps its own fences. Merged, a small hazard of another stream would block all the bytes.
    #[cold]
    fn add_to_ranges(&mut self, mut bytes: Range<u64>, fence: &Fence) {
        while !bytes.is_empty() {
            let (end, mut fences) = match self.ranges.overlapping(&bytes).next() {
                Some((part, fences)) if part.start <= bytes.start => (part.end, fences.clone()),
                Some((part, _)) => (part.start, Fences::default()),
                None => (bytes.end, Fences::default()),
            };
            let part = bytes.start..end.min(bytes.end);
            bytes.start = part.end;
            fences.add(fence);
            self.replace(part, fences);
        }
    }

    /// The fences must come after all earlier work on these bytes. Their hazards in the backlog stay,
    /// which can only add a wait.
    pub(crate) fn replace(&mut self, bytes: Range<u64>, fences: Fences) {
        if fences.as_slice().is_empty() {
            self.ranges.remove(bytes);
        } else {
            self.ranges.insert(bytes, fences);
        }
    }

    pub(crate) fn note_passed_over(&mut self, count: usize) {
        self.passed_over += count;
    }

    /// Whether they have grown, or cost the searches, as much as a pruning takes.
    pub(crate) fn are_due_for_pruning(&self) -> bool {
        let count = self.ranges.len();
        count > FEW_HAZARDS.max(2 * self.pruned_to) || self.passed_over > FEW_HAZARDS.max(count)
    }

    /// The fences that are not known to have passed.
    pub(crate) fn open_fences(&self, proofs: &Proofs) -> Vec<Fence> {
        let fences = self.ranges.iter().flat_map(|(_, fences)| fences.iter());
        fences.filter(|fence| !fence.is_proved(proofs)).cloned().collect()
    }

    /// Forgets those whose fences are known to have passed.
    pub(crate) fn prune(&mut self) {
        let over = self.ranges.iter().filter(|(_, fences)| fences.have_passed());
        for bytes in over.map(|(bytes, _)| bytes.clone()).collect::<Vec<_>>() {
            self.ranges.remove(bytes);
        }
        (self.pruned_to, self.passed_over) = (self.ranges.len(), 0);
    }
}
