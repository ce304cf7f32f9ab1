//! When buffers of one size get addresses of their own, and how a row replaces another there.

use fastrand::Rng;
use graphmem::plan::{Buffer, Policy};

use super::lanes::with_lanes;
use crate::support::captures::Capture;
use crate::support::{Builder, PAGE};

/// More than any hole of [`wasteful`] holds, and not whole pages.
const SIZE: u64 = PAGE * 3 / 2 + 512;

/// A chain with `live` full pages, and `waste` more in which half is a hole.
fn wasteful(mut graph: Builder, live: u64, waste: usize) -> Builder {
    graph.then_long_series();
    graph.then_alloc(live * PAGE);
    let halves = Vec::from_iter((0..4 * waste).map(|_| graph.then_alloc(PAGE / 2)));
    for &half in halves.iter().step_by(2) {
        graph.then_free(half);
    }
    graph
}

fn fragmented() -> Builder {
    wasteful(Builder::new(), 1, 20)
}

/// Whether the last two of `count` buffers lie side by side, although `others` of new sizes come between.
fn get_a_shelf(mut graph: Builder, count: u64, others: u64) -> bool {
    let mut row = Vec::new();
    for at in 0..count {
        row.push(graph.then_alloc(SIZE));
        for other in 0..others {
            graph.then_alloc(2 * SIZE + (at * others + other) * 512);
        }
    }
    matches!(row[..], [.., a, b] if a.address + SIZE == b.address)
}

#[test]
fn a_row_gets_a_shelf_once_it_is_long() {
    assert!(!get_a_shelf(fragmented(), 32, 1));
    assert!(get_a_shelf(fragmented(), 33, 1));
}

#[test]
fn a_row_gets_a_shelf_only_if_over_two_pages_and_a_fiftieth_of_the_peak_are_wasted() {
    let get_one = |live, waste| get_a_shelf(wasteful(Builder::new(), live, waste), 33, 1);
    assert!(!get_one(1, 2) && get_one(1, 4));
    assert!(!get_one(500, 10) && get_one(500, 16));
}

#[test]
fn only_the_latest_sizes_are_followed() {
    assert!(get_a_shelf(fragmented(), 33, 7));
    assert!(!get_a_shelf(fragmented(), 33, 8));
}

#[test]
fn temporaries_do_not_push_a_row_out() {
    let mut graph = fragmented();
    let mut row = Vec::new();
    for _ in 0..33 {
        row.push(graph.then_alloc(SIZE));
        for other in 0..20 {
            graph.then_scratch(2 * SIZE + other * 512);
        }
        graph.then_alloc(2 * SIZE - 512 * row.len() as u64);
    }
    assert_eq!(row[31].address + SIZE, row[32].address);
}

#[test]
fn there_are_no_shelves_beside_whole_buffers_nor_under_exact_size() {
    let in_a_lane = || {
        let Capture { mut graph, tails } = with_lanes(2);
        graph.last = Some(tails[0][0]);
        wasteful(graph, 1, 20)
    };
    assert!(get_a_shelf(in_a_lane(), 33, 1));
    for mut graph in [fragmented(), in_a_lane()] {
        let whole = graph.then_alloc(PAGE);
        graph.plan.keep_whole(whole.node).unwrap();
        assert!(!get_a_shelf(graph, 33, 1));
    }
    assert!(has_shelved(Builder::new(), PAGE / 8));
    assert!(!has_shelved(Builder::with(Policy::ExactSize), PAGE / 8));
}

/// Whether the last of many small buffers lies above the holes that would hold it.
fn has_shelved(graph: Builder, size: u64) -> bool {
    let mut graph = wasteful(graph, 1, 20);
    let top = graph.then_alloc(PAGE * 3 / 4);
    [size; 40].map(|size| graph.then_alloc(size))[39].address > top.address + PAGE
}

#[test]
fn tiny_buffers_stay_in_the_holes() {
    assert!(has_shelved(Builder::new(), PAGE / 64));
    assert!(!has_shelved(Builder::new(), PAGE / 128));
}

#[test]
fn a_row_outlasts_one_free_of_its_size_but_after_more_goes_back_to_its_holes() {
    for (frees, goes_on) in [(1, true), (2, false)] {
        let mut graph = fragmented();
        let row = [SIZE; 40].map(|size| graph.then_alloc(size));
        for &buffer in &row[..frees] {
            graph.then_free(buffer);
        }
        assert_eq!(graph.then_alloc(SIZE).address == row[39].address + SIZE, goes_on);
    }
}

#[test]
fn a_buffer_that_is_near_a_rows_size_by_chance_leaves_it_its_shelf() {
    let mut graph = fragmented();
    let row = [SIZE; 40].map(|size| graph.then_alloc(size));
    graph.then_scratch(SIZE + 512);
    assert_eq!(graph.then_alloc(SIZE).address, row[39].address + SIZE);
}

/// Replaces 24 caches `steps` times, in the way of `replace`. Returns the pages above the peak, and the mappings.
fn cost_of_growing(
    steps: u64,
    mut replace: impl FnMut(&mut Builder, &mut [Buffer], u64),
) -> (u64, usize) {
    let mut graph = Builder::new();
    let mut caches = [SIZE; 24].map(|size| graph.then_alloc(size));
    for step in 1..=steps {
        replace(&mut graph, &mut caches, SIZE + step * 16_384);
    }
    let layout = graph.layout();
    ((layout.footprint_bytes() - layout.peak_live_bytes()) / PAGE, layout.mappings())
}

/// Allocates `ahead` new buffers at a time, and then frees those that they replace.
fn replace_ahead(graph: &mut Builder, caches: &mut [Buffer], size: u64, ahead: usize) {
    for group in caches.chunks_mut(ahead) {
        let old = group.to_vec();
        group.fill_with(|| graph.then_alloc(size));
        for buffer in old {
            graph.then_free(buffer);
        }
    }
}

#[test]
fn a_row_slides_into_the_addresses_of_the_one_that_it_replaces() {
    for ahead in [1, 2, 4] {
        let cost = cost_of_growing(200, |graph, row, size| replace_ahead(graph, row, size, ahead));
        assert!(cost.0 <= 3 && cost.1 < 2500, "{ahead}: {cost:?}");
    }
}

#[test]
fn a_row_slides_too_if_each_buffer_is_freed_before_it_is_replaced() {
    let cost = cost_of_growing(200, |graph, caches, size| {
        for cache in caches {
            graph.then_free(*cache);
            *cache = graph.then_alloc(size);
        }
    });
    assert!(cost.0 <= 3 && cost.1 < 1000, "{cost:?}");
}

#[test]
fn rows_that_cannot_slide_soon_get_no_more_shelves() {
    let mut rng = Rng::with_seed(1);
    let cost = cost_of_growing(200, |graph, caches, size| {
        rng.shuffle(caches);
        replace_ahead(graph, caches, size, 1);
    });
    assert!(cost.1 < 2000, "{cost:?}");
}

#[test]
fn a_much_larger_size_is_no_new_row() {
    for (growth, expected) in [(SIZE / 20, true), (SIZE / 12, false)] {
        let mut graph = fragmented();
        let row = [SIZE; 16].map(|size| graph.then_alloc(size));
        let larger = row[..3].iter().map(|&old| {
            let new = graph.then_alloc(SIZE + growth);
            graph.then_alloc(4 * SIZE + old.address % PAGE);
            graph.then_free(old);
            new
        });
        let [_, second, third] = Vec::from_iter(larger)[..] else { unreachable!() };
        assert_eq!(third.address.abs_diff(second.address) < second.size + 512, expected);
    }
}
