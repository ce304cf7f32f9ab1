//! Checking a graph's buffers around each launch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::poison::{self, Suspect};
use super::{Checker, GUARD_AFTER, GUARD_BEFORE};
use crate::memory::{Flat, Nodes};
use crate::plan::Layout;
use crate::pool::{Fence, LaunchOptions, Queue, Watcher};
use crate::{Error, Result};

/// What is known of a buffer once its graph has run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Escapes,
    Freed,
    /// The graph fills its whole words with poison at its free.
    Poisoned,
}

/// The buffers of one exec.
pub(in crate::memory) struct CheckedBuffers {
    checker: Arc<Checker>,
    /// By address. Two copies of a child have the same.
    buffers: BTreeMap<u64, (Suspect, Ending)>,
    reservations: Vec<Range<u64>>,
    exportable: Vec<u64>,
    /// The device cannot set or copy across two mappings.
    needs_whole: bool,
}

impl CheckedBuffers {
    pub(in crate::memory) fn of<G: Nodes>(flat: &Flat<'_, G>, checker: Arc<Checker>) -> Self {
        let (plan, mut buffers) = (flat.plan(), BTreeMap::new());
        for (number, buffer) in plan.buffers().enumerate() {
            let label = plan.label(buffer.node).map(Arc::from);
            let suspect = Suspect { bounds: buffer.into(), label, number: Some(number) };
            let entry = buffers.entry(buffer.address).or_insert((suspect, Ending::Freed));
            if plan.free_of(buffer.node).is_none() {
                entry.1 = Ending::Escapes;
            }
        }
        let reservations = flat.reservations.values().map(|it| it.addresses()).collect();
        let needs_whole = flat.device.facts().needs_whole_escapes;
        Self { checker, buffers, reservations, exportable: flat.exportable.clone(), needs_whole }
    }

    /// The layout with memory of its own under every buffer and guard.
    pub(in crate::memory) fn unshared(&self, layout: &Layout) -> Layout {
        let mut extents = Vec::new();
        for addresses in &self.reservations {
            if let Some((_, (last, _))) = self.buffers.range(addresses.clone()).next_back() {
                let end = last.bounds.bytes().end + GUARD_AFTER;
                extents.push(addresses.start..end.next_multiple_of(layout.page_size()));
            }
        }
        let mut unshared = layout.spread_over(&extents);
        if self.needs_whole {
            unshared.keep_all_whole();
        }
        unshared
    }

    pub(in crate::memory) fn expect_poison(&mut self, address: u64) {
        if let Some((_, ending @ Ending::Freed)) = self.buffers.get_mut(&address) {
            *ending = Ending::Poisoned;
        }
    }

    /// An upload has no second try, so it gets the quarantine's memory first.
    pub(in crate::memory) fn before_upload(&self) {
        self.checker.before_release();
    }

    /// Has `lease` run `enqueue`, waits for the graph, and reports the likeliest culprit of any damage.
    pub(in crate::memory) fn launch(
        &self,
        queue: Queue,
        options: LaunchOptions<'_>,
        enqueue: impl FnOnce() -> Result<()>,
        lease: impl Fn(&mut dyn FnMut() -> Result<()>) -> Result<Fence>,
    ) -> Result<Fence> {
        let checker = &*self.checker;
        let _turn = checker.take_turn();
        checker.wait_for(queue)?;
        checker.verify_all()?;
        // The pool must find these freed, to launch the graph or to refuse it.
        checker.release_freed(|bytes| {
            let mut named = self.reservations.iter().chain(options.used());
            named.any(|it| it.start < bytes.end && bytes.start < it.end)
                || options.freed().contains(&bytes.start)
        })?;

        let (mut enqueue, mut verdict) = (Some(enqueue), Ok(()));
        let fence = loop {
            let outcome = lease(&mut || {
                self.renew_guards(queue)?;
                enqueue.take().expect("no lease follows one that has run it")()?;
                // The graph is running, so the lease must end as one that has succeeded.
                verdict = checker.wait_for(queue).and_then(|()| self.verify(options.freed()));
                Ok(())
            });
            let has_run_out =
                enqueue.is_some() && outcome.as_ref().is_err_and(Error::is_out_of_memory);
            if !(has_run_out && checker.has_quarantine()) {
                break outcome?;
            }
            checker.release_freed(|_| true)?;
        };
        options.freed().iter().for_each(|&address| checker.forget(address));
        verdict?;
        checker.verify_all().map(|()| fence)
    }

    /// It runs under the lease, which has ordered `queue` after the last users of this memory.
    fn renew_guards(&self, queue: Queue) -> Result<()> {
        self.checker.wait_for(queue)?;
        for guard in self.buffers.values().flat_map(|(suspect, _)| guards(suspect)) {
            // SAFETY: the lease covers the guards.
            unsafe { poison::write(self.checker.memory(), &guard) }?;
        }
        Ok(())
    }

    /// It runs under the lease, which also covers the other graphs' buffers that this one frees.
    fn verify(&self, foreign_frees: &[u64]) -> Result<()> {
        let (checker, mut findings) = (&*self.checker, Vec::<(u64, Error)>::new());
        for (suspect, ending) in self.buffers.values() {
            let mut poisoned = guards(suspect).to_vec();
            if *ending == Ending::Poisoned {
                poisoned.push(suspect.bounds.start..suspect.bounds.bytes().end / 4 * 4);
            }
            for bytes in poisoned {
                // SAFETY: the lease covers them.
                if let Some(damage) = unsafe { poison::find_damage(checker.memory(), &bytes) }? {
                    findings.push((suspect.distance_to(&damage), suspect.finding(&damage)));
                    // SAFETY: as above.
                    unsafe { poison::write(checker.memory(), &damage) }?;
                }
            }
            if *ending == Ending::Escapes {
                checker
                    .watch_output(suspect.clone(), self.exportable.contains(&suspect.bounds.start));
            }
        }
        // A long overrun reaches the next buffer's guard too, and the lowest address is its origin.
        if let Some((_, finding)) = findings.into_iter().min_by_key(|(distance, _)| *distance) {
            return Err(finding);
        }
        // SAFETY: the lease covers those that are live.
        foreign_frees.iter().try_for_each(|&address| unsafe { checker.verify_leased(address) })
    }
}

fn guards(suspect: &Suspect) -> [Range<u64>; 2] {
    let Range { start, end } = suspect.bounds.bytes();
    [start - GUARD_BEFORE..start, end..end + GUARD_AFTER]
}
