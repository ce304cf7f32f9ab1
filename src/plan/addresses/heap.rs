//! A best-fit heap of addresses that reuses a hole only where that costs no physical memory.

use std::ops::Range;

use super::holes::{Hole, Holes};
use super::ledger::Ledger;
use super::space::Space;
use crate::plan::dag::Dag;
use crate::plan::{ALIGNMENT, NodeId};

/// How many holes an alloc looks at. On a wide graph most belong to other branches.
const TRIES: usize = 32;
const RUN_TRIES: usize = 128;

pub(super) struct Request<'a> {
    pub(super) dag: &'a Dag,
    pub(super) deps: &'a [NodeId],
    pub(super) size: u64,
    pub(super) alignment: u64,
    pub(super) reuse: Reuse,
}

/// Which holes an alloc may take.
#[derive(Clone, Copy)]
pub(super) enum Reuse {
    None,
    /// Those that do not cause more than this many pages to be held at once.
    Within(u64),
    Any,
}

#[derive(Debug)]
pub(super) struct Heap {
    page_size: u64,
    pub(super) space: Space,
    holes: Holes,
    ledger: Ledger,
    /// An address in the newest hole, which the branch that made it can always use.
    newest: u64,
    /// Where the search for a run of holes goes on.
    cursor: u64,
    /// Allocs that took new addresses although holes had room, and so cost mappings.
    pub(super) detours: u64,
}

impl Heap {
    pub(super) fn new(page_size: u64) -> Self {
        Self {
            page_size,
            space: Space::default(),
            holes: Holes::default(),
            ledger: Ledger::default(),
            newest: 0,
            cursor: 0,
            detours: 0,
        }
    }

    pub(super) fn take<E>(
        &mut self,
        request: &Request,
        reserve: impl FnOnce(u64) -> Result<u64, E>,
    ) -> Result<u64, E> {
        let mut obstacles = Vec::new();
        let found = match request.reuse {
            Reuse::Within(limit) if !self.holes.is_empty() => {
                self.find(request, Some(limit), &mut obstacles)
            }
            Reuse::Any => self.find(request, None, &mut obstacles),
            _ => None,
        };
        let mut start =
            found.unwrap_or(self.space.unused.start.next_multiple_of(request.alignment));
        if found.is_none() && start + request.size > self.space.unused.end {
            let rest = self.space.grow(request.size, self.page_size, reserve)?;
            self.skip(rest.start..rest.start.next_multiple_of(self.page_size));
            start = self.space.unused.start;
        }
        let range = start..start + request.size;
        let unused = self.unused_pages(&range);
        if self.space.unused.contains(&(range.end - 1)) {
            self.skip(self.space.unused.start..start);
            self.space.unused.start = range.end;
        }
        if found.is_some() {
            self.holes.carve(range.clone());
        }
        self.detours += u64::from(
            unused > 0 && (matches!(request.reuse, Reuse::None) || !obstacles.is_empty()),
        );
        for pages in obstacles {
            let dead = pages.start * self.page_size..pages.end * self.page_size;
            if (dead.end <= range.start || range.end <= dead.start) && self.ledger.refuse(&pages) {
                self.holes.carve(dead);
            }
        }
        self.ledger.occupy(self.pages(&range), unused);
        Ok(start)
    }

    /// Takes back `range`, if it is of this heap.
    pub(super) fn give_back(
        &mut self,
        dag: &Dag,
        range: Range<u64>,
        free: u32,
        is_branching: bool,
    ) {
        let Some(bounds) = self.space.reservation_of(range.start) else {
            return;
        };
        // A joined hole is open only to nodes after `free`, so one branch must not swallow much.
        let largest =
            if is_branching { range.end - range.start + self.page_size } else { u64::MAX };
        let hole = self.holes.release(dag, range.clone(), free, bounds, largest);
        let touched = self.pages(&range);
        let end = if self.is_top(&hole) { touched.end } else { hole.end() / self.page_size };
        self.ledger
            .release(touched.start.max(hole.start.div_ceil(self.page_size))..touched.end.min(end));
        self.newest = range.start;
    }

    pub(super) fn has_no_holes(&self) -> bool {
        self.holes.is_empty()
    }

    /// Gives up every hole.
    pub(super) fn forget(&mut self) {
        self.holes = Holes::default();
        self.ledger = Ledger::default();
        self.space.unused.start = self.space.unused.start.next_multiple_of(self.page_size);
    }

    /// A place among the holes. With a `limit` it is the best fit that keeps within it.
    fn find(
        &mut self,
        request: &Request,
        limit: Option<u64>,
        obstacles: &mut Vec<Range<u64>>,
    ) -> Option<u64> {
        // Filling from the lowest address packs branches side by side, as best fit cannot.
        if limit.is_none()
            && let Ok(start) = self.find_run(request, 0)
        {
            return Some(start);
        }
        let newest = std::iter::once_with(|| self.holes.holding(self.newest)).flatten();
        let holes = self.holes.fitting(request.size).take(TRIES).chain(newest);
        let fit = holes
            .filter(|hole| !self.is_top(hole))
            .filter(|hole| limit.is_none() || !self.is_near_miss(hole, request.size))
            .find_map(|hole| self.fit(request, hole, limit, obstacles));
        if fit.is_some() {
            return fit;
        }
        if limit.is_none() {
            let found = self.find_run(request, self.cursor);
            self.cursor = found.unwrap_or_else(|stop| stop);
            if found.is_ok() {
                return found.ok();
            }
        }
        let top = self.holes.ending_at(self.space.unused.start).filter(|hole| self.is_top(hole))?;
        self.fit(request, top, limit, obstacles)
    }

    /// Whether the hole would hold one more buffer of this size but for their padding, as when a
    /// tensor is three times another. Filling it with them would strand the rest, in every layer.
    fn is_near_miss(&self, hole: &Hole, size: u64) -> bool {
        let (count, rest) = (hole.size / size, hole.size % size);
        count > 0 && rest >= self.page_size / 16 && size - rest <= ALIGNMENT * (count + 1)
    }

    /// The lowest place in `hole` that keeps within `limit`.
    fn fit(
        &self,
        request: &Request,
        hole: Hole,
        limit: Option<u64>,
        obstacles: &mut Vec<Range<u64>>,
    ) -> Option<u64> {
        if !hole.is_open_to(request.dag, request.deps) {
            return None;
        }
        let end = if self.is_top(&hole) { self.space.unused.end } else { hole.end() };
        let mut start = hole.start.next_multiple_of(request.alignment);
        while start < hole.end() && start + request.size <= end {
            let range = start..start + request.size;
            let obstacle =
                |limit| self.ledger.obstacle(self.pages(&range), self.unused_pages(&range), limit);
            let Some(pages) = limit.and_then(obstacle) else {
                return Some(start);
            };
            start = pages.end * self.page_size;
            obstacles.push(pages);
        }
        None
    }

    /// Holes of parallel branches are not joined, but a node after them all can take several at once.
    /// On failure it returns where the search stopped.
    fn find_run(&self, request: &Request, mut cursor: u64) -> Result<u64, u64> {
        let mut run = 0..0;
        for hole in self.holes.around(cursor).take(RUN_TRIES) {
            cursor = hole.start;
            if !hole.is_open_to(request.dag, request.deps) {
                continue;
            }
            let is_edge =
                || self.space.reservation_of(hole.start).is_none_or(|it| it.start == hole.start);
            if hole.start != run.end || is_edge() {
                run.start = hole.start.next_multiple_of(request.alignment);
            }
            run.end = hole.end();
            if run.start + request.size <= run.end {
                return Ok(run.start);
            }
        }
        Err(cursor)
    }

    /// Whether the hole runs on into the addresses that were never used.
    fn is_top(&self, hole: &Hole) -> bool {
        hole.end() == self.space.unused.start && !self.space.unused.is_empty()
    }

    /// Keeps the rest of a page for smaller buffers.
    fn skip(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.holes.insert(Hole::new(range, None));
        }
    }

    fn pages(&self, range: &Range<u64>) -> Range<u64> {
        let shift = self.page_size.trailing_zeros();
        range.start >> shift..((range.end - 1) >> shift) + 1
    }

    /// How many of the pages of `range` were never used.
    fn unused_pages(&self, range: &Range<u64>) -> u64 {
        match self.space.unused.contains(&(range.end - 1)) {
            true => self.pages(range).end - self.space.unused.start.div_ceil(self.page_size),
            false => 0,
        }
    }
}
