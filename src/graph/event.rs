//! Events, which order one stream after another, in a capture or outside.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::capture::{Capture, Recording};
use super::params::forbid_in_host_fn;
use super::{Device, Stream};
use crate::plan::NodeId;
use crate::pool::Fence;
use crate::{CaptureError, Result};

#[derive(Clone)]
enum Mark {
    Work(Fence),
    Captured(Arc<Capture>, Vec<NodeId>),
}

/// A point in a stream's work. Until it is recorded, it has passed.
pub struct Event {
    device: Device,
    mark: Mutex<Mark>,
}

impl Event {
    /// An event for the streams of `device`.
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), mark: Mutex::new(Mark::Work(Fence::default())) }
    }

    /// Whether the work before it has finished.
    pub fn has_passed(&self) -> Result<bool> {
        self.fence()?.poll()
    }

    /// Waits for the work before it.
    pub fn synchronize(&self) -> Result<()> {
        self.fence()?.wait()
    }

    fn fence(&self) -> Result<Fence> {
        forbid_in_host_fn("an event")?;
        match &*self.mark.lock() {
            Mark::Work(fence) => Ok(fence.clone()),
            Mark::Captured(..) => Err(CaptureError::CapturedEvent.into()),
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("device", &self.device).finish_non_exhaustive()
    }
}

impl Stream {
    /// Makes `event` stand for the work now on this stream.
    pub fn record(&self, event: &Event) -> Result<()> {
        forbid_in_host_fn("record")?;
        self.device.check_owns(&event.device, "event")?;
        let capture = self.lane.capture.lock().clone();
        let tail = |slot: &mut Option<Recording>| Some(slot.as_mut()?.tail(self.lane.id).clone());
        let tail = capture.as_ref().map_or(Ok(None), |capture| capture.with(tail))?;
        let mark = match capture.zip(tail) {
            Some((capture, tail)) => Mark::Captured(capture, tail),
            None => Mark::Work(self.fence()?),
        };
        *event.mark.lock() = mark;
        Ok(())
    }

    /// Makes later work on this stream wait for what `event` stands for now. If that is a point in a
    /// capture, this stream joins the capture.
    pub fn wait(&self, event: &Event) -> Result<()> {
        forbid_in_host_fn("wait")?;
        self.device.check_owns(&event.device, "event")?;
        let mark = event.mark.lock().clone();
        match mark {
            Mark::Work(fence) if !self.is_capturing() => self.queue().wait(&fence),
            Mark::Work(fence) if fence.poll()? => Ok(()),
            Mark::Work(_) => Err(CaptureError::Isolation.into()),
            Mark::Captured(capture, nodes) => {
                let mut slot = self.lane.capture.lock();
                let other = slot.as_ref().filter(|ours| !Arc::ptr_eq(ours, &capture));
                if other.is_some_and(|other| other.is_open()) {
                    return Err(CaptureError::Merge.into());
                }
                let joined = capture.with(|it| it.as_mut().map(|it| it.join(self.lane.id, &nodes)));
                joined?.ok_or(CaptureError::CapturedEvent)?;
                *slot = Some(capture);
                Ok(())
            }
        }
    }
}
