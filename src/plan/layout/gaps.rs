//! First-fit placement that also lends memory during a segment's idle gaps.
//!
//! It helps where addresses come back after a long pause, as when a child graph runs twice, and
//! where whole segments must be placed before the rest. It is quadratic, so it runs on a budget.

use std::cmp::Reverse;

use super::idle::suits;
use super::lives::Life;
use super::memory::Memory;
use super::segments::{Segment, Shape};
use super::timeline::{Span, Timeline};

/// `None` if it would take more than `budget` steps.
pub(super) fn place(
    timeline: &Timeline,
    segments: &[Segment],
    lives: &[Life],
    page_size: u64,
    mut budget: usize,
) -> Option<Memory> {
    budget.checked_sub(segments.len().saturating_mul(segments.len()) / 16)?;
    let mut spans = vec![Vec::new(); segments.len()];
    for life in lives {
        let pages = life.pages(page_size);
        let covered = segments.partition_point(|it| it.end() <= pages.start)
            ..segments.partition_point(|it| it.first < pages.end);
        budget = budget.checked_sub(covered.len())?;
        for spans in &mut spans[covered] {
            occupy(spans, life.span, timeline);
        }
    }
    if spans.iter().all(|spans| spans.len() == 1)
        && segments.iter().all(|it| it.shape != Shape::Whole)
    {
        return None;
    }

    // The hardest to fit go first: those of fixed shape, then the longest-lived.
    let mut order: Vec<u32> = (0..segments.len() as u32).collect();
    order.sort_by_key(|&user| {
        let Segment { shape, span, .. } = segments[user as usize];
        Reverse((shape, span.end - span.start))
    });
    let mut memory = Memory::default();
    // When each block is in use.
    let mut busy: Vec<Vec<Span>> = Vec::new();
    // Later segments cost more than earlier ones, so a search that is ahead of its share would run
    // out in the end. It gets its budget as it goes, and stops early instead.
    let share = (budget - budget / 16) / order.len().max(1);
    budget /= 16;
    for user in order {
        budget += share;
        let (segment, spans) = (&segments[user as usize], &spans[user as usize]);
        let mut need = segment.pages;
        for id in 0..busy.len() {
            if need == 0 {
                break;
            }
            budget = budget.checked_sub(1)?;
            if !suits(&memory.blocks[id], segment, need) {
                continue;
            }
            let clash = spans.iter().position(|&span| !fits(&busy[id], span, timeline));
            budget = budget.checked_sub(clash.unwrap_or(spans.len() + busy[id].len()))?;
            if clash.is_some() {
                continue;
            }
            if memory.blocks[id].pages > need {
                memory.split(id, need);
                busy.push(busy[id].clone());
            }
            need -= memory.blocks[id].pages;
            memory.share(id, user, segment);
            busy[id].extend(spans);
            busy[id].sort();
        }
        if need > 0 {
            memory.create(need, user, segment);
            busy.push(spans.clone());
        }
        memory.within_limit()?;
    }
    Some(memory)
}

/// Adds a span that starts no earlier than the others, joined with those that do not precede it.
fn occupy(spans: &mut Vec<Span>, mut span: Span, timeline: &Timeline) {
    while let Some(&last) = spans.last()
        && !timeline.ordered(last.end, span.start)
    {
        span = timeline.cover(last, span);
        spans.pop();
    }
    spans.push(span);
}

/// Each span of `busy` is ordered before the next, so only the two neighbours of `span` matter.
fn fits(busy: &[Span], span: Span, timeline: &Timeline) -> bool {
    let (before, after) = busy.split_at(busy.partition_point(|other| other.start < span.start));
    before.last().is_none_or(|last| timeline.ordered(last.end, span.start))
        && after.first().is_none_or(|next| timeline.ordered(span.end, next.start))
}
