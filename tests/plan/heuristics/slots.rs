//! When streams give up their lanes for slots of one size, and when they go back.

use std::collections::HashSet;

use fastrand::Rng;

use super::lanes::with_lanes;
use crate::support::captures::{Capture, churn};
use crate::support::{Builder, MIB, PAGE};

/// Whether the last 200 buffers have at most 16 addresses between them.
fn ends_in_slots(graph: &Builder) -> bool {
    let addresses = Vec::from_iter(graph.plan.buffers().map(|buffer| buffer.address));
    HashSet::<_>::from_iter(addresses.iter().rev().take(200)).len() <= 16
}

fn churned(buffers: usize, largest: u64) -> Builder {
    churn(&mut Rng::with_seed(1), buffers, 4, largest)
}

#[test]
fn frequent_detours_lead_to_slots_if_they_are_large() {
    assert!(ends_in_slots(&churned(600, 64 * MIB)));
    assert!(!ends_in_slots(&churned(2000, 16 * MIB)));
}

#[test]
fn small_detours_lead_to_slots_in_the_end() {
    assert!(ends_in_slots(&churned(80_000, 16 * MIB)));
}

#[test]
fn lanes_that_have_come_to_take_more_than_slots_give_way() {
    assert!(ends_in_slots(&churned(4000, 4 * MIB)));
}

/// Whether a small buffer starts on a page, as in a slot, although another has just left room in one.
fn has_slots(capture: &mut Capture) -> bool {
    let pair = [(); 2].map(|()| capture.alloc(1, 512));
    for buffer in pair {
        capture.free(1, buffer);
    }
    pair.iter().all(|buffer| buffer.address.is_multiple_of(PAGE))
}

/// A stream that detours in every other round, with `between` more allocs in each, and `small` live.
fn detouring(rounds: usize, between: usize, small: usize) -> Capture {
    let mut capture = with_lanes(2);
    for _ in 0..small {
        capture.alloc(1, 512);
    }
    for _ in 0..20 {
        capture.alloc(0, 100 * PAGE);
    }
    let mut pin = capture.alloc(0, 100 * PAGE);
    for _ in 0..rounds {
        // The pages of `idle` lend their memory to the larger buffer, so the next pin avoids them.
        let idle = std::mem::replace(&mut pin, capture.alloc(0, 100 * PAGE));
        capture.free(0, idle);
        capture.scratch(0, 101 * PAGE);
        for _ in 0..between {
            capture.scratch(1, 512);
        }
    }
    capture
}

#[test]
fn a_few_detours_do_not_lead_to_slots() {
    assert!(!has_slots(&mut detouring(8, 0, 0)));
    assert!(has_slots(&mut detouring(30, 0, 0)));
}

#[test]
fn rare_detours_do_not_lead_to_slots_however_large() {
    assert!(!has_slots(&mut detouring(30, 40, 0)));
}

#[test]
fn slots_are_opened_only_well_below_the_size_at_which_they_are_closed() {
    // Each small buffer would take a slot too.
    assert!(!has_slots(&mut detouring(30, 0, 14)));
    for (small, expected) in [(14, true), (24, false)] {
        let mut capture = detouring(30, 0, 0);
        for _ in 0..small {
            capture.alloc(1, 512);
        }
        assert_eq!(has_slots(&mut capture), expected);
    }
}

#[test]
fn a_slot_takes_a_somewhat_larger_buffer_and_a_much_larger_one_ends_slots() {
    for (pages, expected) in [(120, true), (210, false)] {
        let mut capture = detouring(30, 0, 0);
        capture.scratch(0, pages * PAGE);
        assert_eq!(has_slots(&mut capture), expected);
        capture.graph.layout();
    }
}

#[test]
fn after_slots_no_hole_of_a_lane_is_taken() {
    let mut capture = detouring(30, 0, 0);
    capture.scratch(0, 210 * PAGE);
    let used = Vec::from_iter(capture.graph.plan.buffers().map(|buffer| buffer.address));
    assert!(!used.contains(&capture.alloc(1, 512).address));
}
