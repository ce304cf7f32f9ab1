//! Greedy placement in order of time: each segment takes idle blocks, and new memory only if none is left.
//!
//! With loose segments on a chain, that needs exactly the most pages that are held at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::idle::Idle;
use super::memory::Memory;
use super::segments::{Segment, Shape};
use super::timeline::{Span, Time, Timeline};

/// Sweeps from `pivot` to the end, then from `pivot` back to the start. It must be 0 unless the graph is a chain.
///
/// Starting at the peak gives the segments held there memory of their own, and the rest then has a
/// growing choice of blocks that fit without a split. A block that would lead to more than
/// `tolerance` mappings is passed over for new memory.
pub(super) fn place(
    timeline: &Timeline,
    segments: &[Segment],
    pivot: Time,
    tolerance: u64,
) -> Option<Memory> {
    let mut memory = Memory::default();
    let (later, earlier) =
        (0..segments.len() as u32).partition(|&at| segments[at as usize].span.end > pivot);
    pass(Idle::new(timeline, tolerance), segments, later, &mut memory, |span| span)?;
    let mirror =
        |span: Span| Span { start: timeline.end() - span.end, end: timeline.end() - span.start };
    pass(Idle::new(timeline, tolerance), segments, earlier, &mut memory, mirror)?;
    Some(memory)
}

fn pass(
    mut idle: Idle,
    segments: &[Segment],
    mut users: Vec<u32>,
    memory: &mut Memory,
    view: impl Fn(Span) -> Span,
) -> Option<()> {
    if users.is_empty() {
        return Some(());
    }
    users.sort_by_key(|&user| {
        let segment = &segments[user as usize];
        (view(segment.span).start, Reverse((segment.shape, segment.pages)))
    });
    let blocks = memory.blocks.iter().enumerate();
    let mut busy: BinaryHeap<_> =
        blocks.map(|(id, block)| Reverse((view(block.span).end, id))).collect();
    for user in users {
        let segment = &segments[user as usize];
        let span = view(segment.span);
        while let Some(&Reverse((end, id))) = busy.peek()
            && end <= span.start
        {
            busy.pop();
            idle.insert(id, &memory.blocks[id]);
        }
        let mut need = segment.pages;
        while need > 0 {
            let id = match idle.choose(memory, segment, need) {
                Some(id) => {
                    idle.remove(id, &memory.blocks[id]);
                    if memory.blocks[id].pages > need {
                        let rest = memory.split(id, need);
                        idle.insert(rest, &memory.blocks[rest]);
                    }
                    memory.share(id, user, segment);
                    id
                }
                None => memory.create(need, user, segment),
            };
            debug_assert!(segment.shape == Shape::Loose || memory.blocks[id].pages == need);
            need -= memory.blocks[id].pages;
            busy.push(Reverse((span.end, id)));
        }
        memory.within_limit()?;
    }
    Some(())
}
