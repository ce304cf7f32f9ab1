//! Cutting the addresses in use into runs of pages that the same buffers use.

use std::ops::Range;

use super::lives::Life;
use super::timeline::{Span, Timeline};
use crate::plan::{Plan, Policy};

/// What memory may lie under a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    /// Any pieces.
    Loose,
    /// One piece.
    Whole,
    /// One piece, shared only with other segments of this shape.
    Exact,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    /// Its address, in pages.
    pub(super) first: u64,
    pub(super) pages: u64,
    /// From before the first alloc of its buffers to after the last free.
    pub(super) span: Span,
    pub(super) shape: Shape,
    /// Whether a mapping must not run on into it from the page before.
    pub(super) walled: bool,
}

impl Segment {
    pub(super) fn end(&self) -> u64 {
        self.first + self.pages
    }

    /// Whether one mapping may lie under both this segment and `next`.
    pub(super) fn may_join(&self, next: &Segment) -> bool {
        self.end() == next.first && !next.walled && self.shape.max(next.shape) == Shape::Loose
    }
}

/// The segments, in order of address.
pub(super) fn cut(plan: &Plan, timeline: &Timeline, lives: &[Life]) -> Vec<Segment> {
    let page_size = plan.page_size();
    let pages = |life: &Life| life.pages(page_size);
    let shape = |life: &Life| match plan.policy() {
        Policy::ExactSize if life.buffer.size >= page_size => Shape::Exact,
        _ if life.whole => Shape::Whole,
        _ => Shape::Loose,
    };
    let rigid = union(lives.iter().filter(|life| shape(life) != Shape::Loose).map(pages));
    let cuts = edges(lives.iter().map(pages), &rigid);
    let escapes = lives.iter().filter(|life| life.span.end == timeline.end()).map(pages);
    let reservations =
        plan.reservations.iter().map(|range| range.start / page_size..range.end / page_size);
    let walls = edges(escapes.chain(reservations), &rigid);

    // A segment tree over the runs between cuts, so that a buffer that covers many marks few.
    let runs = cuts.len().saturating_sub(1);
    let mut tree: Vec<Option<(Span, Shape)>> = vec![None; 2 * runs];
    let mark = |cell: &mut Option<(Span, Shape)>, span, shape: Shape| {
        *cell =
            Some(cell.map_or((span, shape), |old| (timeline.cover(old.0, span), shape.max(old.1))));
    };
    // Small buffers that were allocated in a row have the same pages, and mark them together.
    for group in lives.chunk_by(|a, b| pages(a) == pages(b)) {
        let Range { start, end } = pages(&group[0]);
        let mut all = None;
        group.iter().for_each(|life| mark(&mut all, life.span, shape(life)));
        let (span, shape) = all.expect("a group is not empty");
        let mut low = runs + cuts.partition_point(|&cut| cut <= start) - 1;
        let mut high = runs + cuts.partition_point(|&cut| cut < end);
        while low < high {
            if low % 2 == 1 {
                mark(&mut tree[low], span, shape);
            }
            if high % 2 == 1 {
                mark(&mut tree[high - 1], span, shape);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
    }
    for cell in 2..tree.len() {
        if let Some((span, shape)) = tree[cell / 2] {
            mark(&mut tree[cell], span, shape);
        }
    }
    let segment = |(pair, cell): (&[u64], &Option<(Span, Shape)>)| {
        let (first, (span, shape)) = (pair[0], (*cell)?);
        let walled = walls.binary_search(&first).is_ok();
        Some(Segment { first, pages: pair[1] - first, span, shape, walled })
    };
    cuts.windows(2).zip(&tree[runs..]).filter_map(segment).collect()
}

/// The ranges in order, with those that overlap joined.
fn union(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
    ranges
}

/// The distinct ends of the ranges in order, less those strictly inside one of `rigid`.
fn edges(ranges: impl Iterator<Item = Range<u64>>, rigid: &[Range<u64>]) -> Vec<u64> {
    let mut edges = Vec::new();
    for Range { start, end } in ranges {
        if !edges.ends_with(&[start, end]) {
            edges.extend([start, end]);
        }
    }
    edges.sort_unstable();
    edges.dedup();
    edges.retain(|&edge| {
        let begun = rigid.partition_point(|range| range.start < edge);
        rigid[..begun].last().is_none_or(|range| range.end <= edge)
    });
    edges
}
