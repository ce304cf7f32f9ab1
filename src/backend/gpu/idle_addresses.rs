//! Reservations that CUDA's back end keeps for the next graph.
//!
//! Reserving addresses costs the driver more than building a small graph does. CUDA's own memory
//! nodes keep theirs too, even through a trim.

use parking_lot::Mutex;

use crate::Result;
use crate::driver::{Binding, output};

/// They have no memory, so these only keep a process with limited addresses from running out.
const MOST_RANGES: usize = 8;
const LARGEST_RANGE: u64 = 1 << 30;

pub(super) struct IdleAddresses {
    driver: &'static Binding,
    /// The base and the size of each, oldest first.
    ranges: Mutex<Vec<(u64, u64)>>,
}

impl IdleAddresses {
    pub(super) fn new(driver: &'static Binding) -> Self {
        Self { driver, ranges: Mutex::default() }
    }

    /// `alignment` is the same at every call.
    pub(super) fn reserve(&self, size: u64, alignment: u64) -> Result<u64> {
        let kept = self.ranges.lock().extract_if(.., |&mut (_, kept)| kept == size).next();
        if let Some((base, _)) = kept {
            return Ok(base);
        }
        // SAFETY: the output is valid.
        let ask = || output(|out| unsafe { self.driver.reserve(out, size, alignment, 0, 0) });
        ask().or_else(|_| {
            self.give_all_back();
            ask()
        })
    }

    /// # Safety
    ///
    /// The range is from [`Self::reserve`], has no mappings, and is not used again.
    pub(super) unsafe fn unreserve(&self, base: u64, size: u64) -> Result<()> {
        let mut ranges = self.ranges.lock();
        if size <= LARGEST_RANGE && ranges.len() < MOST_RANGES {
            ranges.push((base, size));
            return Ok(());
        }
        drop(ranges);
        // SAFETY: the caller's promise.
        unsafe { self.driver.unreserve(base, size) }.check()
    }

    fn give_all_back(&self) {
        let ranges = std::mem::take(&mut *self.ranges.lock());
        for (base, size) in ranges {
            // SAFETY: it is a whole reservation with no mappings. If this fails, only addresses leak.
            let _ = unsafe { self.driver.unreserve(base, size) };
        }
    }
}

impl Drop for IdleAddresses {
    fn drop(&mut self) {
        self.give_all_back();
    }
}
