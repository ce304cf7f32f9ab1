//! Which memory goes under a buffer. The addresses are given, so that only the layout is tested.

use std::ops::Range;

use graphmem::plan::NodeId;

use crate::support::{Builder, PAGE};

/// The pages and the mappings of a layout.
pub(super) fn cost(graph: &Builder) -> (u64, usize) {
    let layout = graph.layout();
    (layout.footprint_bytes() / PAGE, layout.mappings())
}

/// A chain of buffers, each with its pages and the steps in which it is live.
pub(super) fn chain(buffers: &[(Range<u64>, Range<u64>)]) -> Builder {
    let mut events = Vec::new();
    for (at, (_, steps)) in buffers.iter().enumerate() {
        events.extend([(steps.start, true, at), (steps.end, false, at)]);
    }
    events.sort_unstable();
    let (mut graph, mut made) = (Builder::new(), vec![None; buffers.len()]);
    for (_, is_alloc, at) in events {
        if is_alloc {
            let Range { start, end } = buffers[at].0;
            let buffer =
                graph.plan.add_alloc_at(graph.last.as_slice(), start * PAGE, (end - start) * PAGE);
            made[at] = Some(buffer.unwrap());
            graph.last = made[at].map(|buffer| buffer.node);
        } else {
            graph.then_free(made[at].unwrap());
        }
    }
    graph
}

fn with_whole(mut graph: Builder, first_page: u64) -> Builder {
    let buffer = graph.plan.buffer_at(first_page * PAGE).unwrap();
    graph.plan.keep_whole(buffer.node).unwrap();
    graph
}

/// Buffers that lie apart and are freed at once. Each has its pages, and the earlier ones whose frees it follows.
fn tasks(buffers: &[(u64, &[usize])]) -> Builder {
    let (mut graph, mut frees) = (Builder::new(), Vec::<NodeId>::new());
    for (at, &(pages, after)) in (0..).zip(buffers) {
        let deps = Vec::from_iter(after.iter().map(|&earlier| frees[earlier]));
        let buffer = graph.plan.add_alloc_at(&deps, at << 36, pages * PAGE).unwrap();
        frees.push(graph.free_on_branch(buffer));
    }
    graph
}

#[test]
fn a_sweep_starts_at_the_peak() {
    // From the start, the buffer of two pages would be tiled from the first one's page and a new one.
    assert_eq!(cost(&chain(&[(0..1, 0..1), (10..12, 1..2), (20..21, 1..2)])), (3, 3));
}

#[test]
fn neighbours_share_a_mapping_where_the_memory_is_there_anyway() {
    assert_eq!(cost(&chain(&[(11..12, 0..1), (10..11, 1..2), (0..2, 2..3)])), (2, 2));
}

#[test]
fn on_a_branching_graph_neighbours_are_joined_only_where_no_run_would_hold_more() {
    // The two pages at 0 are used one after the other. Joined, both would be held beside the five.
    let mut graph = Builder::new();
    let mut then = |deps: &[NodeId], first: u64, pages: u64| {
        let buffer = graph.plan.add_alloc_at(deps, first * PAGE, pages * PAGE).unwrap();
        graph.free_on_branch(buffer)
    };
    let first = then(&[], 0, 1);
    let second = then(&[first], 1, 1);
    let beside = then(&[], 100, 5);
    // These two can be joined.
    let third = then(&[second, beside], 200, 3);
    then(&[third], 203, 3);
    assert_eq!(cost(&graph), (6, 5));
}

#[test]
fn on_a_branching_graph_neighbours_are_joined_beside_a_whole_buffer_and_before_a_flow() {
    // Six pages that are used one after the other, and then a graph that a sweep gets wrong.
    let graph = |with_whole| {
        let mut graph = Builder::new();
        let mut then = |deps: &[NodeId], first: u64, pages: u64| {
            let buffer = graph.plan.add_alloc_at(deps, first * PAGE, pages * PAGE).unwrap();
            if with_whole && first == 300 {
                graph.plan.keep_whole(buffer.node).unwrap();
            }
            graph.free_on_branch(buffer)
        };
        let start = (0..6).fold(Vec::new(), |last, page| vec![then(&last, page, 1)]);
        let [two, four] = [(100, 2), (200, 4)].map(|(first, pages)| then(&start, first, pages));
        then(&[two, four], 300, 2);
        then(&[four], 400, 4);
        graph
    };
    assert_eq!([cost(&graph(false)), cost(&graph(true))], [(6, 6), (6, 6)]);
}

#[test]
fn a_join_that_costs_memory_after_all_is_not_used() {
    // Joined, the first two would end at the work node, which the last buffer does not follow.
    let mut graph = Builder::new();
    let frees = [0, 1].map(|page| {
        let buffer = graph.plan.add_alloc_at(&[], page * PAGE, PAGE).unwrap();
        graph.free_on_branch(buffer)
    });
    graph.plan.add_work(&frees).unwrap();
    graph.plan.add_alloc_at(&frees, 10 * PAGE, PAGE).unwrap();
    assert_eq!(cost(&graph).0, 2);
}

#[test]
fn the_neighbours_that_waste_least_are_joined_first() {
    let graph = chain(&[(0..3, 0..1), (3..4, 3..6), (4..8, 2..3), (8..10, 1..4), (10..14, 0..3)]);
    assert_eq!(cost(&graph), (10, 3));
}

#[test]
fn beside_a_whole_buffer_the_segments_are_also_swept_unjoined() {
    let graph = chain(&[(0..2, 0..2), (10..13, 2..4), (13..17, 0..3), (17..21, 2..3)]);
    assert_eq!(cost(&with_whole(graph, 0)), (11, 3));
}

#[test]
fn blocks_that_are_neighbours_everywhere_become_one_piece() {
    let graph = chain(&[(0..2, 0..1), (12..14, 0..1), (2..4, 1..2), (10..12, 1..2)]);
    assert_eq!(cost(&graph), (4, 2));
}

#[test]
fn the_block_that_leads_to_the_fewest_mappings_is_taken() {
    // Splitting the five pages adds one mapping. Tiling from the one page, nearer in size, adds two.
    assert_eq!(cost(&chain(&[(0..2, 0..1), (10..11, 1..2), (20..25, 1..3)])), (6, 4));
}

#[test]
fn of_blocks_that_cost_the_same_the_nearest_in_size_is_taken() {
    let graph = chain(&[(0..1, 2..4), (10..12, 1..2), (20..23, 0..2), (30..31, 0..1)]);
    assert_eq!(cost(&graph), (5, 5));
}

#[test]
fn of_blocks_of_one_size_the_least_used_is_taken() {
    assert_eq!(cost(&chain(&[(0..3, 0..1), (10..12, 1..2), (20..24, 2..3)])), (4, 6));
}

#[test]
fn a_block_that_cannot_be_split_is_used_before_one_that_can() {
    // The third buffer takes the whole block, and so leaves the last two one that they can split.
    let graph =
        chain(&[(0..2, 0..1), (10..12, 0..1), (20..22, 1..3), (30..31, 2..3), (40..41, 2..3)]);
    assert_eq!(cost(&with_whole(graph, 0)).0, 4);
}

#[test]
fn the_largest_blocks_are_tried_before_those_near_in_size() {
    // Forty blocks of three pages have two users each. The block of eight has one, so it is cheaper to split.
    let threes = (0..80).map(|n| (10 * n..10 * n + 3, n / 40..n / 40 + 1));
    let graph = chain(&Vec::from_iter(threes.chain([(1000..1008, 0..1), (2000..2002, 2..3)])));
    assert_eq!(cost(&graph), (128, 83));
}

#[test]
fn a_branch_first_takes_what_it_freed_itself() {
    assert_eq!(cost(&tasks(&[(2, &[]), (3, &[]), (1, &[0, 1]), (2, &[0, 2])])), (5, 5));
}

#[test]
fn a_branch_next_takes_what_was_freed_last() {
    let graph =
        tasks(&[(3, &[]), (5, &[0]), (3, &[]), (1, &[0, 1, 2]), (5, &[1, 2]), (4, &[2, 4])]);
    assert_eq!(cost(&graph), (8, 13));
}

#[test]
fn a_join_continues_the_longest_of_its_branches() {
    // So the last buffer takes the one page of that branch, and does not split the other's four.
    assert_eq!(cost(&tasks(&[(1, &[]), (1, &[0]), (4, &[]), (1, &[1, 2])])), (5, 4));
}

#[test]
fn a_flow_gives_each_branch_the_memory_that_a_sweep_would_take_from_it() {
    // A sweep gives the third buffer part of the second's memory, which is all that the fourth can use.
    assert_eq!(cost(&tasks(&[(2, &[]), (4, &[]), (2, &[0, 1]), (4, &[1])])), (6, 4));
}

#[test]
fn a_flow_hands_on_the_blocks_that_fit_without_a_split() {
    assert_eq!(cost(&tasks(&[(5, &[]), (3, &[0]), (2, &[1]), (3, &[0])])), (6, 6));
}

#[test]
fn a_flow_leaves_the_remainder_to_its_largest_branch() {
    let graph = tasks(&[(1, &[]), (4, &[0]), (5, &[0]), (4, &[0, 1, 2]), (3, &[0, 1])]);
    assert_eq!(cost(&graph), (9, 7));
}

#[test]
fn a_flow_moves_its_farthest_supplies_first() {
    assert_eq!(cost(&tasks(&[(5, &[]), (2, &[0]), (4, &[1]), (5, &[0]), (2, &[2, 3])])), (9, 6));
}

#[test]
fn a_flow_sends_a_neighbour_no_more_than_it_wants() {
    let graph = tasks(&[(5, &[]), (1, &[]), (4, &[0]), (1, &[0, 1, 2]), (1, &[]), (1, &[0])]);
    assert_eq!(cost(&graph), (7, 7));
}

#[test]
fn first_fit_places_whole_buffers_first() {
    let graph = chain(&[(0..12, 0..1), (20..28, 0..2), (40..56, 2..5)]);
    assert_eq!(cost(&with_whole(graph, 20)).0, 20);
}

#[test]
fn first_fit_next_places_the_longest_lived() {
    let graph =
        chain(&[(0..4, 2..3), (10..26, 2..3), (10..26, 4..6), (30..46, 3..4), (30..46, 0..1)]);
    assert_eq!(cost(&graph), (20, 3));
}
