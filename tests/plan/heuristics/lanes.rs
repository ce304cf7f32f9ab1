//! When streams get addresses of their own, and when they give them up.

use graphmem::plan::{Error, Policy};

use crate::support::captures::Capture;
use crate::support::{Builder, PAGE};

/// Not whole pages.
const ODD: u64 = 2 * PAGE + 512;

/// Streams that take turns, each with `held` buffers of `size` at a time.
fn take_turns(capture: &mut Capture, rounds: usize, held: usize, size: u64) {
    for stream in (0..capture.tails.len()).cycle().take(rounds * capture.tails.len()) {
        for buffer in Vec::from_iter((0..held).map(|_| capture.alloc(stream, size))) {
            capture.free(stream, buffer);
        }
    }
}

pub(super) fn with_lanes(streams: usize) -> Capture {
    let mut capture = Capture::new(streams);
    take_turns(&mut capture, 12, 2, ODD);
    capture
}

/// Whether a stream's large buffer returns to the addresses of its last, while another is at work.
fn has_lanes(capture: &mut Capture) -> bool {
    let [first, _, second] = [0, 1, 0].map(|stream| capture.scratch(stream, PAGE));
    first.address == second.address
}

#[test]
fn streams_get_lanes_after_32_allocs() {
    for (rounds, expected) in [(6, false), (10, true)] {
        let mut capture = Capture::new(2);
        take_turns(&mut capture, rounds, 2, ODD);
        assert_eq!(has_lanes(&mut capture), expected);
    }
}

#[test]
fn too_many_streams_get_none() {
    assert!(has_lanes(&mut with_lanes(32)));
    assert!(!has_lanes(&mut with_lanes(40)));
}

#[test]
fn streams_of_one_buffer_at_a_time_get_none() {
    let mut capture = Capture::new(4);
    take_turns(&mut capture, 50, 1, ODD);
    assert!(!has_lanes(&mut capture));
}

#[test]
fn whole_pages_get_lanes_only_once_the_graph_is_crowded() {
    let mut capture = Capture::new(2);
    take_turns(&mut capture, 100, 2, PAGE);
    assert!(!has_lanes(&mut capture));
    take_turns(&mut capture, 500, 2, PAGE);
    // Without lanes, a crowded graph would give the one stream the lowest hole, which is the other's.
    let own = capture.scratch(1, PAGE);
    capture.meet();
    assert_eq!(capture.scratch(1, PAGE).address, own.address);
}

#[test]
fn only_the_packed_policy_has_lanes() {
    let mut capture = Capture::new(2);
    capture.graph = Builder::with(Policy::ExactSize);
    take_turns(&mut capture, 12, 2, ODD);
    assert!(capture.graph.reservations.len() == 1);
}

#[test]
fn long_series_do_not_count_towards_lanes_and_beside_whole_buffers_they_count_against() {
    let reservations = |series, is_whole| {
        let mut capture = Capture::new(series);
        let first = capture.alloc(0, 512);
        if is_whole {
            capture.graph.plan.keep_whole(first.node).unwrap();
        }
        for stream in (0..series).flat_map(|stream| [stream; 100]) {
            capture.alloc(stream, 512);
        }
        capture.graph.reservations.len()
    };
    assert_eq!([reservations(2, false), reservations(5, false), reservations(5, true)], [1, 3, 1]);
}

#[test]
fn a_stream_keeps_its_lane_across_a_meeting() {
    let mut capture = with_lanes(3);
    let before = [2, 1, 0].map(|stream| capture.scratch(stream, ODD).address);
    capture.meet();
    assert_eq!([2, 1, 0].map(|stream| capture.scratch(stream, ODD).address), before);
}

#[test]
fn a_new_branch_takes_the_lane_of_one_that_is_done() {
    let mut capture = with_lanes(2);
    let before = [0, 1].map(|stream| capture.scratch(stream, ODD).address);
    capture.join();
    let join = capture.graph.plan.add_empty(&capture.tails[0]).unwrap();
    capture.tails = vec![vec![join]; 2];
    assert_eq!([0, 1].map(|stream| capture.scratch(stream, ODD).address), before);
}

/// Two streams, of which the second has freed a buffer of the first. Returns its address.
fn freed_elsewhere() -> (Capture, u64) {
    let mut capture = with_lanes(2);
    let buffer = capture.alloc(0, ODD);
    capture.wait(1, 0);
    capture.free(1, buffer);
    (capture, buffer.address)
}

#[test]
fn a_free_on_another_stream_serves_a_lane_once_its_stream_has_waited() {
    let (mut capture, freed) = freed_elsewhere();
    assert_ne!(capture.scratch(0, ODD).address, freed);
    capture.wait(0, 1);
    assert_eq!(capture.alloc(0, 2 * ODD).address, freed);
}

#[test]
fn the_waits_of_a_refused_alloc_do_not_serve_the_next() {
    let (mut capture, freed) = freed_elsewhere();
    let refuse = |size| Err(Error::OutOfAddresses { size });
    capture.graph.plan.add_alloc(&capture.tails.concat(), 1 << 40, refuse).unwrap_err();
    assert_ne!(capture.alloc(0, ODD).address, freed);
}

/// Whether the first stream returns to its addresses, after `extra` pages that it left idle served the other.
fn keeps_its_lane(capture: &mut Capture, extra: u64) -> bool {
    let size = |pages| pages * PAGE + 512;
    let before = capture.scratch(0, size(500 + extra));
    capture.scratch(1, size(500));
    capture.meet();
    let kept = capture.alloc(0, size(500));
    capture.scratch(1, size(500 + extra));
    capture.free(0, kept);
    capture.meet();
    capture.scratch(0, size(500)).address == before.address
}

#[test]
fn the_idlest_lane_is_evicted_once_lanes_hold_a_hundredth_above_the_peak() {
    assert!(keeps_its_lane(&mut with_lanes(2), 8));
    assert!(!keeps_its_lane(&mut with_lanes(2), 14));
}

#[test]
fn lanes_may_hold_as_much_more_as_the_whole_buffers_take() {
    let mut capture = with_lanes(2);
    let whole = capture.scratch(1, 20 * PAGE);
    capture.graph.plan.keep_whole(whole.node).unwrap();
    assert!(keeps_its_lane(&mut capture, 14));
}

#[test]
fn a_lane_spends_as_much_on_reuse_as_its_whole_buffers_take() {
    for is_whole in [false, true] {
        let mut capture = with_lanes(2);
        let [idle, above] = [8, 8].map(|pages| capture.alloc(0, pages * PAGE));
        if is_whole {
            capture.graph.plan.keep_whole(above.node).unwrap();
        }
        capture.free(0, idle);
        capture.scratch(0, 9 * PAGE);
        assert_eq!(capture.alloc(0, 8 * PAGE).address == idle.address, is_whole);
    }
}

/// Makes two streams take a large load in turn, `times` times, with `between` small allocs for each.
fn shift_load(capture: &mut Capture, times: usize, between: usize) {
    for stream in [0, 1].into_iter().cycle().take(times) {
        capture.scratch(stream, 100 * PAGE + 512);
        take_turns(capture, between / 4, 2, 512);
        capture.meet();
    }
}

#[test]
fn streams_that_take_a_load_in_turn_share_its_memory() {
    let mut capture = with_lanes(2);
    shift_load(&mut capture, 100, 12);
    assert!(capture.graph.layout().footprint_bytes() <= 110 * PAGE);
}

#[test]
fn lanes_may_hold_more_only_after_many_evictions() {
    for (evictions, expected) in [(120, false), (160, true)] {
        let mut capture = with_lanes(2);
        shift_load(&mut capture, evictions, 12);
        assert_eq!(keeps_its_lane(&mut capture, 14), expected);
    }
}

#[test]
fn lanes_that_are_evicted_all_the_time_are_given_up_for_ever_longer() {
    let mut capture = with_lanes(2);
    shift_load(&mut capture, 130, 4);
    take_turns(&mut capture, 20, 2, ODD);
    assert!(!has_lanes(&mut capture));
    take_turns(&mut capture, 20, 2, ODD);
    assert!(has_lanes(&mut capture));
}

#[test]
fn after_lanes_no_hole_from_before_them_is_taken() {
    let mut capture = Capture::new(2);
    let [early, _] = [0, 1].map(|stream| capture.scratch(stream, 512));
    take_turns(&mut capture, 12, 2, ODD);
    for _ in 0..40 {
        capture.graph.plan.add_work(&[]).unwrap();
    }
    assert!(capture.alloc(0, 512).address > early.address + 32 * ODD);
}

#[test]
fn a_stream_draws_on_its_newest_frees_so_the_peak_is_not_overrated() {
    let (mut capture, size) = (with_lanes(2), 20 * PAGE + 512);
    let [early, late] = [size; 2].map(|size| capture.alloc(0, size));
    capture.free(0, early);
    capture.meet();
    capture.free(0, late);
    capture.alloc(0, size);
    // This can have the memory of `early`, so the first lane must not keep it.
    capture.alloc(1, size);
    assert!(![early.address, late.address].contains(&capture.alloc(0, size).address));
}

#[test]
fn a_long_series_of_equal_buffers_in_a_lane_keeps_one_address() {
    let mut capture = Capture::new(2);
    for stream in [0, 1].repeat(20) {
        capture.alloc(stream, 512);
    }
    let addresses = [1024; 40].map(|size| capture.scratch(0, size).address);
    assert_eq!(addresses, [addresses[0]; 40]);
}

#[test]
fn a_buffer_placed_in_a_lane_is_kept_clear_of() {
    let mut capture = with_lanes(2);
    let unused = capture.scratch(0, PAGE).address + 20 * PAGE;
    let placed = capture.graph.plan.add_alloc_at(&[], unused, PAGE).unwrap();
    take_turns(&mut capture, 12, 2, ODD);
    for stream in [0, 1] {
        capture.scratch(stream, 30 * PAGE);
    }
    assert_eq!(capture.graph.layout().escapes(), [placed]);
}
