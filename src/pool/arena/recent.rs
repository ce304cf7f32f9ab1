//! The latest frees, which stay out of the holes until a request of another size comes.
//!
//! A loop frees and allocates the same few sizes on one stream. It then changes none of the arena's
//! lists, and gets the same addresses back. Only a buffer that is younger than every hole is kept
//! so, since its place is still the best fit. Keeping older ones too costs a training step 1%.

use super::{ALIGNMENT, Arena, EagerBuffer, Zone};
use crate::pool::fences::{Fence, Queue};

/// Each allocation looks through them all.
const MOST_RECENT_FREES: usize = 32;

/// A buffer that has been freed, and is still in the arena's list of buffers.
pub(super) struct RecentFree {
    pub(super) start: u64,
    padded_size: u64,
    zone: Zone,
    /// The id of the stream that allocated and freed it. That follows all work there.
    stream: u64,
}

impl<B: Copy> Arena<B> {
    /// Ends a buffer. Its addresses are reused only after `fence`, and all earlier work on them.
    pub(crate) fn free(&mut self, start: u64, queue: Queue, fence: Fence) {
        if self.recent_frees.len() == MOST_RECENT_FREES {
            self.merge_recent_frees();
        }
        let buffer = self.buffers.get_mut(start).expect("the buffer was found");
        let is_young = buffer.holes_before == self.holes_made;
        let Some(recent) = buffer.as_recent_free(start, queue).filter(|_| is_young) else {
            self.merge_recent_frees();
            return self.remove_buffer(start, fence);
        };
        buffer.is_freed = true;
        self.live_bytes -= buffer.size;
        // The new fence follows the old one on its stream.
        self.hazards.backlog.recycle(std::mem::replace(&mut buffer.last_free, fence));
        self.recent_frees.push(recent);
    }

    /// Makes a buffer where `queue` has just freed one of the same padded size.
    pub(crate) fn reuse_recent_free(
        &mut self,
        zone: Zone,
        size: u64,
        queue: Queue,
    ) -> Option<(u64, &mut EagerBuffer)> {
        let wanted = (size.next_multiple_of(ALIGNMENT), zone, queue.id()?);
        let is_wanted = |it: &RecentFree| (it.padded_size, it.zone, it.stream) == wanted;
        let index = self.recent_frees.iter().rposition(is_wanted)?;
        let start = self.recent_frees.remove(index).start;
        self.count_live(size);
        let buffer = self.buffers.get_mut(start).expect("a recent free is still listed");
        (buffer.size, buffer.is_freed) = (size, false);
        Some((start, buffer))
    }

    /// Turns them into holes. Until then, no search for a place or for empty spans sees them.
    pub(super) fn merge_recent_frees(&mut self) {
        while let Some(recent) = self.recent_frees.pop() {
            self.remove_buffer(recent.start, Fence::default());
        }
    }
}

impl EagerBuffer {
    /// None if another stream may have work on it, or its region goes with it.
    fn as_recent_free(&self, start: u64, queue: Queue) -> Option<RecentFree> {
        let stream = queue.id().filter(|_| self.stream == queue.id())?;
        let zone = self.region?.zone;
        let padded_size = self.size.next_multiple_of(ALIGNMENT);
        let is_plain = zone != Zone::Private && self.visits.as_slice().is_empty();
        is_plain.then_some(RecentFree { start, padded_size, zone, stream })
    }
}
