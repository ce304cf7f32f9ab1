//! The streams that were found to be ours, so that a warm eager call asks the driver less.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::RawStream;
use super::driver::Driver;
use crate::pool::Queue;

const SLOTS: usize = 32;
const NO_STREAM: u64 = u64::MAX;

/// Their ids. A stream never changes its context, and no other ever has its id.
pub(super) struct KnownStreams([AtomicU64; SLOTS]);

impl KnownStreams {
    pub(super) fn new() -> Self {
        Self([const { AtomicU64::new(NO_STREAM) }; SLOTS])
    }

    /// It may push another out.
    pub(super) fn add(&self, id: u64) {
        self.slot(id).store(id, Relaxed);
    }

    /// The stream's queue, if it is one of these and is not capturing.
    ///
    /// # Safety
    ///
    /// The stream is live.
    pub(super) unsafe fn queue(&self, driver: Driver, stream: RawStream) -> Option<Queue> {
        // SAFETY: the caller's promise.
        let id = unsafe { driver.id_unless_capturing(stream) }?;
        // SAFETY: the stream is live and ours, and has that id.
        (self.slot(id).load(Relaxed) == id).then(|| unsafe { Queue::stream(stream, Some(id)) })
    }

    fn slot(&self, id: u64) -> &AtomicU64 {
        &self.0[id as usize % SLOTS]
    }
}
