//! A series in the checking mode. Its graphs go on using freed buffers, so those keep their memory
//! and their guards for good, and only overruns can be found.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::memory::{Bounds, Checker, GUARD_AFTER};
use crate::plan::ALIGNMENT;
use crate::{Error, Result};

struct GuardedBuffer {
    size: u64,
    is_live: bool,
}

pub(super) struct CheckedSeries {
    checker: Arc<Checker>,
    /// By address.
    buffers: Mutex<BTreeMap<u64, GuardedBuffer>>,
}

impl CheckedSeries {
    pub(super) fn new(checker: Arc<Checker>) -> Self {
        Self { checker, buffers: Mutex::default() }
    }

    /// # Safety
    ///
    /// What `allocate` gives keeps its memory, pauses aside, until this is dropped.
    pub(super) unsafe fn malloc(
        &self,
        size: u64,
        allocate: impl FnOnce(u64) -> Result<u64>,
    ) -> Result<u64> {
        // A revived buffer may take in the padding.
        let start = allocate(size.saturating_add(ALIGNMENT + GUARD_AFTER))?;
        // SAFETY: the caller's promise.
        unsafe { self.checker.watch_in_series(Bounds { start, size }) }?;
        self.buffers.lock().insert(start, GuardedBuffer { size, is_live: true });
        Ok(start)
    }

    pub(super) fn revive(&self, address: u64, size: u64) -> Result<()> {
        let mut buffers = self.buffers.lock();
        let fits =
            |it: &&mut GuardedBuffer| (1..=it.size.next_multiple_of(ALIGNMENT)).contains(&size);
        let buffer = buffers.get_mut(&address).filter(fits);
        let buffer = buffer.ok_or(Error::UnknownAddress { address })?;
        if buffer.is_live {
            return Err(Error::StillLive { address });
        }
        if size > buffer.size {
            // SAFETY: the promise made to `malloc` covers the padding, and a guard after it.
            unsafe { self.checker.watch_in_series(Bounds { start: address, size }) }?;
        }
        *buffer = GuardedBuffer { size: size.max(buffer.size), is_live: true };
        Ok(())
    }

    pub(super) fn free(&self, address: u64) -> Result<()> {
        let mut buffers = self.buffers.lock();
        let buffer = buffers.get_mut(&address).filter(|it| it.is_live);
        buffer.ok_or(Error::NotLive { address })?.is_live = false;
        Ok(())
    }
}

impl Drop for CheckedSeries {
    fn drop(&mut self) {
        self.checker.forget_in_series(self.buffers.get_mut().keys().copied());
    }
}
