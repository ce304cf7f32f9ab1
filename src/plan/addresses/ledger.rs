//! What taking over an idle page would cost in physical memory.
//!
//! A page has the same memory from its first use to its last. If an idle page is never used again,
//! its memory can serve other addresses meanwhile; if it is, it counts as held all along. The ledger
//! keeps the pages held at each past time, and allows a reuse only if they stay within a limit.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use crate::plan::profile::Profile;

/// How often idle pages may be refused before they are given up. A higher peak can still make them free to reuse.
const PATIENCE: u32 = 32;

/// Idle pages, up to the one that keys the entry.
#[derive(Clone, Copy, Debug)]
struct Run {
    first: u64,
    since: u32,
    refusals: u32,
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    idle: BTreeMap<u64, Run>,
    /// Up to `now`, exclusive. Changes at `now` often cancel, so they are summed first.
    held: Profile,
    change_now: i64,
    /// Advances with each alloc that makes pages busy.
    now: u32,
    busy: u64,
    most_busy: u64,
}

impl Ledger {
    pub(super) fn release(&mut self, pages: Range<u64>) {
        if !pages.is_empty() {
            let count = pages.end - pages.start;
            self.idle.insert(pages.end, Run { first: pages.start, since: self.now, refusals: 0 });
            self.change_now -= count as i64;
            self.busy -= count;
        }
    }

    /// Makes `pages` busy, of which `unused` were never used before.
    pub(super) fn occupy(&mut self, pages: Range<u64>, unused: u64) {
        let before = self.busy;
        while !self.idle.is_empty()
            && let Some((end, run)) = { self.runs(pages.clone()).next() }
        {
            let count = end.min(pages.end) - run.first.max(pages.start);
            if run.since == self.now {
                self.change_now += count as i64;
            } else {
                self.held.add_from(run.since, count as i64);
            }
            self.busy += count;
            self.idle.remove(&end);
            if run.first < pages.start {
                self.idle.insert(pages.start, run);
            }
            if pages.end < end {
                self.idle.insert(end, Run { first: pages.end, ..run });
            }
        }
        self.busy += unused;
        if self.busy > before {
            self.held.add_from(self.now, std::mem::take(&mut self.change_now) + unused as i64);
            self.most_busy = self.most_busy.max(self.busy);
            self.now += 1;
        }
    }

    /// Idle pages that stand in the way of occupying `pages`, if that would hold more at some time
    /// than both `limit` and the most that were ever busy.
    pub(super) fn obstacle(
        &self,
        pages: Range<u64>,
        unused: u64,
        limit: u64,
    ) -> Option<Range<u64>> {
        let mut runs: SmallVec<[(u64, Run); 8]> = self.runs(pages.clone()).collect();
        let taken = |&(end, run): &(u64, Run)| end.min(pages.end) - run.first.max(pages.start);
        let busy = self.busy + unused + runs.iter().map(taken).sum::<u64>();
        let limit = limit.max(self.most_busy).max(busy);
        runs.sort_unstable_by_key(|&(end, run)| (run.since, end));
        let mut extra = 0;
        let too_dear = runs.iter().take_while(|(_, run)| run.since < self.now).find(|entry| {
            extra += taken(entry);
            self.held.most(entry.1.since..self.now) + extra > limit
        });
        too_dear.map(|&(end, run)| run.first..end)
    }

    /// Counts a refusal against an obstacle. Returns true if its pages are now given up for good,
    /// which bounds the searches that they can slow down.
    pub(super) fn refuse(&mut self, obstacle: &Range<u64>) -> bool {
        let Some(run) = self.idle.get_mut(&obstacle.end) else {
            return false;
        };
        run.refusals += 1;
        run.refusals >= PATIENCE && self.idle.remove(&obstacle.end).is_some()
    }

    fn runs(&self, pages: Range<u64>) -> impl Iterator<Item = (u64, Run)> + use<'_> {
        let later = self.idle.range(pages.start + 1..).map(|(&end, &run)| (end, run));
        later.take_while(move |(_, run)| run.first < pages.end)
    }
}
