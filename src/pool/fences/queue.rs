//! The queues that work goes on.

use std::sync::Arc;

use super::{Fence, FencePoint};
use crate::Result;
use crate::backend::RawStream;
use crate::sync::Ordering;

/// With both vendors, this handle names another stream on each thread.
const PER_THREAD: RawStream = RawStream(2);

/// Where a launch's work runs.
#[derive(Clone, Copy, Debug)]
pub struct Queue {
    stream: Option<RawStream>,
    id: Option<u64>,
}

/// Tells streams apart well enough to learn a program's habits. It proves no order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StreamName(Option<u64>);

impl StreamName {
    pub(super) fn of(handle: Option<RawStream>, id: Option<u64>) -> Self {
        Self(id.or(handle.map(|handle| handle.0)))
    }
}

impl Queue {
    /// The calling thread: the work is over when the closure that does it returns.
    pub const CALLER: Self = Self { stream: None, id: None };

    /// A stream. Launches with the same `id` follow each other at no cost. With no id, a launch
    /// cannot be sure of its own stream, so it is ordered after all earlier work on its memory.
    ///
    /// # Safety
    ///
    /// While this value is in use, `stream` is a live stream of the pool's device that is not
    /// capturing. No other stream ever has this `id`: handles recur, so a handle will not do.
    pub unsafe fn stream(stream: RawStream, id: Option<u64>) -> Self {
        Self { stream: Some(stream), id }
    }

    pub(super) fn raw(self) -> Option<RawStream> {
        self.stream
    }

    pub(crate) fn id(self) -> Option<u64> {
        self.id
    }

    pub(crate) fn name(self) -> StreamName {
        StreamName::of(self.stream, self.id)
    }

    /// Whether work put on this queue now runs after the fence already.
    pub(crate) fn follows(self, fence: &Fence) -> bool {
        fence.0.as_ref().is_none_or(|point| {
            point.passed.load(Ordering::Acquire) || (self.id.is_some() && point.stream == self.id)
        })
    }

    /// Whether ordering this queue after the fence is likely to hold nothing up. Without ids, an equal
    /// handle nearly always means the same stream.
    pub(crate) fn seems_to_follow(self, fence: &Fence) -> bool {
        let handle = self.stream.filter(|&it| self.id.is_none() && it != PER_THREAD);
        let has_handle = |point: &Arc<FencePoint>| handle.is_some() && point.handle == handle;
        self.follows(fence) || fence.0.as_ref().is_some_and(has_handle)
    }

    /// Makes later work on this queue run after the fence.
    pub(crate) fn order_after(self, fence: &Fence) -> Result<()> {
        match (&fence.0, self.stream) {
            _ if self.follows(fence) => Ok(()),
            (Some(point), Some(stream)) if point.recorded => {
                // SAFETY: the point owns its event, and this queue's maker vouched for the stream.
                unsafe { point.events.memory().wait_event(stream, point.event) }
            }
            _ => fence.wait(),
        }
    }
}
