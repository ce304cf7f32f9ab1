//! How many pages the reuse of addresses may cause to be held at once.

use crate::plan::tuning::{DETOURS_PER_PERMILLE, FREE_DETOURS, SLACK_PERMILLE};

#[derive(Debug, Default)]
pub(super) struct Allowance {
    /// The bytes live now, and the most so far, if the nodes run in the order they were made.
    live_bytes: u64,
    most_live_bytes: u64,
    whole_bytes: u64,
}

impl Allowance {
    #[inline]
    pub(super) fn note_alloc(&mut self, size: u64) {
        self.live_bytes += size;
        self.most_live_bytes = self.most_live_bytes.max(self.live_bytes);
    }

    #[inline]
    pub(super) fn note_free(&mut self, size: u64) {
        self.live_bytes -= size;
    }

    pub(super) fn note_whole(&mut self, size: u64) {
        self.whole_bytes = self.whole_bytes.saturating_add(size);
    }

    /// Stops counting the buffers that are live now. Their frees must not be noted.
    pub(super) fn forget_live(&mut self) {
        self.live_bytes = 0;
    }

    /// The limit for a buffer of `size` bytes, after this many detours.
    pub(super) fn pages(&self, size: u64, detours: u64, page_size: u64) -> u64 {
        let peak = self.most_live_bytes.max(self.live_bytes + size);
        let widening = detours.saturating_sub(FREE_DETOURS) / DETOURS_PER_PERMILLE;
        let slack = (peak / 1000).saturating_mul(SLACK_PERMILLE + widening);
        // The memory of a whole buffer can seldom be lent, so giving up addresses would not save it.
        peak.saturating_add(slack).saturating_add(self.whole_bytes) / page_size + 1
    }
}
