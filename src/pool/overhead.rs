//! Device memory that a pool's client holds beside the pool's chunks.

use std::sync::Arc;

use super::Pool;
use super::state::{Shared, State};

/// Memory that the pool counts as reserved and idle: a trim releases it, and so does the budget.
pub(crate) trait Overhead: Send + Sync {
    /// It is called under the pool's lock, so it takes no lock of its own.
    fn bytes(&self) -> u64;

    /// Gives back all that can go.
    fn release(&self);
}

#[allow(dead_code, reason = "only native graphs need it")]
impl Pool {
    pub(crate) fn with_overhead(self, overhead: Arc<dyn Overhead>) -> Self {
        self.0.state.lock().overhead = Some(overhead);
        self
    }

    /// Takes note that the overhead may have grown.
    pub(crate) fn count_overhead(&self) {
        self.0.limit_overhead();
        self.0.state.lock().raise_peak_reserved();
    }
}

impl State {
    fn overhead_bytes(&self) -> u64 {
        self.overhead.as_ref().map_or(0, |overhead| overhead.bytes())
    }

    pub(super) fn reserved_with_overhead(&self) -> u64 {
        self.reserved + self.overhead_bytes()
    }

    pub(super) fn raise_peak_reserved(&mut self) {
        self.peak_reserved = self.peak_reserved.max(self.reserved_with_overhead());
    }
}

impl Shared {
    pub(super) fn release_overhead(&self) {
        let overhead = self.state.lock().overhead.clone();
        if let Some(overhead) = overhead {
            overhead.release();
        }
    }

    /// Releases the overhead if the budget or the release threshold has no room for it.
    pub(super) fn limit_overhead(&self) {
        let state = self.state.lock();
        let (bytes, chunks, options) = (state.overhead_bytes(), &state.chunks, state.options);
        let fits = chunks.committed + bytes <= options.budget
            && chunks.heap.bytes() + bytes <= options.release_threshold;
        drop(state);
        if bytes > 0 && !fits {
            self.release_overhead();
        }
    }
}
