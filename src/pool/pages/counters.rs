//! The store's bytes, by state. All are running totals, so reading one visits no chunk.

use std::sync::Arc;

use super::{Chunk, Hold, PageStore};

/// Device memory that a client holds beside the chunks. It counts as reserved and idle: a trim
/// releases it, and so does the budget.
pub(crate) trait Overhead: Send + Sync {
    /// It is called under the pool's lock, so it takes no lock of its own.
    fn bytes(&self) -> u64;

    /// Gives back all that can go.
    fn release(&self);

    /// Something has run out of memory, so it gives back more, at some risk of a refused call elsewhere.
    fn release_under_pressure(&self);
}

/// Each chunk is in one of the first four sums, and in at most one of the others.
#[derive(Default)]
pub(super) struct ByteTally {
    idle: u64,
    leased: u64,
    kept: u64,
    doomed: u64,
    uncreated: u64,
    used: u64,
}

#[derive(Default)]
pub(super) struct Peaks {
    in_use: u64,
    reserved: u64,
}

impl ByteTally {
    pub(super) fn add<H>(&mut self, chunk: &Chunk<H>) {
        self.change_sums_of(chunk, |sum| *sum += chunk.size);
    }

    pub(super) fn subtract<H>(&mut self, chunk: &Chunk<H>) {
        self.change_sums_of(chunk, |sum| *sum -= chunk.size);
    }

    pub(super) fn move_bytes<H>(&mut self, bytes: u64, from: Hold<H>, to: Hold<H>) {
        *self.sum_for(&from) -= bytes;
        *self.sum_for(&to) += bytes;
    }

    fn change_sums_of<H>(&mut self, chunk: &Chunk<H>, change: impl Fn(&mut u64)) {
        change(self.sum_for(&chunk.hold));
        if chunk.raw.is_none() {
            change(&mut self.uncreated);
        } else if !chunk.users.is_empty() {
            change(&mut self.used);
        }
    }

    fn sum_for<H>(&mut self, hold: &Hold<H>) -> &mut u64 {
        match hold {
            Hold::Idle => &mut self.idle,
            Hold::Leased(_) => &mut self.leased,
            Hold::Kept(_) => &mut self.kept,
            Hold::Doomed => &mut self.doomed,
        }
    }
}

impl<H: Copy + Ord> PageStore<H> {
    /// All chunks that are not doomed, created or not.
    pub(crate) fn committed_bytes(&self) -> u64 {
        self.idle_bytes() + self.held_bytes()
    }

    pub(crate) fn idle_bytes(&self) -> u64 {
        self.tally.idle
    }

    pub(crate) fn held_bytes(&self) -> u64 {
        self.tally.leased + self.tally.kept
    }

    pub(crate) fn kept_bytes(&self) -> u64 {
        self.tally.kept
    }

    /// The part of the held bytes that is not created yet, and may never be.
    pub(crate) fn uncreated_bytes(&self) -> u64 {
        self.tally.uncreated
    }

    /// The chunks that exist and have a holder.
    pub(crate) fn bytes_in_use(&self) -> u64 {
        self.held_bytes() - self.uncreated_bytes()
    }

    /// The chunks that exist and have a user.
    pub(crate) fn used_bytes(&self) -> u64 {
        self.tally.used
    }

    /// The chunks that the driver has given and not got back.
    pub(crate) fn reserved_bytes(&self) -> u64 {
        self.reserved
    }

    pub(crate) fn reserved_with_overhead(&self) -> u64 {
        self.reserved + self.overhead_bytes()
    }

    pub(crate) fn set_overhead(&mut self, overhead: Arc<dyn Overhead>) {
        self.overhead = Some(overhead);
    }

    pub(crate) fn overhead(&self) -> Option<Arc<dyn Overhead>> {
        self.overhead.clone()
    }

    pub(super) fn overhead_bytes(&self) -> u64 {
        self.overhead.as_ref().map_or(0, |overhead| overhead.bytes())
    }

    pub(crate) fn peak_in_use(&self) -> u64 {
        self.peaks.in_use
    }

    pub(crate) fn peak_reserved(&self) -> u64 {
        self.peaks.reserved
    }

    /// The peaks rise only when a holder says so, which lets work that fails leave them alone.
    pub(crate) fn raise_peak_in_use(&mut self) {
        self.peaks.in_use = self.peaks.in_use.max(self.bytes_in_use());
    }

    pub(crate) fn raise_peak_reserved(&mut self) {
        self.peaks.reserved = self.peaks.reserved.max(self.reserved_with_overhead());
    }

    pub(crate) fn reset_peak_in_use(&mut self) {
        self.peaks.in_use = self.bytes_in_use();
    }

    pub(crate) fn reset_peak_reserved(&mut self) {
        self.peaks.reserved = self.reserved_with_overhead();
    }
}
