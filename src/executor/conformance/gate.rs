//! A host function that holds a stream up, so that the check knows what has not finished.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::CheckRig;
use crate::Result;
use crate::backend::RawStream;

/// How long anything may take that should not block. It is generous, for a loaded machine.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Long enough for whatever does not wait to get ahead.
pub(super) const HEAD_START: Duration = Duration::from_millis(50);

#[derive(Default)]
struct GateState {
    is_open: bool,
    has_ended: bool,
    /// It ran out of time with nobody opening it, so the checking thread was blocked.
    was_forced: bool,
}

/// Once it is open, its function lingers and ends.
#[derive(Clone, Default)]
pub(super) struct Gate(Arc<(Mutex<GateState>, Condvar)>);

impl Gate {
    pub(super) fn enqueue(rig: &dyn CheckRig, stream: RawStream) -> Result<Self> {
        let (gate, checker) = (Self::default(), thread::current().id());
        let copy = gate.clone();
        let hold = move || {
            // A runtime may run its work at once, on the calling thread.
            if thread::current().id() != checker {
                copy.hold();
            }
            copy.end();
        };
        rig.call(stream, Box::new(hold))?;
        Ok(gate)
    }

    /// A gate that holds nothing up, and only tells when the stream has reached it.
    pub(super) fn enqueue_open(rig: &dyn CheckRig, stream: RawStream) -> Result<Self> {
        let gate = Self::default();
        let copy = gate.clone();
        rig.call(stream, Box::new(move || copy.end()))?;
        Ok(gate)
    }

    fn hold(&self) {
        let (state, changed) = &*self.0;
        let mut state = state.lock();
        changed.wait_while_for(&mut state, |it| !it.is_open, TIME_LIMIT);
        state.was_forced = !state.is_open;
        drop(state);
        thread::sleep(HEAD_START);
    }

    fn end(&self) {
        self.0.0.lock().has_ended = true;
        self.0.1.notify_all();
    }

    pub(super) fn open(&self) {
        self.0.0.lock().is_open = true;
        self.0.1.notify_all();
    }

    pub(super) fn has_ended(&self) -> bool {
        self.0.0.lock().has_ended
    }

    pub(super) fn was_forced(&self) -> bool {
        self.0.0.lock().was_forced
    }

    /// Waits up to the time limit, and tells whether it has ended.
    pub(super) fn ends_in_time(&self) -> bool {
        let (state, changed) = &*self.0;
        let mut state = state.lock();
        changed.wait_while_for(&mut state, |it| !it.has_ended, TIME_LIMIT);
        state.has_ended
    }
}
