//! Joining neighbouring segments wherever the memory is there anyway.
//!
//! A joined segment holds all its pages for as long as either part did. Away from the peak that is
//! free, and fewer, larger segments need far fewer mappings.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::held::HeldPages;
use super::segments::{Segment, Segments};
use super::timeline::Timeline;

/// Joins segments, the least wasteful first, while no more than `capacity` pages are held at once.
pub(super) fn coarsen(timeline: &Timeline, segments: &Segments, capacity: u64) -> Segments {
    if segments.len() < 2 {
        return segments.clone();
    }
    let mut held = HeldPages::new(timeline, segments);
    let mut segments = segments.values().to_vec();
    // A segment that was absorbed has no pages. The others are linked in order of address, and a
    // link past either end is out of range.
    let mut next: Vec<usize> = (1..=segments.len()).collect();
    let mut prev: Vec<usize> = (0..segments.len()).map(|at| at.wrapping_sub(1)).collect();
    let offer = |segments: &[Segment], left: usize, right: usize| {
        let (a, b) = (segments.get(left)?, segments.get(right)?);
        (a.pages > 0 && a.may_join(b)).then(|| Reverse((waste(a, b), left)))
    };
    let mut offers: BinaryHeap<_> =
        (0..segments.len()).filter_map(|at| offer(&segments, at, at + 1)).collect();
    while let Some(best @ Reverse((_, left))) = offers.pop() {
        let right = next[left];
        if offer(&segments, left, right) != Some(best) {
            continue;
        }
        let (a, b) = (segments[left], segments[right]);
        let span = timeline.cover(a.span, b.span);
        if !held.extend_within([&a, &b], span, capacity) {
            continue;
        }
        segments[left] = Segment { pages: a.pages + b.pages, span, ..a };
        segments[right].pages = 0;
        next[left] = next[right];
        if let Some(link) = prev.get_mut(next[left]) {
            *link = left;
        }
        for (left, right) in [(prev[left], left), (left, next[left])] {
            if let Some(new) = offer(&segments, left, right) {
                offers.push(new);
            }
        }
    }
    segments.retain(|segment| segment.pages > 0);
    segments.into()
}

/// Pages times time that joining adds.
fn waste(a: &Segment, b: &Segment) -> u64 {
    let joined = a.span.hull(b.span).length();
    let extra = |it: &Segment| it.pages.saturating_mul(u64::from(joined - it.span.length()));
    extra(a).saturating_add(extra(b))
}
