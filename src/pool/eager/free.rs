//! Freeing an eager buffer.

use crate::pool::arena::EagerBuffer;
use crate::pool::shared::SharedPool;
use crate::pool::{Fence, PoolState, Queue};
use crate::sync::MutexGuard;
use crate::{Error, Result};

impl SharedPool {
    /// Frees the buffer at `address`, if that is the arena's. No stream and no thread waits for any work.
    pub(crate) fn free_if_eager(&self, queue: Queue, address: u64) -> Option<Result<()>> {
        let mut state = self.lock();
        if !state.arena.contains(address) {
            return None;
        }
        let spare = state.arena.hazards_mut().backlog.take_spare_fence();
        drop(state);
        Some(self.free_eager(queue, address, spare))
    }

    fn free_eager(&self, queue: Queue, address: u64, spare: Option<Fence>) -> Result<()> {
        // An event that is recorded in vain changes nothing, and this way one step under the lock will do.
        let fence = self.events().prepare(queue, spare)?.record();
        let mut state = self.lock();
        while state.check_free(address)?.has_visitors() || state.sleep.is_changing() {
            state = self.wait_for_change(state);
        }
        state.arena.free(address, queue, fence);
        // The buffer is freed, so this call has not failed even if a poll does.
        if let Some(fence) = state.arena.hazards().backlog.fence_to_poll() {
            drop(state);
            let _ = fence.poll();
            state = self.lock();
            state.arena.hazards_mut().shorten_backlog(&fence);
        }
        if state.arena.hazards().are_due_for_pruning() {
            drop(self.poll_hazards(state));
        }
        Ok(())
    }

    /// Forgets the hazards whose work has ended, and returns with the lock held.
    #[cold]
    pub(super) fn poll_hazards(
        &self,
        state: MutexGuard<'_, PoolState>,
    ) -> Result<MutexGuard<'_, PoolState>> {
        let fences = state.arena.hazards().open_fences(&state.proofs);
        drop(state);
        Fence::poll_in_order(fences)?;
        let mut state = self.lock();
        state.arena.hazards_mut().prune();
        Ok(state)
    }
}

impl PoolState {
    /// The eager buffer that starts at `address`.
    fn check_free(&self, address: u64) -> Result<&EagerBuffer> {
        match self.arena.buffer_at(address) {
            None => Err(Error::NotLive { address }),
            Some((start, _)) if start != address => Err(Error::UnknownAddress { address }),
            Some((_, EagerBuffer { region: None, .. })) => {
                let reason = format!("{address:#x} is imported; close the import instead");
                Err(Error::Invalid { what: "free", reason })
            }
            Some((_, buffer)) => Ok(buffer),
        }
    }

    /// Frees every eager buffer, for a pool that is being dropped and whose device is idle.
    pub(crate) fn free_all_eager_buffers(&mut self) {
        for start in self.arena.buffers().map(|(start, _)| start).collect::<Vec<_>>() {
            self.arena.remove_buffer(start, Fence::default());
        }
        self.forget_empty_spans();
    }
}
