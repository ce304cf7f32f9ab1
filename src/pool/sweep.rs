//! Giving mappings, chunks and reservations back to the driver, outside the lock.

use super::state::{Shared, State};
use super::tenant::Mapping;
use crate::backend::RawChunk;
use crate::unwind::{Deferred, log};
use crate::{Error, Result};

/// What nothing uses any more, but the driver still has.
#[derive(Default)]
pub(super) struct Garbage {
    pub(super) mappings: Vec<(u64, Mapping)>,
    pub(super) chunks: Vec<(RawChunk, u64)>,
    pub(super) reservations: Vec<(u64, u64)>,
    /// Doomed chunks not yet released: listed here, waiting for their mappings, or being swept.
    pub(super) doomed: usize,
    /// Threads that have taken garbage off these lists, and have yet to report.
    pub(super) sweepers: usize,
}

impl Garbage {
    pub(super) fn is_listed(&self) -> bool {
        !(self.mappings.is_empty() && self.chunks.is_empty() && self.reservations.is_empty())
    }
}

/// Tries `remove` on every item, and returns those that went and those that stay.
fn try_each<T>(
    items: Vec<T>,
    panics: &Deferred,
    failure: &mut Option<Error>,
    remove: impl Fn(&T) -> Result<()>,
) -> (Vec<T>, Vec<T>) {
    items.into_iter().partition(|item| {
        panics.call(|| remove(item)).map_err(|error| failure.get_or_insert(error)).is_ok()
    })
}

impl Shared {
    /// Sweeps all listed garbage, and then waits for other sweepers until `done` holds.
    ///
    /// A sweeper waits for nothing while it has garbage in hand, so a claim may be held across this.
    pub(super) fn sweep(&self, done: impl Fn(&State) -> bool) -> Result<()> {
        let panics = Deferred::default();
        let mut state = self.state.lock();
        loop {
            if !state.garbage.is_listed() {
                if done(&state) || state.garbage.sweepers == 0 {
                    return Ok(());
                }
                state = self.changed.wait(state);
                continue;
            }
            let mappings = std::mem::take(&mut state.garbage.mappings);
            let chunks = std::mem::take(&mut state.garbage.chunks);
            let reservations = std::mem::take(&mut state.garbage.reservations);
            state.garbage.sweepers += 1;
            drop(state);

            let (memory, mut failure) = (&self.memory, None);
            let mappings = try_each(mappings, &panics, &mut failure, |&(address, mapping)| {
                // SAFETY: only an idle mapping becomes garbage, and we alone took it off the list.
                unsafe { memory.unmap(address, mapping.size) }
            });
            let chunks = try_each(chunks, &panics, &mut failure, |&(raw, size)| {
                // SAFETY: a chunk is listed once its last mapping is gone.
                unsafe { memory.release(raw, size) }
            });
            let reservations = try_each(reservations, &panics, &mut failure, |&(base, size)| {
                // SAFETY: a reservation is listed once it has no owner, tenant or mapping.
                unsafe { memory.unreserve(base, size) }
            });

            state = self.state.lock();
            state.garbage.mappings.extend(mappings.1);
            state.garbage.chunks.extend(chunks.1);
            state.garbage.reservations.extend(reservations.1);
            mappings.0.into_iter().for_each(|(address, mapping)| state.unmapped(address, mapping));
            state.garbage.doomed -= chunks.0.len();
            state.reserved -= chunks.0.iter().map(|&(_, size)| size).sum::<u64>();
            state.garbage.sweepers -= 1;
            self.changed.notify_all();
            if let Some(error) = failure {
                drop(state);
                log!(warn, %error, "garbage stays listed, for the next sweep");
                return Err(error);
            }
        }
    }
}

impl State {
    fn unmapped(&mut self, address: u64, mapping: Mapping) {
        self.chunks.all[mapping.chunk].mappings -= 1;
        self.release_if_unmapped(mapping.chunk);
        let (base, region) = self.region_mut(address);
        region.stale -= 1;
        self.unreserve_if_unused(base);
    }
}
