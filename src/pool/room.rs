//! Giving memory up when something outside the pool runs out, as the vendors' graph pools do.

use std::time::Instant;

use super::Pool;
use super::lease::LINGER_POLL;
use super::pressure::Turn;
use crate::{Error, Result, hip_code};

fn ran_out<T>(outcome: &Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.hip_code() == hip_code::OUT_OF_MEMORY)
}

#[allow(dead_code, reason = "only the pool's clients need it, and loom builds the pool alone")]
impl Pool {
    /// Runs `attempt`, which takes at least `needed` bytes from the driver and does not launch.
    ///
    /// If that runs out of memory, the pool releases what is idle and it runs again. If that is not
    /// enough, the pool waits for its work, up to its patience, and does so once more.
    pub(crate) fn making_room<T>(
        &self,
        needed: u64,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let first = attempt();
        if !ran_out(&first) || !self.could_make_room(needed) {
            return first;
        }
        // With the turn, no launch takes the memory back before the attempt gets it.
        let mut turn = None;
        self.0.try_turn(&mut self.0.state.lock(), &mut turn);
        if self.trim().is_err() {
            return first;
        }
        let second = attempt();
        if !ran_out(&second) || self.await_rest(&mut turn).and_then(|()| self.trim()).is_err() {
            return second;
        }
        attempt()
    }

    /// Makes the same room beforehand. ROCm 7.2's stream-ordered allocator needs that: once it has run
    /// out it keeps failing, and can hang.
    pub(crate) fn make_room_for(&self, needed: u64) {
        if self.0.state.lock().reserved_with_overhead() == 0 {
            return;
        }
        let look = || match self.0.memory.free_bytes()? {
            available if available < needed => Err(Error::OutOfMemory { needed, available }),
            _ => Ok(()),
        };
        // The allocation gives the answer.
        let _ = self.making_room(needed, look);
    }

    /// Releases all that it can, for a launch that will try again.
    pub(crate) fn make_room(&self) -> Result<()> {
        let mut turn = None;
        self.await_rest(&mut turn).and_then(|()| self.trim())
    }

    fn could_make_room(&self, needed: u64) -> bool {
        let held = self.0.state.lock().reserved_with_overhead();
        held > 0 && self.0.memory.free_bytes().is_ok_and(|free| needed <= free.saturating_add(held))
    }

    /// Waits for the turn, and until no launch is under way or unfinished, or patience runs out.
    fn await_rest<'a>(&'a self, turn: &mut Option<Turn<'a>>) -> Result<()> {
        let began = Instant::now();
        loop {
            let mut state = self.0.retire()?;
            self.0.try_turn(&mut state, turn);
            let mut tenants = state.tenants.values();
            let is_busy = tenants.any(|it| !it.anchored && (it.claimed || it.unsettled));
            if (turn.is_some() && !is_busy) || began.elapsed() >= state.options.patience {
                return Ok(());
            }
            drop(state);
            std::thread::sleep(LINGER_POLL);
        }
    }
}
