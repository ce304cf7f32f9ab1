//! Cutting the addresses in use into runs of pages that are busy at the same times.

use std::ops::Range;

use smallvec::SmallVec;

use super::lives::Life;
use super::timeline::{Span, Timeline};
use crate::plan::{Error, MAX_LAYOUT_WORK, Plan, Policy};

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

#[derive(Clone, Debug)]
pub(super) struct Segment {
    /// Its address, in pages.
    pub(super) first: u64,
    pub(super) pages: u64,
    /// When it is busy. Each span is ordered before the next.
    pub(super) spans: SmallVec<[Span; 2]>,
    pub(super) shape: Shape,
    /// Whether a mapping must not run on into it from the page before.
    pub(super) walled: bool,
}

/// The segments, in order of address.
pub(super) fn cut(plan: &Plan, timeline: &Timeline, lives: &[Life]) -> Result<Vec<Segment>, Error> {
    let shift = plan.page_size().ilog2();
    let pages = |life: &Life| life.buffer.address >> shift..((life.buffer.end() - 1) >> shift) + 1;
    let is_exact =
        |life: &Life| plan.policy() == Policy::ExactSize && life.buffer.size >= plan.page_size();
    let rigid = union(
        lives
            .iter()
            .filter(|life| life.whole || is_exact(life))
            .map(pages),
    );
    let cuts = edges(lives.iter().map(pages), &rigid);
    let escapes = lives
        .iter()
        .filter(|life| life.span.end == timeline.end())
        .map(pages);
    let reservations = plan
        .reservations
        .iter()
        .map(|range| range.start >> shift..range.end >> shift);
    let walls = edges(escapes.chain(reservations), &rigid);

    let mut segments: Vec<Segment> = cuts
        .windows(2)
        .map(|pair| Segment {
            first: pair[0],
            pages: pair[1] - pair[0],
            spans: SmallVec::new(),
            shape: Shape::Loose,
            walled: walls.binary_search(&pair[0]).is_ok(),
        })
        .collect();
    let covered: Vec<Range<u32>> = lives
        .iter()
        .map(|life| {
            let Range { start, end } = pages(life);
            cuts.partition_point(|&cut| cut <= start) as u32 - 1
                ..cuts.partition_point(|&cut| cut < end) as u32
        })
        .collect();
    if covered.iter().map(ExactSizeIterator::len).sum::<usize>() > MAX_LAYOUT_WORK {
        return Err(Error::TooMuchWork);
    }
    for (life, covered) in lives.iter().zip(covered) {
        let shape = match (is_exact(life), life.whole) {
            (true, _) => Shape::Exact,
            (false, true) => Shape::Whole,
            (false, false) => Shape::Loose,
        };
        for segment in &mut segments[covered.start as usize..covered.end as usize] {
            segment.shape = segment.shape.max(shape);
            occupy(&mut segment.spans, life.span, timeline);
        }
    }
    segments.retain(|segment| !segment.spans.is_empty());
    segments.dedup_by(|next, last| {
        let same = (last.shape, next.shape) == (Shape::Loose, Shape::Loose)
            && last.first + last.pages == next.first
            && !next.walled
            && last.spans == next.spans;
        if same {
            last.pages += next.pages;
        }
        same
    });
    Ok(segments)
}

/// Adds a span that starts no earlier than the others, joined with those that do not precede it.
pub(super) fn occupy(spans: &mut SmallVec<[Span; 2]>, mut span: Span, timeline: &Timeline) {
    while let Some(&last) = spans.last()
        && !timeline.ordered(last.end, span.start)
    {
        span = timeline.cover(last, span);
        spans.pop();
    }
    spans.push(span);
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
