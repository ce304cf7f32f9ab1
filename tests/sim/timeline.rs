//! Simulated streams: what is ordered before what, and what has finished.

use std::collections::VecDeque;

pub(crate) const STREAMS: usize = 4;

/// In place of a stream: the calling thread, whose work is over at once.
pub(crate) const CALLER: usize = STREAMS;

/// Some work and all that it follows, as a count of each stream's items.
#[derive(Clone, Copy, Default)]
pub(super) struct Clock([u32; STREAMS]);

impl Clock {
    pub(super) fn join(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours = theirs.max(*ours));
    }

    pub(super) fn covers(self, other: Self) -> bool {
        self.0.iter().zip(other.0).all(|(&ours, theirs)| ours >= theirs)
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    tails: [Clock; STREAMS],
    queued: [VecDeque<Clock>; STREAMS],
    pub(super) finished: Clock,
}

impl Timeline {
    /// Adds an item, which follows the stream's earlier ones and whatever has finished.
    pub(super) fn push(&mut self, stream: usize) -> Clock {
        let Some(tail) = self.tails.get_mut(stream) else { return self.finished };
        tail.join(self.finished);
        tail.0[stream] += 1;
        self.queued[stream].push_back(*tail);
        *tail
    }

    pub(super) fn wait(&mut self, stream: usize, work: Clock) {
        self.tails[stream].join(work);
    }

    /// Finishes the stream's oldest unfinished item, and so all that it follows.
    pub(super) fn step(&mut self, stream: usize) {
        let finished = self.finished;
        self.queued[stream].retain(|&item| !finished.covers(item));
        self.finished.join(self.queued[stream].pop_front().unwrap_or_default());
    }

    pub(super) fn finish(&mut self, stream: usize) {
        self.finished.join(self.tails[stream]);
    }
}
