//! Competing for memory that is short: the turn, and the driver's own out-of-memory.

use super::state::{Shared, State};
use super::tenant::TenantKey;
use crate::{Error, Result, hip_code};

/// The right to go next: no launch that could take memory claims while another has it.
///
/// Dropping it takes the pool's lock.
pub(super) struct Turn<'a>(&'a Shared);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.state.lock().turn_taken = false;
        self.0.changed.notify_all();
    }
}

impl State {
    /// Whether the tenant's launch could take memory that another launch is waiting for.
    pub(super) fn competes(&self, key: TenantKey) -> bool {
        let tenant = &self.tenants[key];
        !(tenant.tiles.is_empty() || tenant.anchored)
    }
}

impl Shared {
    /// Puts the turn in `turn`, unless somebody has it.
    pub(super) fn try_turn<'a>(&'a self, state: &mut State, turn: &mut Option<Turn<'a>>) {
        if !std::mem::replace(&mut state.turn_taken, true) {
            *turn = Some(Turn(self));
        }
    }

    /// The size to hold the pool to after the driver refused memory. Other errors pass through.
    ///
    /// It takes the turn, since the figure holds only while nobody else creates chunks.
    pub(super) fn limit_after<'a>(
        &'a self,
        key: TenantKey,
        error: Error,
        previous: u64,
        turn: &mut Option<Turn<'a>>,
    ) -> Result<u64> {
        if error.hip_code() != hip_code::OUT_OF_MEMORY {
            return Err(error);
        }
        let mut state = self.state.lock();
        loop {
            self.try_turn(&mut state, turn);
            if turn.is_some() && state.chunks.unborn == 0 {
                break;
            }
            state = self.changed.wait(state);
        }
        drop(state);

        let (held, free) = self.measure()?;
        let reported = held.saturating_add(free).min(u64::MAX - 1);
        let state = self.state.lock();
        let least = state.kept_by_others(key) + state.tenants[key].layout.footprint_bytes();
        // A driver may give less than it reports. Then grow only as far as is needed, and then not at all.
        let limits = [reported, least.clamp(held, reported), held];
        limits.into_iter().find(|&limit| limit < previous).ok_or(error)
    }

    /// The bytes that the pool holds and that the driver has left, at one moment.
    fn measure(&self) -> Result<(u64, u64)> {
        // Under the turn the pool only shrinks, so this ends.
        loop {
            self.sweep(|state| state.garbage.doomed == 0)?;
            let held = self.state.lock().reserved;
            let free = self.memory.free_bytes()?;
            let state = self.state.lock();
            if state.reserved == held && state.garbage.doomed == 0 {
                return Ok((held, free));
            }
        }
    }
}
