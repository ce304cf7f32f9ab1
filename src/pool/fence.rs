//! Fences, which tell when work has finished, and the queues that work goes on.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::drained::Drained;
use crate::Result;
use crate::backend::{RawEvent, RawStream, VirtualMemory};
use crate::sync::{AtomicBool, AtomicU64, Mutex, Ordering};
use crate::unwind::{Deferred, log};

/// Where a launch's work runs.
#[derive(Clone, Copy, Debug)]
pub struct Queue {
    stream: Option<RawStream>,
    id: Option<u64>,
}

impl Queue {
    /// The calling thread: the work is over when the closure that does it returns.
    pub const CALLER: Self = Self { stream: None, id: None };

    /// A stream. Launches with the same `id` follow each other at no cost. With no id, a launch
    /// cannot tell its own stream from another, so it adds waits and shares less.
    ///
    /// # Safety
    ///
    /// While this value is in use, `stream` is a live stream of the pool's device that is not
    /// capturing. No other stream ever has this `id`: handles recur, so a handle will not do.
    pub unsafe fn stream(stream: RawStream, id: Option<u64>) -> Self {
        Self { stream: Some(stream), id }
    }

    /// Whether work put on this queue now runs after the fence, with no wait.
    pub(super) fn follows(self, fence: &Fence) -> bool {
        fence.0.as_ref().is_none_or(|point| {
            point.passed.load(Ordering::Acquire) || (self.id.is_some() && point.stream == self.id)
        })
    }

    /// Makes later work on this queue run after the fence.
    pub(crate) fn wait(self, fence: &Fence) -> Result<()> {
        match (&fence.0, self.stream) {
            _ if self.follows(fence) => Ok(()),
            (Some(point), Some(stream)) if point.recorded => {
                // SAFETY: the point owns its event, and this queue's maker vouched for the stream.
                unsafe { point.events.memory.wait_event(stream, point.event) }
            }
            _ => fence.wait(),
        }
    }
}

/// A device's events. They are reused, so that dropping a fence never calls the driver.
pub(super) struct Events {
    memory: Arc<dyn VirtualMemory>,
    spare: Mutex<Vec<RawEvent>>,
    recordings: AtomicU64,
}

impl Events {
    pub(super) fn new(memory: Arc<dyn VirtualMemory>) -> Arc<Self> {
        Arc::new(Self { memory, spare: Mutex::new(Vec::new()), recordings: AtomicU64::new(0) })
    }

    pub(super) fn recordings(&self) -> u64 {
        self.recordings.load(Ordering::Acquire)
    }

    /// Gets a fence ready before any work is enqueued, since this can fail. `old` is used again if
    /// nobody else refers to it, so a warm launch allocates nothing.
    pub(super) fn prepare(
        self: &Arc<Self>,
        queue: Queue,
        old: Option<Fence>,
    ) -> Result<Unrecorded> {
        if queue.stream.is_none() {
            return Ok(Unrecorded { queue, point: None });
        }
        let mut point = old.and_then(|fence| fence.0);
        if point.as_mut().and_then(Arc::get_mut).is_none() {
            let spare = self.spare.lock().pop();
            point = Some(Arc::new(Point {
                event: spare.map_or_else(|| self.memory.create_event(), Ok)?,
                events: self.clone(),
                stream: None,
                order: 0,
                recorded: false,
                passed: AtomicBool::new(false),
            }));
        }
        Ok(Unrecorded { queue, point })
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        let spare = std::mem::take(&mut *self.spare.lock());
        for event in spare {
            // SAFETY: every fence is gone, so nothing else has this event.
            let destroy = || unsafe { self.memory.destroy_event(event) };
            if let Err(error) = destroy().or_else(|_| destroy()) {
                log!(warn, %error, "an event is leaked");
            }
        }
    }
}

struct Point {
    events: Arc<Events>,
    event: RawEvent,
    stream: Option<u64>,
    /// Drawn after the work was enqueued and before the event was recorded. So of two points on one
    /// stream, the one with the higher number covers the other's work, whichever thread made it.
    order: u64,
    /// False if the driver refused to record. Then only an idle device proves the work finished.
    recorded: bool,
    passed: AtomicBool,
}

impl Drop for Point {
    fn drop(&mut self) {
        self.events.spare.lock().push(self.event);
    }
}

/// A fence to be. An unrecorded event reads as passed, so it must not be seen until it is recorded.
pub(crate) struct Unrecorded {
    queue: Queue,
    point: Option<Arc<Point>>,
}

impl Unrecorded {
    /// Makes the fence stand for all work now on the queue. The work cannot be called back, so this cannot fail.
    pub(crate) fn record(self) -> Fence {
        let panics = Deferred::default();
        let fence = self.record_deferring(&panics);
        // Rust leaks a value that is being returned when a destructor panics.
        drop(panics);
        fence
    }

    /// As [`Self::record`], and there is a fence even if the back end panics.
    pub(super) fn record_deferring(mut self, panics: &Deferred) -> Fence {
        if let (Some(point), Some(stream)) = (&mut self.point, self.queue.stream) {
            let point = Arc::get_mut(point).expect("an unrecorded fence is not shared");
            point.stream = self.queue.id;
            point.order = point.events.recordings.fetch_add(1, Ordering::AcqRel);
            point.passed = AtomicBool::new(false);
            // SAFETY: the point owns its event, and the queue's maker vouched for the stream.
            let recorded =
                panics.call(|| unsafe { point.events.memory.record_event(point.event, stream) });
            point.recorded = recorded.inspect_err(|error| log!(warn, %error, "no fence")).is_ok();
        }
        Fence(self.point)
    }
}

/// The end of some work on a queue. The default one has passed.
#[derive(Clone, Default)]
pub struct Fence(Option<Arc<Point>>);

impl Fence {
    /// Whether the work has finished.
    pub fn poll(&self) -> Result<bool> {
        let Some(point) = self.unpassed() else { return Ok(true) };
        if !point.recorded {
            return self.wait().map(|()| true);
        }
        // SAFETY: the point owns its event.
        let passed = unsafe { point.events.memory.query_event(point.event) }?;
        if passed {
            point.passed.store(true, Ordering::Release);
        }
        Ok(passed)
    }

    /// Blocks until the work has finished.
    pub fn wait(&self) -> Result<()> {
        let Some(point) = self.unpassed() else { return Ok(()) };
        if point.recorded {
            // SAFETY: the point owns its event.
            unsafe { point.events.memory.synchronize_event(point.event) }?;
        } else {
            point.events.memory.synchronize()?;
        }
        point.passed.store(true, Ordering::Release);
        Ok(())
    }

    /// Whether some poll or wait has seen it pass. This makes no driver call, so a lock may be held.
    pub(crate) fn has_passed(&self) -> bool {
        self.unpassed().is_none()
    }

    /// As [`Self::has_passed`], with what synchronizes have proved taken into account.
    pub(super) fn is_proved(&self, drained: &Drained) -> bool {
        let Some(point) = self.unpassed() else { return true };
        let is_over = drained.covers(point.stream, point.order);
        if is_over {
            point.passed.store(true, Ordering::Release);
        }
        is_over
    }

    fn unpassed(&self) -> Option<&Point> {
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

/// The end of work on several queues, with at most one fence for each stream.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fences(SmallVec<[Fence; 2]>);

impl Fences {
    /// More fences than this mean many short-lived streams, and are worth a poll to prune.
    const CROWDED: usize = 16;

    pub(crate) fn add(&mut self, fence: &Fence) {
        if !self.0.iter().any(|known| known.covers(fence)) && !fence.has_passed() {
            self.0.retain(|known| !fence.covers(known) && !known.has_passed());
            self.0.push(fence.clone());
        }
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        other.iter().for_each(|fence| self.add(fence));
    }

    /// Leaves only `fence`, which comes after all the others, and returns one of those for reuse.
    pub(super) fn replace(&mut self, fence: Fence) -> Option<Fence> {
        let old = self.0.pop();
        self.0.clear();
        self.0.push(fence);
        old
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Fence> {
        self.0.iter()
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.0.len() > Self::CROWDED
    }

    pub(crate) fn have_passed(&self) -> bool {
        self.iter().all(Fence::has_passed)
    }

    /// Polls every fence, and tells whether all have passed.
    pub(crate) fn poll(&self) -> Result<bool> {
        self.iter().try_fold(true, |all, fence| Ok(fence.poll()? && all))
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.iter().try_for_each(Fence::wait)
    }
}
