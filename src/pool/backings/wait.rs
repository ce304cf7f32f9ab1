//! Trying to claim until it works or cannot. Every wait here happens with nothing claimed.

use std::time::{Duration, Instant};

use super::claim::Claim;
use super::request::Setback;
use super::{BackingKey, LeasePurpose, LeaseRequest};
use crate::pool::PoolState;
use crate::pool::fences::Fences;
use crate::pool::pause::Sleep;
use crate::pool::shared::SharedPool;
use crate::pool::turn::Turn;
use crate::{Error, Result, hip_code};

/// How often a launch may wait for memory and lose it again before others must stand back.
const LOSSES_BEFORE_TURN: u32 = 2;

/// The driver has no wait with a time limit, so such a wait polls at this interval.
pub(crate) const PATIENT_POLL: Duration = Duration::from_micros(100);

impl SharedPool {
    pub(super) fn claim(
        &self,
        request: &mut LeaseRequest<'_>,
        claim: &mut Claim,
        turn: &mut Turn<'_>,
    ) -> Result<()> {
        let mut losses = 0;
        let mut state = self.lock();
        request.polled = false;
        request.patient &= !state.patience.is_zero();
        loop {
            request.has_turn = turn.is_mine();
            let attempt = (state.check_awake_for(request))
                .and_then(|()| state.check_turn(request))
                .and_then(|()| state.try_claim(request, claim));
            let Err(setback) = attempt else { return Ok(()) };
            if matches!(setback, Setback::WaitForWork(_) | Setback::WaitForRivals) {
                losses += 1;
                if losses > LOSSES_BEFORE_TURN {
                    turn.try_take(&mut state);
                }
            }
            match setback {
                Setback::Refuse(error) => return Err(error),
                Setback::TakeTurn if !state.turn_taken => {
                    turn.try_take(&mut state);
                    continue;
                }
                Setback::TakeTurn | Setback::WaitForClaim | Setback::WaitForRivals => {
                    state = self.wait_for_change(state);
                    request.polled = false;
                    continue;
                }
                Setback::Poll => drop(state),
                Setback::PollAlso(fences) => {
                    drop(state);
                    fences.poll()?;
                }
                Setback::WaitForWork(fences) => {
                    drop(state);
                    fences.wait()?;
                }
                Setback::WaitForQueue => {
                    drop(state);
                    self.events().prepare(request.queue, None)?.record().wait()?;
                    request.queue_has_finished = true;
                }
                Setback::WaitPatiently(fences) => {
                    let patience = state.patience;
                    drop(state);
                    let since = *request.patient_since.get_or_insert_with(Instant::now);
                    request.patient = wait_patiently(&fences, since, patience)?;
                }
            }
            state = self.poll_backings()?;
            request.polled = true;
        }
    }

    /// The size to hold the pool to after the driver refused memory. Other errors pass through.
    ///
    /// It takes the turn, since the figure holds only while nobody else creates chunks.
    pub(super) fn limit_after(
        &self,
        error: Error,
        key: BackingKey,
        previous: Option<u64>,
        turn: &mut Turn<'_>,
    ) -> Result<u64> {
        if error.hip_code() != hip_code::OUT_OF_MEMORY {
            return Err(error);
        }
        let mut state = self.lock();
        turn.try_take(&mut state);
        while !turn.is_mine() || state.pages.uncreated_bytes() > 0 {
            state = self.wait_for_change(state);
            turn.try_take(&mut state);
        }
        drop(state);

        let (held, free) = self.measure()?;
        let reported = held.saturating_add(free).min(u64::MAX - 1);
        let state = self.lock();
        let least = state.kept_by_others(key) + state.backings[key].layout.footprint_bytes();
        // A driver may give less than it reports. Then grow only as far as is needed, and then not at all.
        let limits = [reported, least.clamp(held, reported), held];
        limits.into_iter().find(|&limit| limit < previous.unwrap_or(u64::MAX)).ok_or(error)
    }

    /// The bytes that the pool holds and that the driver has left, at one moment.
    fn measure(&self) -> Result<(u64, u64)> {
        // Under the turn the pool only shrinks, so this ends.
        loop {
            self.sweep_doomed()?;
            let held = self.lock().pages.reserved_bytes();
            let free = self.memory().free_bytes()?;
            let state = self.lock();
            if state.pages.reserved_bytes() == held && state.pages.unreleased() == 0 {
                return Ok((held, free));
            }
        }
    }
}

/// Waits for the fences until the patience runs out, and tells whether any is left.
fn wait_patiently(fences: &Fences, since: Instant, patience: Duration) -> Result<bool> {
    while !fences.poll()? && since.elapsed() < patience {
        std::thread::sleep(PATIENT_POLL);
    }
    Ok(since.elapsed() < patience)
}

impl PoolState {
    /// A paused pool takes frees, and work that names none of its memory.
    fn check_awake_for(&self, request: &LeaseRequest<'_>) -> Result<(), Setback> {
        let names_buffers =
            !(request.options.used().is_empty() && request.options.freed().is_empty());
        match (&self.sleep, request.purpose) {
            (Sleep::Awake, _) | (Sleep::Paused(_), LeasePurpose::Free) => Ok(()),
            (_, LeasePurpose::Visit) if !names_buffers => Ok(()),
            (Sleep::Changing, _) => Err(Setback::WaitForClaim),
            (Sleep::Paused(_), _) => Err(Error::Paused.into()),
        }
    }

    /// While another has the turn, only work that cannot take memory goes ahead.
    pub(super) fn check_turn(&self, request: &LeaseRequest<'_>) -> Result<(), Setback> {
        let competes = |key| {
            let record = &self.backings[key];
            !record.layout.pieces().is_empty() && !record.status.is_anchored()
        };
        if self.turn_taken && !request.has_turn && request.purpose.backing().is_some_and(competes) {
            return Err(Setback::WaitForClaim);
        }
        Ok(())
    }
}
