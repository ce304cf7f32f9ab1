//! How much memory a chain spends to reuse addresses.

use super::long_chain;
use crate::support::{Builder, PAGE};

/// Whether a buffer returns to idle addresses where that raises the pages held by all of its own:
/// they were idle while a larger buffer, since freed, set the peak.
fn reuses_at_a_cost(mut graph: Builder, pages: u64) -> bool {
    let idle = graph.then_hole(pages * PAGE);
    graph.then_scratch((pages + 1) * PAGE);
    graph.then_alloc(pages * PAGE).address == idle.address
}

/// A chain that holds about 5,000 pages, of which `detours` were taken by branches before it.
fn large_chain(detours: u64) -> Builder {
    let mut graph = Builder::new();
    for _ in 0..detours {
        graph.alloc(&[], PAGE);
    }
    // Too many streams for any to get a lane.
    for _ in 0..64 {
        graph.plan.add_work(&[]).unwrap();
    }
    graph.then_long_series();
    graph.then_alloc((5000 - detours) * PAGE);
    graph
}

#[test]
fn reuse_may_cost_one_page_and_no_more() {
    assert!(reuses_at_a_cost(long_chain(), 1));
    assert!(!reuses_at_a_cost(long_chain(), 2));
}

#[test]
fn reuse_may_cost_two_thousandths_of_the_peak() {
    assert!(reuses_at_a_cost(large_chain(0), 10));
    assert!(!reuses_at_a_cost(large_chain(0), 12));
}

#[test]
fn reuse_may_cost_more_only_after_many_detours() {
    assert!(!reuses_at_a_cost(large_chain(500), 16));
    assert!(reuses_at_a_cost(large_chain(700), 16));
}

#[test]
fn reuse_may_cost_as_much_as_the_whole_buffers_take() {
    let mut graph = long_chain();
    let whole = graph.then_alloc(8 * PAGE);
    graph.plan.keep_whole(whole.node).unwrap();
    assert!(reuses_at_a_cost(graph, 8));
}

#[test]
fn padding_is_not_counted_as_a_cost_of_reuse() {
    let mut graph = long_chain();
    // Three pages that hold next to no bytes.
    for _ in 0..3 * PAGE / 512 {
        graph.then_alloc(1);
    }
    let idle = graph.then_hole(4 * PAGE);
    graph.then_alloc(5 * PAGE);
    assert_eq!(graph.then_alloc(4 * PAGE).address, idle.address);
}

#[test]
fn refused_pages_are_kept_for_a_higher_peak_but_not_for_ever() {
    for (refusals, is_kept) in [(8, true), (40, false)] {
        let mut graph = long_chain();
        let idle = graph.then_hole(10 * PAGE);
        graph.then_scratch(11 * PAGE);
        for _ in 0..refusals {
            assert_ne!(graph.then_scratch(10 * PAGE).address, idle.address);
        }
        graph.then_alloc(20 * PAGE);
        assert_eq!(graph.then_alloc(10 * PAGE).address == idle.address, is_kept);
    }
}

#[test]
fn a_buffer_takes_the_part_of_a_hole_above_its_costly_pages() {
    let mut graph = long_chain();
    let costly = graph.then_alloc(10 * PAGE);
    let above = graph.then_alloc(PAGE);
    graph.then_free(costly);
    graph.then_scratch(11 * PAGE);
    graph.then_free(above);
    assert_eq!(graph.then_alloc(10 * PAGE).address, above.address);
}
