//! What synchronizes have proved about fences.
//!
//! Trims and counters after a synchronize must not depend on how soon the driver reports each event
//! before it, so the pool remembers the last few. That also spares those queries.

use smallvec::SmallVec;

/// A synchronize of one stream, or of all, that began after `fences` fences had been recorded.
#[derive(Clone, Copy, Debug)]
pub(super) struct Drain {
    pub(super) stream: Option<u64>,
    pub(super) fences: u64,
}

#[derive(Default)]
pub(super) struct Drained(SmallVec<[Drain; Self::MOST]>);

impl Drained {
    /// The driver has long caught up with any older ones.
    const MOST: usize = 8;

    pub(super) fn add(&mut self, drain: Drain) {
        if let Some(known) = self.0.iter_mut().find(|known| known.stream == drain.stream) {
            known.fences = known.fences.max(drain.fences);
            return;
        }
        if self.0.len() == Self::MOST {
            self.0.remove(0);
        }
        self.0.push(drain);
    }

    /// Whether the work before the fence with this stream and number has finished.
    pub(super) fn covers(&self, stream: Option<u64>, order: u64) -> bool {
        self.0.iter().any(|it| order < it.fences && (it.stream.is_none() || it.stream == stream))
    }
}
