//! Addresses for buffers of any sizes, side by side, and the holes that their frees leave.

mod idle_pages;
mod search;
mod series;
mod shelf;

use std::ops::Range;

use super::holes::{Hole, Holes};
use super::supply::AddressSupply;
use super::{NextAlloc, is_whole_pages};
use crate::plan::AddressNeed;
use crate::plan::dag::Dag;
use crate::plan::index::NodeIndex;
use crate::plan::{ALIGNMENT, Buffer};
use idle_pages::IdlePages;
use series::Series;

/// What an alloc needs.
struct RangeRequest<'a> {
    alloc: NextAlloc<'a>,
    /// With its padding.
    size: u64,
    alignment: u64,
}

/// Which holes an alloc may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reuse {
    None,
    /// Those that do not cause more than this many pages to be held at once.
    Within(u64),
    Any,
}

/// Runs of idle pages that a search passed over, because reusing them would cost memory.
type Obstacles = Vec<Range<u64>>;

#[derive(Debug)]
pub(super) struct PackedRanges {
    page_size: u64,
    pub(super) supply: AddressSupply,
    holes: Holes,
    idle: IdlePages,
    /// An address in the newest hole, which the branch that made it can always use.
    newest: u64,
    /// Where the search for a run of holes goes on.
    cursor: u64,
    detours: u64,
    /// With their padding.
    live_bytes: u64,
    /// Those of the latest sizes, oldest first. They are followed only once there is waste.
    series: Vec<Series>,
    has_shelves: bool,
}

impl PackedRanges {
    pub(super) fn new(page_size: u64) -> Self {
        Self {
            page_size,
            supply: AddressSupply::default(),
            holes: Holes::default(),
            idle: IdlePages::default(),
            newest: 0,
            cursor: 0,
            detours: 0,
            live_bytes: 0,
            series: Vec::new(),
            has_shelves: true,
        }
    }

    /// How many allocs took new pages to keep the layout small, and so cost mappings.
    pub(super) fn detours(&self) -> u64 {
        self.detours
    }

    pub(super) fn most_busy_pages(&self) -> u64 {
        self.idle.most_busy()
    }

    /// Nor any series, which may have room on a shelf.
    pub(super) fn has_no_holes(&self) -> bool {
        self.holes.is_empty() && self.series.is_empty()
    }

    pub(super) fn take<E>(
        &mut self,
        alloc: NextAlloc,
        reuse: Reuse,
        mut reserve: impl FnMut(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        // Memory is lent in whole pages, so a buffer that is to lend all of its own starts on one.
        let starts_a_page = reuse == Reuse::None || is_whole_pages(alloc.size, self.page_size);
        let alignment = if starts_a_page { self.page_size } else { ALIGNMENT };
        let request = RangeRequest { alloc, size: align_up(alloc.size, ALIGNMENT), alignment };
        let start = if let Reuse::Within(limit) = reuse
            && (self.has_shelves && !self.has_no_holes())
            && let Some(start) = self.try_shelf(&request, limit, &mut reserve)?
        {
            start
        } else {
            self.take_hole_or_unused(&request, reuse, reserve)?
        };
        debug_assert!(start.is_multiple_of(alignment));
        self.live_bytes += request.size;
        Ok(start)
    }

    /// Takes back the addresses of `buffer`, which came from here. They join at most `most_joined`
    /// bytes of holes. `free` is `None` if every later alloc here follows it.
    pub(super) fn give_back(
        &mut self,
        dag: &Dag,
        buffer: Buffer,
        free: Option<NodeIndex>,
        most_joined: u64,
    ) {
        let range = buffer.address..buffer.padded_end();
        self.live_bytes -= range.end - range.start;
        if self.series.is_empty() || !self.free_to_shelf(dag, &range, free) {
            self.release(dag, range, free, most_joined);
        }
    }

    /// Puts no more buffers on shelves. Those pay only where any memory can be lent to any buffer.
    pub(super) fn stop_shelving(&mut self) {
        self.has_shelves = false;
    }

    /// Gives up every hole.
    pub(super) fn forget(&mut self) {
        self.holes = Holes::default();
        self.idle = IdlePages::default();
        self.live_bytes = 0;
        self.series.clear();
        self.supply.use_up_to(self.supply.unused().start.next_multiple_of(self.page_size));
    }

    #[inline]
    fn take_hole_or_unused<E>(
        &mut self,
        request: &RangeRequest,
        reuse: Reuse,
        reserve: impl FnOnce(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        let mut obstacles = Obstacles::new();
        let reused = match reuse {
            Reuse::None => None,
            Reuse::Within(limit) => self.find_within(request, limit, &mut obstacles),
            Reuse::Any => self.find_any(request),
        };
        let start = match reused {
            Some(start) => start,
            None => self.find_unused(request.size, request.alignment, reserve)?,
        };

        // A reused range may begin in the top hole, and run on into unused addresses.
        let range = start..start + request.size;
        let new_pages = self.new_pages(&range);
        if self.supply.unused().contains(&(range.end - 1)) {
            self.use_up(range.clone());
        }
        if reused.is_some() {
            self.holes.carve(range.clone());
        }
        if new_pages > 0 && (reuse == Reuse::None || !obstacles.is_empty()) {
            self.detours += 1;
        }
        self.count_refusals(obstacles, &range);
        self.idle.occupy(self.pages(&range), new_pages);
        Ok(start)
    }

    /// Makes a hole of addresses whose pages are busy.
    fn release(&mut self, dag: &Dag, range: Range<u64>, free: Option<NodeIndex>, most_joined: u64) {
        let bounds = self.supply.reservation_of(range.start).expect("they were given out here");
        let largest = (range.end - range.start).saturating_add(most_joined);
        let hole = self.holes.release(dag, range.clone(), free, bounds, largest);
        // A page falls idle once a hole covers all of it that was ever used.
        let touched = self.pages(&range);
        let first = touched.start.max(self.first_page_from(hole.start));
        let end = if self.is_top(&hole) { touched.end } else { hole.end() / self.page_size };
        self.idle.release(first..touched.end.min(end));
        self.newest = range.start;
    }

    /// The first place that was never used, in a new reservation if need be.
    fn find_unused<E>(
        &mut self,
        size: u64,
        alignment: u64,
        reserve: impl FnOnce(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        let start = align_up(self.supply.unused().start, alignment);
        if start + size <= self.supply.unused().end {
            return Ok(start);
        }
        let rest = self.supply.grow(size, self.page_size, reserve)?;
        self.keep_skipped(rest.start..rest.start.next_multiple_of(self.page_size));
        Ok(self.supply.unused().start)
    }

    /// Counts as used the addresses up to the end of `range`.
    fn use_up(&mut self, range: Range<u64>) {
        self.keep_skipped(self.supply.unused().start..range.start);
        self.supply.use_up_to(range.end);
    }

    /// Keeps the rest of a page for smaller buffers.
    fn keep_skipped(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.holes.insert(Hole::new(range, None));
        }
    }

    /// Gives up the obstacles that have been refused too often, unless `taken` lies on them after all.
    fn count_refusals(&mut self, obstacles: Obstacles, taken: &Range<u64>) {
        for pages in obstacles {
            let refused = pages.start * self.page_size..pages.end * self.page_size;
            let is_apart = refused.end <= taken.start || taken.end <= refused.start;
            if is_apart && self.idle.refuse(&pages) {
                self.holes.carve(refused);
            }
        }
    }

    /// Whether the hole runs on into the addresses that were never used.
    fn is_top(&self, hole: &Hole) -> bool {
        hole.end() == self.supply.unused().start && !self.supply.unused().is_empty()
    }

    /// The numbers of the pages that `range` touches.
    fn pages(&self, range: &Range<u64>) -> Range<u64> {
        let shift = self.page_size.trailing_zeros();
        range.start >> shift..((range.end - 1) >> shift) + 1
    }

    /// The number of the first page that starts at `address` or above.
    fn first_page_from(&self, address: u64) -> u64 {
        align_up(address, self.page_size) >> self.page_size.trailing_zeros()
    }

    /// How many of the pages of `range` were never used.
    fn new_pages(&self, range: &Range<u64>) -> u64 {
        let unused = self.supply.unused();
        if unused.contains(&(range.end - 1)) {
            self.pages(range).end - self.first_page_from(unused.start)
        } else {
            0
        }
    }
}

/// `alignment` is a power of two, and a division would show in the cost of an alloc.
fn align_up(address: u64, alignment: u64) -> u64 {
    (address + alignment - 1) & !(alignment - 1)
}
