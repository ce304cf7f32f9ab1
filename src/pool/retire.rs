//! Noticing that work has finished, and taking back what it held.

use super::chunk::User;
use super::fence::Fence;
use super::free_heap::Shelf;
use super::state::{Shared, State};
use super::tenant::TenantKey;
use crate::Result;
use crate::sync::MutexGuard;

impl Shared {
    /// Polls every open fence, retires what has finished, and returns with the lock held.
    pub(super) fn retire(&self) -> Result<MutexGuard<'_, State>> {
        // A query is a driver call, so copy the fences out first. Each remembers that it passed.
        let fences = self.state.lock().open_fences();
        fences.iter().try_for_each(|fence| fence.poll().map(drop))?;
        drop(fences);
        let mut state = self.state.lock();
        state.retire();
        Ok(state)
    }
}

impl State {
    pub(super) fn open_fences(&self) -> Vec<Fence> {
        let tenants = self.unsettled.iter().map(|&key| &self.tenants[key]);
        let fences = tenants.flat_map(|tenant| tenant.launches.iter().chain(tenant.visits.iter()));
        fences.filter(|fence| !fence.is_proved(&self.drained)).cloned().collect()
    }

    /// Acts on the fences that are known to have passed.
    pub(super) fn retire(&mut self) {
        let mut unsettled = std::mem::take(&mut self.unsettled);
        unsettled.retain(|&key| !self.settle(key));
        self.unsettled = unsettled;
    }

    /// Frees the tenant's idle chunks, and tells whether nothing is left to wait for.
    pub(super) fn settle(&mut self, key: TenantKey) -> bool {
        let tenant = &self.tenants[key];
        if tenant.claimed || !tenant.launches.have_passed() {
            return false;
        }
        // Read once: another thread may see a fence pass at any moment.
        let visits_passed = tenant.visits.have_passed();
        let destroyed = tenant.handles == 0;
        for piece in 0..tenant.tiles.len() {
            let tenant = &self.tenants[key];
            if tenant.keeps(piece) || (tenant.escapes.lies_on(piece) && !visits_passed) {
                continue;
            }
            let user = User { tenant: key, piece };
            for index in (0..tenant.tiles[piece].len()).rev() {
                let chunk = self.tenants[key].tiles[piece][index].chunk;
                if destroyed {
                    self.remove_tile(user, chunk);
                } else if self.chunks.all[chunk].holder == Some(user) {
                    self.chunks.update(chunk, |chunk| chunk.holder = None);
                    self.tenants[key].warm = false;
                }
            }
        }
        let tenant = &mut self.tenants[key];
        tenant.unsettled = !visits_passed;
        if destroyed && visits_passed && !tenant.escapes.any_live() {
            self.remove_tenant(key);
        }
        visits_passed
    }

    fn remove_tenant(&mut self, key: TenantKey) {
        for base in self.tenants.remove(key).expect("an unsettled tenant exists").reservations {
            self.region_mut(base).1.tenants.retain(|other| *other != key);
            self.unreserve_if_unused(base);
        }
    }

    /// Dooms idle chunks until at most `keep` bytes of them are left, unused ones first.
    pub(super) fn shed(&mut self, keep: u64) {
        for shelf in [Shelf::Unmapped, Shelf::Shared] {
            while self.chunks.heap.bytes() > keep {
                let excess = self.chunks.heap.bytes() - keep;
                let Some((_, key)) = self.chunks.heap.covering(shelf, excess, |_| true) else {
                    break;
                };
                self.doom(key);
            }
        }
    }

    /// Dooms the idle chunks that the release threshold and the budget do not allow.
    pub(super) fn shed_excess(&mut self) {
        let room = self.options.budget.saturating_sub(self.chunks.held());
        self.shed(self.options.release_threshold.min(room));
    }
}
