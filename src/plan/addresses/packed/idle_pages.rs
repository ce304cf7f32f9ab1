//! What taking over an idle page would cost in physical memory.
//!
//! A page has the same memory from its first use to its last. If an idle page is never used again,
//! its memory can serve other addresses meanwhile; if it is, it counts as held all along. So this
//! keeps the pages held at each past tick, and allows a reuse only if they stay within a limit.
//!
//! Say A takes 10 pages and is freed, and B takes 10 others and is freed. They can share 10 pages of
//! memory. If C now took the addresses of A, those would be held all through B's life, making 20.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use crate::plan::index::{TypedIndex, typed_index};
use crate::plan::profile::Profile;
use crate::plan::tuning::MOST_REFUSALS;

typed_index! {
    /// Counts the allocs that made pages busy.
    Tick
}

/// Neighbouring pages that fell idle together.
#[derive(Clone, Copy, Debug)]
struct IdleRun {
    first: u64,
    end: u64,
    since: Tick,
    refusals: u32,
}

impl IdleRun {
    fn pages_in(&self, pages: &Range<u64>) -> u64 {
        self.end.min(pages.end) - self.first.max(pages.start)
    }
}

#[derive(Debug, Default)]
pub(super) struct IdlePages {
    /// By their ends.
    runs: BTreeMap<u64, IdleRun>,
    /// Up to `now`, exclusive. Changes at `now` often cancel, so they are summed first.
    held: Profile<Tick>,
    change_now: i64,
    now: Tick,
    busy: u64,
    most_busy: u64,
}

impl IdlePages {
    pub(super) fn busy(&self) -> u64 {
        self.busy
    }

    pub(super) fn most_busy(&self) -> u64 {
        self.most_busy
    }

    pub(super) fn release(&mut self, pages: Range<u64>) {
        if !pages.is_empty() {
            debug_assert!(self.runs_in(&pages).next().is_none(), "they were busy");
            let count = pages.end - pages.start;
            self.insert(IdleRun {
                first: pages.start,
                end: pages.end,
                since: self.now,
                refusals: 0,
            });
            self.change_now -= count as i64;
            self.busy -= count;
        }
    }

    /// Makes `pages` busy, of which `new` were never used before.
    pub(super) fn occupy(&mut self, pages: Range<u64>, new: u64) {
        let before = self.busy;
        while let Some(run) = self.take_run_in(&pages) {
            let count = run.pages_in(&pages);
            if run.since == self.now {
                self.change_now += count as i64;
            } else {
                self.held.add_from(run.since, count as i64);
            }
            self.busy += count;
            self.insert(IdleRun { end: pages.start, ..run });
            self.insert(IdleRun { first: pages.end, ..run });
        }
        self.busy += new;
        if self.busy > before {
            self.held.add_from(self.now, self.change_now + new as i64);
            self.change_now = 0;
            self.most_busy = self.most_busy.max(self.busy);
            self.now = self.now.next();
        }
    }

    /// Idle pages that stand in the way of occupying `pages`, if that would hold more at some time
    /// than both `limit` and the most that were ever busy.
    pub(super) fn obstacle(&self, pages: Range<u64>, new: u64, limit: u64) -> Option<Range<u64>> {
        let mut runs: SmallVec<[IdleRun; 8]> = self.runs_in(&pages).collect();
        let busy = self.busy + new + runs.iter().map(|run| run.pages_in(&pages)).sum::<u64>();
        let limit = limit.max(self.most_busy).max(busy);
        runs.sort_unstable_by_key(|run| (run.since, run.end));
        let mut extra = 0;
        for run in runs.iter().take_while(|run| run.since < self.now) {
            extra += run.pages_in(&pages);
            if self.held.most(run.since..self.now) + extra > limit {
                return Some(run.first..run.end);
            }
        }
        None
    }

    /// Counts a refusal against an obstacle. Returns true if its pages are now given up for good.
    pub(super) fn refuse(&mut self, obstacle: &Range<u64>) -> bool {
        let Some(run) = self.runs.get_mut(&obstacle.end) else {
            return false;
        };
        run.refusals += 1;
        let is_given_up = run.refusals >= MOST_REFUSALS;
        if is_given_up {
            self.runs.remove(&obstacle.end);
        }
        is_given_up
    }

    fn insert(&mut self, run: IdleRun) {
        if run.first < run.end {
            self.runs.insert(run.end, run);
        }
    }

    fn take_run_in(&mut self, pages: &Range<u64>) -> Option<IdleRun> {
        let run = self.runs_in(pages).next()?;
        self.runs.remove(&run.end)
    }

    fn runs_in(&self, pages: &Range<u64>) -> impl Iterator<Item = IdleRun> {
        let later = self.runs.range(pages.start + 1..).map(|(_, &run)| run);
        later.take_while(|run| run.first < pages.end)
    }
}
