//! The heuristics that a finished layout does not show: those of a sweep, whose misses another
//! method may make good, and those that only save steps.

use super::blocks::Blocks;
use super::gaps::FirstFit;
use super::timeline::{Time, Timeline};
use super::{held, lives, segments, sweep};
use crate::plan::index::TypedIndex;
use crate::plan::tuning::GAPS_BUDGET;
use crate::plan::{NodeId, Plan, Policy};

const PAGE: u64 = 4096;

/// A plan whose buffers lie apart, so that each is one segment.
struct Scattered {
    plan: Plan,
    next_page: u64,
}

impl Scattered {
    fn new() -> Self {
        Self { plan: Plan::new(PAGE, Policy::Packed).unwrap(), next_page: 0 }
    }

    fn alloc(&mut self, deps: &[NodeId], pages: u64) -> NodeId {
        self.next_page += 100;
        self.plan.add_alloc_at(deps, self.next_page * PAGE, pages * PAGE).unwrap().node
    }

    /// Frees `alloc` just after it, and returns the free.
    fn free(&mut self, alloc: NodeId) -> NodeId {
        self.plan.add_free(&[alloc], alloc).unwrap()
    }

    /// Adds buffers on branches of their own, whose memory no other may take.
    fn add_strangers(&mut self, count: usize, pages: u64) {
        for _ in 0..count {
            let alloc = self.alloc(&[], pages);
            self.free(alloc);
        }
    }

    /// Adds a buffer that lies on the last `pages` of the `size` pages of the one just before.
    fn add_tail(&mut self, free: NodeId, size: u64, pages: u64) {
        let address = (self.next_page + size - pages) * PAGE;
        let tail = self.plan.add_alloc_at(&[free], address, pages * PAGE).unwrap().node;
        self.free(tail);
    }

    fn sweep(&self) -> Blocks {
        let timeline = Timeline::new(&self.plan);
        let (lives, _) = lives::read(&self.plan, &timeline).unwrap();
        let segments = segments::cut(&self.plan, &timeline, &lives);
        sweep::place(&timeline, &segments, Time::START, u64::MAX).unwrap()
    }

    /// Whether a sweep finds idle memory for a buffer on a new branch after `free`.
    fn sweep_lends_after(mut self, free: NodeId, pages: u64) -> bool {
        // Another node continues the chain of `free`, so the buffer has no blocks of its own chain.
        self.plan.add_work(&[free]).unwrap();
        self.alloc(&[free], pages);
        self.sweep().iter().any(|(_, block)| block.users == 2)
    }

    /// The steps after which the search for gaps gives up.
    fn steps_to_give_up(&self) -> usize {
        let timeline = Timeline::new(&self.plan);
        let (lives, _) = lives::read(&self.plan, &timeline).unwrap();
        let mut search = FirstFit::new(&timeline);
        assert_eq!(search.run(&segments::cut(&self.plan, &timeline, &lives), &lives, PAGE), None);
        search.steps
    }
}

#[test]
fn of_segments_that_start_together_the_largest_chooses_first() {
    let mut graph = Scattered::new();
    let two = graph.alloc(&[], 2);
    let three = graph.alloc(&[two], 3);
    let free = graph.plan.add_free(&[three], two).unwrap();
    let free = graph.plan.add_free(&[free], three).unwrap();
    // This is cut into segments of one page and two. Going first, the one would split the block of two.
    let cut = graph.alloc(&[free], 3);
    let free = graph.free(cut);
    graph.add_tail(free, 3, 2);
    assert_eq!(graph.sweep().iter().count(), 3);
}

#[test]
fn a_block_that_is_neither_new_nor_old_is_found_by_its_size() {
    let mut graph = Scattered::new();
    graph.add_strangers(40, 8);
    let wanted = graph.alloc(&[], 4);
    let free = graph.free(wanted);
    graph.add_strangers(40, 1);
    assert!(graph.sweep_lends_after(free, 4));
}

#[test]
fn of_blocks_of_one_size_the_longest_idle_is_tried_first() {
    let mut graph = Scattered::new();
    graph.add_strangers(40, 8);
    let strangers = [4; 40].map(|pages| graph.alloc(&[], pages));
    let wanted = graph.alloc(&[], 4);
    let free = graph.free(wanted);
    for stranger in strangers {
        graph.free(stranger);
    }
    assert!(graph.sweep_lends_after(free, 4));
}

#[test]
fn a_block_from_before_a_fork_is_found_whatever_its_size() {
    let mut graph = Scattered::new();
    let wanted = graph.alloc(&[], 4);
    let free = graph.free(wanted);
    graph.add_strangers(40, 2);
    graph.add_strangers(40, 8);
    assert!(graph.sweep_lends_after(free, 1));
}

/// `count` buffers that can share nothing, and a whole one if the search for gaps is to have a task.
fn unordered(count: usize, with_whole: bool) -> Scattered {
    let mut graph = Scattered::new();
    graph.add_strangers(count, 1);
    if with_whole {
        let whole = graph.alloc(&[], 1);
        graph.plan.keep_whole(whole).unwrap();
    }
    graph
}

#[test]
fn gaps_are_not_sought_where_there_are_none() {
    assert_eq!(unordered(100, false).steps_to_give_up(), 100);
}

#[test]
fn gaps_are_not_sought_among_too_many_segments() {
    assert_eq!(unordered(10_000, true).steps_to_give_up(), 0);
}

#[test]
fn a_search_for_gaps_that_would_run_out_stops_early() {
    assert!((1..GAPS_BUDGET / 2).contains(&unordered(8000, true).steps_to_give_up()));
}

#[test]
fn ends_are_not_followed_through_more_streams_than_get_lanes() {
    // Each branch follows all the ends, and must pass them itself.
    let settle_at_once = |branches| {
        let mut graph = Scattered::new();
        let allocs = [(); 1000].map(|()| graph.alloc(&[], 1));
        let frees = allocs.map(|alloc| graph.free(alloc));
        for _ in 0..branches {
            graph.plan.add_work(&frees).unwrap();
        }
        let timeline = Timeline::new(&graph.plan);
        let (lives, _) = lives::read(&graph.plan, &timeline).unwrap();
        let segments = segments::cut(&graph.plan, &timeline, &lives);
        held::settling_times(&timeline, &segments)[Time::new(2000)] <= Time::new(2001)
    };
    assert!(settle_at_once(32));
    assert!(!settle_at_once(1000));
}
