//! When a buffer takes new addresses, and when old ones.

use std::collections::HashSet;

use fastrand::Rng;

use super::{just_branched, long_chain};
use crate::support::captures::Capture;
use crate::support::shapes::fork_join;
use crate::support::{Builder, PAGE};

/// Whether a buffer takes the addresses of a larger one that was freed just before it.
fn reuses(mut graph: Builder, size: u64) -> bool {
    graph.then_scratch(size + PAGE).address == graph.then_alloc(size).address
}

#[test]
fn whole_pages_take_new_addresses_until_a_chain_is_long() {
    assert!(!reuses(Builder::new(), 4 * PAGE));
    assert!(reuses(Builder::new(), 4 * PAGE + 1));
    assert!(reuses(long_chain(), 4 * PAGE));
}

#[test]
fn on_a_branching_graph_only_small_buffers_reuse_addresses() {
    assert!(!reuses(just_branched(), PAGE));
    assert!(reuses(just_branched(), PAGE / 2));
}

#[test]
fn a_long_series_after_a_branch_counts_as_a_chain() {
    let mut graph = just_branched();
    graph.then_long_series();
    assert!(reuses(graph, 4 * PAGE));
}

#[test]
fn streams_that_free_just_before_each_alloc_are_not_a_series() {
    let mut capture = Capture::new(2);
    let mut live = [0, 1].map(|stream| capture.alloc(stream, PAGE));
    for stream in [0, 1].repeat(20) {
        capture.free(stream, live[stream]);
        let freed = live[stream];
        live[stream] = capture.alloc(stream, PAGE);
        assert_ne!(live[stream].address, freed.address);
    }
}

#[test]
fn a_crowded_graph_reuses_addresses_but_none_from_before() {
    let graph = fork_join(&mut Rng::with_seed(1), 1000, 4, |_| PAGE);
    let addresses = Vec::from_iter(graph.plan.buffers().map(|buffer| buffer.address));
    let before: HashSet<_> = addresses[..2048].iter().collect();
    let after: HashSet<_> = addresses[2048..].iter().collect();
    assert_eq!(before.len(), 2048);
    assert!(after.len() < 16 && before.is_disjoint(&after));
}

#[test]
fn a_buffer_that_takes_new_addresses_by_choice_starts_on_a_page() {
    let mut graph = just_branched();
    graph.then_alloc(100);
    assert_eq!(graph.then_alloc(PAGE + 100).address % PAGE, 0);
}

#[test]
fn whole_pages_start_on_a_page_and_what_they_skip_serves_small_buffers() {
    let mut graph = long_chain();
    let small = graph.then_alloc(512);
    assert_eq!(graph.then_alloc(2 * PAGE).address, small.address + PAGE);
    assert_eq!(graph.then_alloc(512).address, small.address + 512);
}
