//! Making fences from the driver's events.

use std::sync::Arc;

use super::{Fence, FencePoint, Queue};
use crate::Result;
use crate::backend::{RawEvent, VirtualMemory};
use crate::sync::{AtomicBool, AtomicU64, Mutex, Ordering};
use crate::unwind::{Deferred, log};

/// A device's events. They are reused, so that dropping a fence never calls the driver.
pub(crate) struct EventStock {
    memory: Arc<dyn VirtualMemory>,
    spare: Mutex<Vec<RawEvent>>,
    recordings: AtomicU64,
}

impl EventStock {
    pub(crate) fn new(memory: Arc<dyn VirtualMemory>) -> Arc<Self> {
        Arc::new(Self { memory, spare: Mutex::new(Vec::new()), recordings: AtomicU64::new(0) })
    }

    pub(super) fn memory(&self) -> &dyn VirtualMemory {
        &*self.memory
    }

    /// How many fences have been recorded.
    pub(crate) fn recordings(&self) -> u64 {
        self.recordings.load(Ordering::Acquire)
    }

    /// Gets a fence ready before any work is enqueued, since this can fail. `old` is used again if
    /// nobody else refers to it, so a warm launch allocates nothing.
    pub(crate) fn prepare(
        self: &Arc<Self>,
        queue: Queue,
        old: Option<Fence>,
    ) -> Result<Unrecorded> {
        if queue.raw().is_none() {
            return Ok(Unrecorded { queue, point: None });
        }
        let mut point = old.and_then(|fence| fence.0);
        if point.as_mut().and_then(Arc::get_mut).is_none() {
            let spare = self.spare.lock().pop();
            point = Some(Arc::new(FencePoint {
                event: spare.map_or_else(|| self.memory.create_event(), Ok)?,
                events: self.clone(),
                stream: None,
                handle: None,
                order: 0,
                recorded: false,
                passed: AtomicBool::new(false),
            }));
        }
        Ok(Unrecorded { queue, point })
    }
}

impl Drop for EventStock {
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

impl Drop for FencePoint {
    fn drop(&mut self) {
        self.events.spare.lock().push(self.event);
    }
}

/// A fence to be. An unrecorded event reads as passed, so it must not be seen until it is recorded.
pub(crate) struct Unrecorded {
    queue: Queue,
    point: Option<Arc<FencePoint>>,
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
    pub(crate) fn record_deferring(mut self, panics: &Deferred) -> Fence {
        if let (Some(point), Some(stream)) = (&mut self.point, self.queue.raw()) {
            let point = Arc::get_mut(point).expect("an unrecorded fence is not shared");
            (point.stream, point.handle) = (self.queue.id(), Some(stream));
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
