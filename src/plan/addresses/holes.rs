//! Addresses that freed buffers left behind, and who may take them over.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::NextAlloc;
use crate::plan::dag::Dag;
use crate::plan::index::NodeIndex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Hole {
    pub(super) size: u64,
    /// A free node that is, or follows, the free of every buffer that was here. Holes of one size
    /// sort by it, since the oldest is the likeliest to precede a new node. `None` if every alloc
    /// that can come here follows those frees.
    pub(super) after: Option<NodeIndex>,
    pub(super) start: u64,
}

impl Hole {
    pub(super) fn new(range: Range<u64>, after: Option<NodeIndex>) -> Self {
        Self { size: range.end - range.start, after, start: range.start }
    }

    pub(super) fn end(&self) -> u64 {
        self.start + self.size
    }

    /// Whether this alloc may use it.
    pub(super) fn is_open_to(&self, alloc: NextAlloc) -> bool {
        self.after.is_none_or(|free| alloc.follows(free))
    }

    /// Whether whatever follows `free` may use it. With no `free`, whether any alloc may.
    pub(super) fn is_freed_before(&self, dag: &Dag, free: Option<NodeIndex>) -> bool {
        self.after.is_none_or(|own| free.is_some_and(|free| dag.surely_reaches(own, free)))
    }
}

#[derive(Debug, Default)]
pub(super) struct Holes {
    by_address: BTreeMap<u64, Hole>,
    by_size: BTreeSet<Hole>,
}

impl Holes {
    /// Adds the hole that `free` leaves, joined with the neighbours in `bounds` that were freed
    /// before it, up to `largest` bytes in all, and returns the result.
    pub(super) fn release(
        &mut self,
        dag: &Dag,
        mut range: Range<u64>,
        free: Option<NodeIndex>,
        bounds: &Range<u64>,
        largest: u64,
    ) -> Hole {
        let joins = |hole: &Hole, range: &Range<u64>| {
            bounds.contains(&hole.start)
                && hole.size + (range.end - range.start) <= largest
                && hole.is_freed_before(dag, free)
        };
        while let Some(hole) = self.ending_at(range.start).filter(|hole| joins(hole, &range)) {
            self.remove(hole);
            range.start = hole.start;
        }
        while let Some(hole) =
            self.by_address.get(&range.end).copied().filter(|hole| joins(hole, &range))
        {
            self.remove(hole);
            range.end = hole.end();
        }
        let hole = Hole::new(range, free);
        self.insert(hole);
        hole
    }

    /// The holes of `size` bytes or more, smallest first.
    pub(super) fn fitting(&self, size: u64) -> impl Iterator<Item = Hole> {
        self.by_size.range(Hole { size, after: None, start: 0 }..).copied()
    }

    pub(super) fn holding(&self, address: u64) -> Option<Hole> {
        let (_, &hole) = self.by_address.range(..=address).next_back()?;
        (address < hole.end()).then_some(hole)
    }

    pub(super) fn ending_at(&self, address: u64) -> Option<Hole> {
        self.holding(address.checked_sub(1)?).filter(|hole| hole.end() == address)
    }

    /// Every hole in order of address, starting from `address` and wrapping round.
    pub(super) fn around(&self, address: u64) -> impl Iterator<Item = Hole> {
        let all = self.by_address.range(address..).chain(self.by_address.range(..address));
        all.map(|(_, &hole)| hole)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_address.is_empty()
    }

    /// Takes `range` out of the unbroken run of holes in which it begins, if any.
    pub(super) fn carve(&mut self, mut range: Range<u64>) {
        while !range.is_empty()
            && let Some(hole) = self.holding(range.start)
        {
            self.remove(hole);
            self.insert(Hole::new(hole.start..range.start, hole.after));
            self.insert(Hole::new(range.end.min(hole.end())..hole.end(), hole.after));
            range.start = hole.end();
        }
    }

    pub(super) fn insert(&mut self, hole: Hole) {
        if hole.size > 0 {
            debug_assert!(self.is_clear_of(&hole), "holes never overlap");
            self.by_address.insert(hole.start, hole);
            self.by_size.insert(hole);
        }
    }

    fn is_clear_of(&self, hole: &Hole) -> bool {
        let below = self.by_address.range(..hole.end()).next_back();
        below.is_none_or(|(_, below)| below.end() <= hole.start)
    }

    fn remove(&mut self, hole: Hole) {
        self.by_address.remove(&hole.start);
        self.by_size.remove(&hole);
    }
}
