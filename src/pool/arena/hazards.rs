//! Addresses that earlier work may still be using.
//!
//! A hazard stays when a buffer is put on it. So a buffer that is freed on another stream, or
//! visited from one, is still ordered after the work of the buffer before it.

use std::ops::Range;

use rangemap::RangeMap;

use crate::pool::fences::{Fence, Fences, Proofs};

/// Each hazard has an event, so they are pruned whenever their number has doubled, from this on.
const FEW_HAZARDS: usize = 64;

#[derive(Default)]
pub(crate) struct Hazards {
    ranges: RangeMap<u64, Fences>,
    /// How many the last pruning left.
    pruned_to: usize,
    /// How many the searches have passed over since then.
    passed_over: usize,
}

impl Hazards {
    /// The fences after all earlier work on these bytes. Some may come twice.
    pub(crate) fn on(&self, bytes: &Range<u64>) -> impl Iterator<Item = &Fence> {
        self.ranges.overlapping(bytes).flat_map(|(_, fences)| fences.iter())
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

    pub(super) fn add(&mut self, bytes: Range<u64>, mut fences: Fences) {
        fences.extend(self.on(&bytes));
        self.replace(bytes, fences);
    }

    /// The fences must come after all earlier work on these bytes.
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
