//! What the library's other layers ask of the pool, beyond its public calls.

use std::ops::Range;
use std::sync::Arc;

use super::backings::ExportedPiece;
use super::fences::Unrecorded;
use super::{Overhead, Pool, Queue};
use crate::Result;
use crate::backend::VirtualMemory;

/// A buffer's chunk, which stays under its addresses and serves nobody else until this is dropped.
#[derive(Debug)]
#[allow(dead_code, reason = "the tests also build the pool without its clients")]
pub(crate) struct ExportedMemory {
    pool: Pool,
    pub(crate) piece: ExportedPiece,
}

impl Drop for ExportedMemory {
    fn drop(&mut self) {
        self.pool.shared().lock().end_export(&self.piece);
    }
}

#[allow(dead_code, reason = "the tests also build the pool without its clients")]
impl Pool {
    pub(crate) fn memory(&self) -> &dyn VirtualMemory {
        self.shared().memory()
    }

    /// Keeps the memory of the whole, live buffer at `address` as it is.
    pub(crate) fn keep_for_export(&self, address: u64) -> Result<ExportedMemory> {
        loop {
            let mut state = self.shared().lock_awake()?;
            // A launch under way there may be about to make the buffer live, to free it, or to move it.
            let reservation = state.addresses.reservation_at(address);
            if reservation.is_none_or(|it| !state.has_claim_in(it.start)) {
                let piece = state.begin_export(address)?;
                return Ok(ExportedMemory { pool: self.clone(), piece });
            }
            drop(self.shared().wait_for_change(state));
        }
    }

    /// Fails if the pool is paused.
    pub(crate) fn check_awake(&self) -> Result<()> {
        self.shared().lock_awake().map(drop)
    }

    /// How often it has been paused.
    pub(crate) fn pauses(&self) -> u64 {
        self.shared().lock().pauses
    }

    /// Whether `address` is the arena's or an import's, live or not.
    pub(crate) fn is_eager(&self, address: u64) -> bool {
        self.shared().lock().arena.contains(address)
    }

    /// As [`Self::free`], if `address` is the arena's.
    pub(crate) fn free_if_eager(&self, queue: Queue, address: u64) -> Option<Result<()>> {
        self.shared().free_if_eager(queue, address)
    }

    /// The bytes of the live buffer that contains `address`: a graph's, an eager or an imported one.
    pub(crate) fn live_bytes(&self, address: u64) -> Result<Range<u64>> {
        self.shared().lock().live_bytes(address)
    }
}

impl Pool {
    /// Calls `wait`, which must return only when all work on the stream with this id has finished,
    /// or with no id, all work on the device. Then it applies the release threshold.
    pub(crate) fn drain(
        &self,
        stream: Option<u64>,
        wait: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let fences = self.shared().events().recordings();
        wait()?;
        self.shared().lock().proofs.add(stream, fences);
        // A failure to release is not the caller's, and is retried later.
        let _ = self.apply_threshold();
        Ok(())
    }

    /// As [`Self::collect`], but free of charge unless a threshold asks for memory to go back.
    pub(crate) fn apply_threshold(&self) -> Result<()> {
        let may_have_surplus = self.shared().lock().pages.may_have_surplus();
        if may_have_surplus { self.collect() } else { Ok(()) }
    }

    pub(crate) fn can_alias(&self) -> bool {
        self.shared().memory().can_alias()
    }

    pub(crate) fn reservation_count(&self) -> usize {
        self.shared().lock().addresses.reservation_count()
    }

    /// Whether the pool could grow by `bytes` with no thought: it has no budget, and the device has room.
    pub(crate) fn can_spare(&self, bytes: u64) -> bool {
        let has_budget = self.shared().lock().pages.budget() != u64::MAX;
        !has_budget
            && (bytes == 0 || self.shared().memory().free_bytes().is_ok_and(|it| it >= bytes))
    }

    /// Waits for all work on the device, including work that the pool never saw.
    pub(crate) fn synchronize_device(&self) -> Result<()> {
        self.shared().memory().synchronize()
    }

    /// A fence to record on `queue`, for work that touches no graph memory.
    pub(crate) fn prepare_fence(&self, queue: Queue) -> Result<Unrecorded> {
        self.shared().events().prepare(queue, None)
    }
}

#[allow(dead_code, reason = "only native graphs need these")]
impl Pool {
    /// Whether a buffer at `address` is live, or will be after a launch of some backing.
    pub(crate) fn has_escape_at(&self, address: u64) -> bool {
        self.shared().lock().has_escape_at(address)
    }

    pub(crate) fn with_overhead(self, overhead: Arc<dyn Overhead>) -> Self {
        self.shared().lock().pages.set_overhead(overhead);
        self
    }

    /// Takes note that the overhead may have grown.
    pub(crate) fn count_overhead(&self) {
        self.shared().limit_overhead();
        self.shared().lock().pages.raise_peak_reserved();
    }
}
