//! Fences, which tell when work has finished.

mod events;
mod proofs;
mod queue;
mod set;

use std::fmt;
use std::sync::Arc;

pub(crate) use self::events::{EventStock, Unrecorded};
pub(crate) use self::proofs::Proofs;
pub use self::queue::Queue;
pub(crate) use self::queue::StreamName;
pub(crate) use self::set::Fences;
use crate::Result;
use crate::backend::{RawEvent, RawStream};
use crate::sync::{AtomicBool, Ordering};

/// A recorded event, which all clones of a fence share.
struct FencePoint {
    events: Arc<EventStock>,
    event: RawEvent,
    stream: Option<u64>,
    /// It may be another stream's by now, so it proves nothing.
    handle: Option<RawStream>,
    /// Drawn after the work was enqueued and before the event was recorded. So of two points on one
    /// stream, the one with the higher number covers the other's work, whichever thread made it.
    order: u64,
    /// False if the driver refused to record. Then only an idle device proves the work finished.
    recorded: bool,
    passed: AtomicBool,
}

/// The end of some work on a queue. The default one has passed.
#[derive(Clone, Default)]
pub struct Fence(Option<Arc<FencePoint>>);

impl Fence {
    /// Whether the work has finished.
    pub fn poll(&self) -> Result<bool> {
        let Some(point) = self.unpassed() else { return Ok(true) };
        if !point.recorded {
            return self.wait().map(|()| true);
        }
        // SAFETY: the point owns its event.
        let passed = unsafe { point.events.memory().query_event(point.event) }?;
        if passed {
            point.passed.store(true, Ordering::Release);
        }
        Ok(passed)
    }

    /// Polls each fence once, but none that follows an unfinished one on its stream.
    pub(crate) fn poll_in_order(mut fences: Vec<Self>) -> Result<()> {
        fences.sort_unstable_by_key(|fence| fence.0.as_ref().map(|point| point.order));
        let mut unfinished = Vec::<&Self>::new();
        for fence in &fences {
            if !unfinished.iter().any(|earlier| fence.covers(earlier)) && !fence.poll()? {
                unfinished.push(fence);
            }
        }
        Ok(())
    }

    /// Blocks until the work has finished.
    pub fn wait(&self) -> Result<()> {
        let Some(point) = self.unpassed() else { return Ok(()) };
        if point.recorded {
            // SAFETY: the point owns its event.
            unsafe { point.events.memory().synchronize_event(point.event) }?;
        } else {
            point.events.memory().synchronize()?;
        }
        point.passed.store(true, Ordering::Release);
        Ok(())
    }

    /// Whether some poll or wait has seen it pass. This makes no driver call, so a lock may be held.
    pub(crate) fn has_passed(&self) -> bool {
        self.unpassed().is_none()
    }

    /// As [`Self::has_passed`], with what synchronizes have proved taken into account.
    pub(crate) fn is_proved(&self, proofs: &Proofs) -> bool {
        let Some(point) = self.unpassed() else { return true };
        let is_over = proofs.covers(point.stream, point.order);
        if is_over {
            point.passed.store(true, Ordering::Release);
        }
        is_over
    }

    /// As [`Self::has_passed`], with what is known of a later fence taken into account.
    pub(crate) fn is_proved_by(&self, later: &Self) -> bool {
        self.has_passed() || (later.has_passed() && later.covers(self))
    }

    pub(crate) fn stream_id(&self) -> Option<u64> {
        self.0.as_ref().and_then(|point| point.stream)
    }

    pub(crate) fn stream_name(&self) -> StreamName {
        self.0.as_ref().map_or(Queue::CALLER.name(), |it| StreamName::of(it.handle, it.stream))
    }

    /// Whether one is a clone of the other.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    fn unpassed(&self) -> Option<&FencePoint> {
        self.0.as_deref().filter(|point| !point.passed.load(Ordering::Acquire))
    }

    /// Whether this fence's passing proves that the other's work has finished.
    fn covers(&self, other: &Self) -> bool {
        let (Some(this), Some(other)) = (&self.0, &other.0) else { return other.0.is_none() };
        let same_stream = this.stream.is_some() && this.stream == other.stream;
        this.order == other.order || (same_stream && this.order > other.order)
    }
}

impl fmt::Debug for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fence").field("seen_to_pass", &self.has_passed()).finish()
    }
}
