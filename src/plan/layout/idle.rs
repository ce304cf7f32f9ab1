//! The idle blocks of a sweep, and which of them a segment should take next.

use std::collections::BTreeSet;

use super::memory::{Block, Memory};
use super::segments::{Segment, Shape};
use super::timeline::{Time, Timeline};

/// How many blocks each search looks at.
const TRIES: usize = 16;

pub(super) struct Idle<'a> {
    timeline: &'a Timeline<'a>,
    /// The most mappings that taking one block may lead to.
    tolerance: u64,
    /// Shape, pages, a tie-break, and the block.
    by_size: BTreeSet<(Shape, u64, u32, usize)>,
    /// On a branching graph only: lane, the end of the last use, and the block.
    by_lane: BTreeSet<(u32, Time, usize)>,
    by_time: BTreeSet<(Time, usize)>,
}

impl<'a> Idle<'a> {
    pub(super) fn new(timeline: &'a Timeline<'a>, tolerance: u64) -> Self {
        Self {
            timeline,
            tolerance,
            by_size: BTreeSet::new(),
            by_lane: BTreeSet::new(),
            by_time: BTreeSet::new(),
        }
    }

    pub(super) fn insert(&mut self, id: usize, block: &Block) {
        self.by_size.insert(self.size_key(id, block));
        if !self.timeline.is_chain() {
            self.by_lane.insert((self.timeline.lane(block.span.end), block.span.end, id));
            self.by_time.insert((block.span.end, id));
        }
    }

    pub(super) fn remove(&mut self, id: usize, block: &Block) {
        self.by_size.remove(&self.size_key(id, block));
        self.by_lane.remove(&(self.timeline.lane(block.span.end), block.span.end, id));
        self.by_time.remove(&(block.span.end, id));
    }

    /// Among blocks of one size, the least used is the cheapest to split, and the longest idle is
    /// the likeliest to be ordered before a segment.
    fn size_key(&self, id: usize, block: &Block) -> (Shape, u64, u32, usize) {
        let tie = if self.timeline.is_chain() { block.users } else { block.span.end };
        (block.shape, block.pages, tie, id)
    }

    /// A block for `segment`, which still needs `need` pages. If it is larger, it may be split.
    pub(super) fn choose(&self, memory: &Memory, segment: &Segment, need: u64) -> Option<usize> {
        let usable = |id: &usize| {
            let block = &memory.blocks[*id];
            suits(block, segment, need)
                && cost(block, need).0 <= self.tolerance
                && (self.timeline.is_chain()
                    || self.timeline.ordered(block.span.end, segment.span.start))
        };
        let best = |ids: &mut dyn Iterator<Item = usize>| {
            ids.filter(usable).min_by_key(|&id| cost(&memory.blocks[id], need))
        };
        let near = |shape| {
            let larger = self.by_size.range((shape, need, 0, 0)..).take(TRIES);
            let smaller = self.by_size.range(..(shape, need, 0, 0)).rev().take(TRIES);
            larger.chain(smaller).map(|entry| entry.3)
        };
        let by_size = || match segment.shape {
            Shape::Exact => best(&mut near(Shape::Exact)),
            // A block that cannot be split is the harder to find a use for.
            _ => best(&mut near(Shape::Whole)).or_else(|| best(&mut near(Shape::Loose))),
        };
        if self.timeline.is_chain() {
            return by_size();
        }
        // What this branch freed is of use to no other, so it goes first.
        let lane = self.timeline.lane(segment.span.start);
        let own = self.by_lane.range((lane, 0, 0)..(lane + 1, 0, 0)).rev().take(TRIES);
        best(&mut own.map(|entry| entry.2))
            .or_else(|| best(&mut self.by_time.iter().rev().take(TRIES).map(|entry| entry.1)))
            .or_else(by_size)
            .or_else(|| best(&mut self.by_time.iter().take(TRIES).map(|entry| entry.1)))
    }
}

/// Whether the shapes allow a segment that still needs `need` pages to use some or all of `block`.
pub(super) fn suits(block: &Block, segment: &Segment, need: u64) -> bool {
    match (segment.shape, block.shape) {
        (Shape::Loose, Shape::Loose) => true,
        (Shape::Loose, Shape::Whole) => block.pages <= need,
        (Shape::Whole, Shape::Loose) => block.pages >= need,
        (wanted, shape) => wanted == shape && block.pages == need,
    }
}

/// An estimate of the mappings that taking `block` leads to, and then how ill it fits.
fn cost(block: &Block, need: u64) -> (u64, u64) {
    let mappings = match block.pages.cmp(&need) {
        std::cmp::Ordering::Equal => 0,
        std::cmp::Ordering::Greater => u64::from(block.users),
        std::cmp::Ordering::Less => need.div_ceil(block.pages),
    };
    (mappings, block.pages.abs_diff(need))
}
