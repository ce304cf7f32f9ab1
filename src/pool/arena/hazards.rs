//! Addresses that earlier work may still be using.
//!
//! A hazard stays when a buffer is put on it. So a buffer that is freed on another stream, or
//! visited from one, is still ordered after the work of the buffer before it.
//!
//! A stream follows its own frees, so while it alone allocates, nobody needs their hazards in order.
//! They wait in the *backlog*, and most have passed before anybody does.

use std::ops::Range;

use rangemap::RangeMap;

use crate::pool::fences::{Fence, Fences, Proofs, Queue};

/// Each hazard has an event, so they are pruned whenever their number has doubled, from this on.
const FEW_HAZARDS: usize = 64;

/// One poll, which costs as much as several frees, cuts a long backlog short. The latest frees are
/// left, since their work is seldom over.
const LONG_BACKLOG: usize = 96;
const SHORT_BACKLOG: usize = 16;

#[derive(Default)]
pub(crate) struct Hazards {
    ranges: RangeMap<u64, Fences>,
    /// Those of one stream, which has an id, oldest first. They are not in `ranges`.
    backlog: Vec<(Range<u64>, Fence)>,
    /// Fences that nothing here needs any more, so that a warm free allocates nothing.
    spare: Vec<Fence>,
    /// How many the last pruning left.
    pruned_to: usize,
    /// How many the searches have passed over since then.
    passed_over: usize,
}

impl Hazards {
    /// The fences after all earlier work on these bytes. Some may come twice.
    pub(crate) fn on(&self, bytes: &Range<u64>) -> impl Iterator<Item = &Fence> {
        let overlaps = |other: &Range<u64>| other.start < bytes.end && bytes.start < other.end;
        let late = self.backlog.iter().filter(move |(other, _)| overlaps(other));
        self.filed_on(bytes).chain(late.map(|(_, fence)| fence))
    }

    fn filed_on(&self, bytes: &Range<u64>) -> impl Iterator<Item = &Fence> {
        self.ranges.overlapping(bytes).flat_map(|(_, fences)| fences.iter())
    }

    /// Whether the queue is sure to follow all earlier work on these bytes.
    pub(crate) fn precede(&self, queue: Queue, bytes: &Range<u64>) -> bool {
        self.has_backlog_only_of(queue.id())
            && self.filed_on(bytes).all(|fence| queue.follows(fence))
    }

    fn has_backlog_only_of(&self, stream: Option<u64>) -> bool {
        self.backlog.last().is_none_or(|(_, fence)| fence.stream_id() == stream)
    }

    /// Lets a search by `queue` see all the hazards that it may not follow.
    pub(super) fn show_to(&mut self, queue: Queue) {
        if !self.has_backlog_only_of(queue.id()) {
            self.file_backlog(self.backlog.len(), &Fence::default());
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
        if fence.stream_id().is_some() && self.has_backlog_only_of(fence.stream_id()) {
            self.backlog.push((bytes.clone(), fence));
        } else {
            self.file(bytes.clone(), &fence);
        }
    }

    fn file(&mut self, bytes: Range<u64>, fence: &Fence) {
        let mut fences = Fences::default();
        fences.extend(self.filed_on(&bytes).chain([fence]));
        self.replace(bytes, fences);
    }

    /// The fence to poll before [`Self::shorten_backlog`], if that is due.
    pub(crate) fn backlog_to_poll(&self) -> Option<Fence> {
        let is_long = self.backlog.len() >= LONG_BACKLOG;
        is_long.then(|| self.backlog[self.backlog.len() - SHORT_BACKLOG - 1].1.clone())
    }

    pub(crate) fn shorten_backlog(&mut self, polled: &Fence) {
        self.file_backlog(self.backlog.len().saturating_sub(SHORT_BACKLOG), polled);
    }

    /// Takes the oldest out of the backlog, and files those that `polled` does not prove to be over.
    fn file_backlog(&mut self, count: usize, polled: &Fence) {
        let mut backlog = std::mem::take(&mut self.backlog);
        for (bytes, fence) in backlog.drain(..count) {
            if fence.is_proved_by(polled) {
                self.recycle(fence);
            } else {
                self.file(bytes, &fence);
            }
        }
        self.backlog = backlog;
    }

    /// Keeps a fence for its event, which a later free may record again.
    pub(super) fn recycle(&mut self, fence: Fence) {
        if fence.stream_id().is_some() && self.spare.len() < LONG_BACKLOG {
            self.spare.push(fence);
        }
    }

    pub(crate) fn take_spare_fence(&mut self) -> Option<Fence> {
        self.spare.pop()
    }

    /// The fences must come after all earlier work on these bytes. The backlog stays, and does no harm.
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
