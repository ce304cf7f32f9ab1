//! How much ROCm may allocate on streams before the devices' free memory is looked at again.
//!
//! Its allocator must not run out while graphmem has memory to give, and a look costs far more than
//! passing a call on. So one look also serves the small allocations that follow it at once. It is void
//! after any other call of ours that may take memory, and after one tick of the kernel's clock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::runtime::Runtime;

/// What an allocation may cost the device beyond its size.
const ROUNDING: u64 = 2 << 20;

/// A look serves for this part of what was free. It misleads only if all the rest goes unseen in that tick.
const PARTS: u64 = 64;

pub(crate) struct Headroom {
    bytes: AtomicU64,
    /// The tick of the last look.
    looked_at: AtomicU64,
}

impl Headroom {
    pub(crate) const fn new() -> Self {
        Self { bytes: AtomicU64::new(0), looked_at: AtomicU64::new(0) }
    }

    /// Whether `size` bytes fit on each device that is served. They then count as taken.
    #[inline]
    pub(crate) fn covers(&self, runtime: &Runtime, size: u64) -> bool {
        let (cost, now) = (size.saturating_add(ROUNDING), tick());
        if self.looked_at.load(Relaxed) == now && self.take(cost) {
            return true;
        }
        self.look(runtime, now, cost) >= cost
    }

    /// After a call that may have taken memory.
    #[inline]
    pub(crate) fn forget(&self) {
        // Most often there is none, and threads that only read share the cache line.
        if self.bytes.load(Relaxed) != 0 {
            self.bytes.store(0, Relaxed);
        }
    }

    fn take(&self, cost: u64) -> bool {
        self.bytes.try_update(Relaxed, Relaxed, |bytes| bytes.checked_sub(cost)).is_ok()
    }

    /// Returns the least that any of them has free.
    #[cold]
    fn look(&self, runtime: &Runtime, now: u64, cost: u64) -> u64 {
        let served = runtime.all();
        let free = served.iter().map(|it| it.backend().free_bytes().unwrap_or(0));
        let least = free.min().unwrap_or(u64::MAX);
        self.bytes.store((least / PARTS).saturating_sub(cost), Relaxed);
        self.looked_at.store(now, Relaxed);
        least
    }
}

/// A time that changes every 1 to 10 ms, and takes a few nanoseconds to read.
fn tick() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the output is valid, and Linux has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
