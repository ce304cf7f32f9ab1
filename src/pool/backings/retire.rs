//! Noticing that work has finished, and taking back what it held.

use super::commons::Share;
use super::{BackingKey, PieceId};
use crate::Result;
use crate::pool::shared::SharedPool;
use crate::pool::{Fence, PoolState};
use crate::sync::{self, MutexGuard, Safeguard};

impl SharedPool {
    /// Finds all the memory that is idle by now, and returns with the lock held.
    pub(crate) fn poll_and_retire(&self) -> Result<MutexGuard<'_, PoolState>> {
        let mut state = self.lock();
        state.let_go_of_empty_spans();
        self.poll_from(state)
    }

    /// The same, but the arena goes on holding its empty spans.
    pub(super) fn poll_backings(&self) -> Result<MutexGuard<'_, PoolState>> {
        self.poll_from(self.lock())
    }

    fn poll_from(&self, state: MutexGuard<'_, PoolState>) -> Result<MutexGuard<'_, PoolState>> {
        // A query is a driver call, so copy the fences out first. Each remembers that it passed.
        let mut fences = state.open_fences();
        drop(state);
        // Neighbouring spans mostly have the same one.
        fences.dedup_by(|a, b| a.is_same(b));
        for fence in fences {
            fence.poll()?;
        }
        let mut state = self.lock();
        state.retire();
        Ok(state)
    }
}

impl PoolState {
    /// The fences that are not known to have passed.
    pub(crate) fn open_fences(&self) -> Vec<Fence> {
        let fences = self.backings.active().iter().flat_map(|&key| self.backings[key].work.iter());
        fences.filter(|fence| !fence.is_proved(&self.proofs)).cloned().collect()
    }

    /// Whether the end of some work, or of a launch under way, could make a chunk idle.
    pub(crate) fn has_work_to_retire(&self) -> bool {
        self.backings.active().iter().any(|&key| !self.backings[key].status.is_anchored())
    }

    /// Acts on the fences that are known to have passed.
    pub(crate) fn retire(&mut self) {
        let mut finished = self.backings.active().to_vec();
        finished.retain(|&key| self.retire_backing(key));
        self.backings.settle(&finished);
        for key in finished {
            self.remove_if_over(key);
        }
    }

    /// Gives up the chunks on which its work has ended, and tells whether all its work has.
    fn retire_backing(&mut self, key: BackingKey) -> bool {
        let record = &self.backings[key];
        let is_claimed = record.status.is_claimed() && sync::is_on(Safeguard::Retire);
        if is_claimed || !record.work.launches().have_passed() {
            return false;
        }
        // Read once: another thread may see a fence pass at any moment.
        let visits_have_passed = record.work.visits().have_passed();
        for index in record.to_retire.to_vec() {
            if visits_have_passed || !self.backings[key].live.any_on(index) {
                self.retire_piece(PieceId { backing: key, index });
            }
        }
        visits_have_passed
    }

    /// Its chunks become idle. They stay under it for the next launch, if there can be one.
    pub(super) fn retire_piece(&mut self, piece: PieceId) {
        let record = &mut self.backings[piece.backing];
        record.to_retire.remove(piece.index);
        if record.status.is_destroyed() {
            while let Some(&tile) = self.backings[piece.backing].tiling.of(piece.index).last() {
                self.remove_tile(piece, tile.chunk());
            }
            return;
        }
        if record.nooks.contains(piece.index) {
            record.status.note_lost_chunk();
            return self.set_nook_share(piece, Share::Idle);
        }
        for tile in record.tiling.of(piece.index) {
            if self.pages.holder(tile.chunk()) == Some(piece) {
                self.pages.make_idle(tile.chunk());
                record.status.note_lost_chunk();
            }
        }
    }

    /// Forgets a settled backing that has no handle and no live buffer.
    pub(super) fn remove_if_over(&mut self, key: BackingKey) {
        let record = &self.backings[key];
        if record.status.is_destroyed() && !record.live.any_live() {
            for base in self.backings.remove(key).reservations {
                self.addresses.remove_occupant(base, key);
            }
        }
    }
}
