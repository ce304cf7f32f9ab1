//! Giving memory up when something outside the pool runs out, as the vendors' graph pools do.

use std::time::Instant;

use super::Pool;
use super::backings::PATIENT_POLL;
use super::turn::Turn;
use crate::{Error, Result, hip_code};

fn ran_out<T>(outcome: &Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.hip_code() == hip_code::OUT_OF_MEMORY)
}

#[allow(dead_code, reason = "only native graphs need some of these")]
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
        let mut turn = Turn::new(self.shared());
        turn.try_take(&mut self.shared().lock());
        if self.trim_hard().is_err() {
            return first;
        }
        let second = attempt();
        if !ran_out(&second) || self.wait_and_trim(&mut turn).is_err() {
            return second;
        }
        attempt()
    }

    /// Makes the same room beforehand. ROCm 7.2's stream-ordered allocator needs that: once it has run
    /// out it keeps failing, and can hang.
    pub(crate) fn make_room_for(&self, needed: u64) {
        if self.shared().lock().pages.reserved_with_overhead() == 0 {
            return;
        }
        let look = || match self.shared().memory().free_bytes()? {
            available if available < needed => Err(Error::OutOfMemory { needed, available }),
            _ => Ok(()),
        };
        // The allocation gives the answer.
        let _ = self.making_room(needed, look);
    }

    /// Releases all that it can, for a launch that will try again.
    pub(crate) fn make_room(&self) -> Result<()> {
        self.wait_and_trim(&mut Turn::new(self.shared()))
    }

    fn trim_hard(&self) -> Result<()> {
        self.trim()?;
        let overhead = self.shared().lock().pages.overhead();
        if let Some(overhead) = overhead {
            overhead.release_under_pressure();
        }
        Ok(())
    }

    fn could_make_room(&self, needed: u64) -> bool {
        let held = self.shared().lock().pages.reserved_with_overhead();
        held > 0
            && self
                .shared()
                .memory()
                .free_bytes()
                .is_ok_and(|free| needed <= free.saturating_add(held))
    }

    /// Waits for the turn and until no launch is under way or unfinished, or until patience runs
    /// out. Then it trims.
    fn wait_and_trim(&self, turn: &mut Turn<'_>) -> Result<()> {
        let began = Instant::now();
        loop {
            let mut state = self.shared().poll_and_retire()?;
            turn.try_take(&mut state);
            let is_at_rest = turn.is_mine() && !state.has_work_to_retire();
            let is_out_of_patience = began.elapsed() >= state.patience;
            drop(state);
            if is_at_rest || is_out_of_patience {
                return self.trim_hard();
            }
            std::thread::sleep(PATIENT_POLL);
        }
    }
}
