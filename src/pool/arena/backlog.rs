//! One stream's latest hazards, as a plain list.
//!
//! A stream follows its own frees. So while it alone allocates, nobody looks its hazards up by
//! address, and most have passed before anybody does.

use std::collections::VecDeque;
use std::ops::Range;

use crate::pool::fences::Fence;

/// One poll, which costs as much as several frees, cuts a long backlog short. The latest frees are
/// left, since their work is seldom over.
const LONG: usize = 96;
const SHORT: usize = 16;

pub(super) type Hazard = (Range<u64>, Fence);

#[derive(Default)]
pub(crate) struct Backlog {
    /// Their stream has an id. They are nearly in the order of their fences, and nothing relies on that.
    hazards: VecDeque<Hazard>,
    /// Fences that the arena no longer needs, so that a warm free allocates nothing.
    spare: Vec<Fence>,
}

impl Backlog {
    /// Whether it has no hazard of any other stream.
    pub(super) fn is_all_of(&self, stream: Option<u64>) -> bool {
        self.hazards.back().is_none_or(|(_, fence)| fence.stream_id() == stream)
    }

    pub(super) fn accepts(&self, fence: &Fence) -> bool {
        fence.stream_id().is_some() && self.is_all_of(fence.stream_id())
    }

    pub(super) fn push(&mut self, hazard: Hazard) {
        self.hazards.push_back(hazard);
    }

    pub(super) fn on(&self, bytes: &Range<u64>) -> impl Iterator<Item = &Fence> {
        let overlaps = |other: &Range<u64>| other.start < bytes.end && bytes.start < other.end;
        self.hazards.iter().filter(move |(other, _)| overlaps(other)).map(|(_, fence)| fence)
    }

    /// The fence to poll before [`Self::shorten`], if that is due.
    pub(crate) fn fence_to_poll(&self) -> Option<Fence> {
        let count = self.hazards.len();
        (count >= LONG).then(|| self.hazards[count - SHORT - 1].1.clone())
    }

    /// Takes out all but the latest, and returns those that `polled` does not prove to be over.
    pub(super) fn shorten(&mut self, polled: &Fence) -> Vec<Hazard> {
        let mut open = Vec::new();
        while self.hazards.len() > SHORT
            && let Some((bytes, fence)) = self.pop_oldest()
        {
            if fence.is_proved_by(polled) {
                self.recycle(fence);
            } else {
                open.push((bytes, fence));
            }
        }
        open
    }

    pub(super) fn pop_oldest(&mut self) -> Option<Hazard> {
        self.hazards.pop_front()
    }

    /// Keeps a fence for its event, which a later free may record again.
    pub(super) fn recycle(&mut self, fence: Fence) {
        if fence.stream_id().is_some() && self.spare.len() < LONG {
            self.spare.push(fence);
        }
    }

    pub(crate) fn take_spare_fence(&mut self) -> Option<Fence> {
        self.spare.pop()
    }
}
