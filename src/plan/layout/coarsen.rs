//! Joining neighbouring segments of a chain wherever the memory is there anyway.
//!
//! A joined segment holds all its pages for as long as either part did. Away from the peak that is
//! free, and fewer, larger segments need far fewer mappings.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::segments::Segment;
use super::timeline::{Span, Time};
use crate::plan::profile::Profile;

/// The change in pages held at each time up to `end`.
pub(super) fn changes(segments: &[Segment], end: Time) -> Vec<i64> {
    let mut changes = vec![0; end as usize + 1];
    for segment in segments {
        changes[segment.span.start as usize] += segment.pages as i64;
        changes[segment.span.end as usize] -= segment.pages as i64;
    }
    changes
}

/// The first time at which the most pages are held, and how many.
pub(super) fn peak(changes: &[i64]) -> (Time, u64) {
    let (mut held, mut peak) = (0, (0, 0));
    for (time, change) in (0..).zip(changes) {
        held += change;
        if held as u64 > peak.1 {
            peak = (time, held as u64);
        }
    }
    peak
}

fn hull(a: &Segment, b: &Segment) -> Span {
    Span { start: a.span.start.min(b.span.start), end: a.span.end.max(b.span.end) }
}

/// Pages times time that joining adds.
fn waste(a: &Segment, b: &Segment) -> u64 {
    let length = |span: Span| u64::from(span.end - span.start);
    let extra = |it: &Segment| it.pages.saturating_mul(length(hull(a, b)) - length(it.span));
    extra(a).saturating_add(extra(b))
}

/// Joins segments, the least wasteful first, while no more than `capacity` pages are held at once.
pub(super) fn coarsen(segments: &[Segment], changes: &[i64], capacity: u64) -> Vec<Segment> {
    let mut segments = segments.to_vec();
    let mut held = Profile::from_changes(changes);
    // A segment that was absorbed has no pages. The others are linked in order of address.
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
        let span = hull(&a, &b);
        let stretches = [a, b]
            .map(|it| [(span.start..it.span.start, it.pages), (it.span.end..span.end, it.pages)]);
        let stretches = || stretches.iter().flatten().filter(|(times, _)| !times.is_empty());
        let hold = |held: &mut Profile, sign: i64| {
            for (times, pages) in stretches() {
                held.add_from(times.start, sign * *pages as i64);
                held.add_from(times.end, -sign * *pages as i64);
            }
        };
        // Stretches overlap only between segments that are never held together.
        let between = a.span.end.min(b.span.end)..a.span.start.max(b.span.start);
        let both = (!between.is_empty()).then_some((between, a.pages + b.pages));
        if stretches()
            .chain(&both)
            .any(|(times, pages)| held.most(times.clone()) + pages > capacity)
        {
            continue;
        }
        hold(&mut held, 1);
        segments[left] = Segment { pages: a.pages + b.pages, span, ..a };
        segments[right].pages = 0;
        next[left] = next[right];
        if let Some(link) = prev.get_mut(next[left]) {
            *link = left;
        }
        offers.extend(offer(&segments, prev[left], left));
        offers.extend(offer(&segments, left, next[left]));
    }
    segments.retain(|segment| segment.pages > 0);
    segments
}
