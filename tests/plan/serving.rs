//! The chains that a server makes fit in little more than their peak.

use fastrand::Rng;

use crate::support::oracle::allowance;
use crate::support::serving::{growing_caches, requests, small_outputs};
use crate::support::{Builder, MIB, PAGE};

/// Asserts a footprint within `permille` of the peak, and three pages.
#[track_caller]
fn assert_fits(graph: &Builder, permille: u64, mappings: usize) {
    let layout = graph.layout();
    let (footprint, peak) = (layout.footprint_bytes(), layout.peak_live_bytes());
    let allowed = allowance(peak, permille);
    assert!(footprint <= allowed, "{} MiB for a peak of {}", footprint / MIB, peak / MIB);
    assert!(layout.mappings() <= mappings, "{} mappings", layout.mappings());
}

#[test]
fn growing_caches_fit_within_five_percent() {
    for layers in [8, 16, 32, 80] {
        for prompt in [64, 130, 256, 400, 1000] {
            for token_bytes in [6144, 16_384, 65_536] {
                assert_fits(&growing_caches(layers, prompt, token_bytes, 40), 1050, 4000);
            }
        }
    }
}

#[test]
fn small_outputs_among_temporaries_fit_within_five_percent() {
    let rng = &mut Rng::with_seed(1);
    for kib in [16, 64, 100, 700, 3000] {
        for largest in [1, 3, 16, 64] {
            assert_fits(&small_outputs(rng, 1500, kib << 10, largest * MIB), 1050, 500);
        }
    }
}

#[test]
fn requests_of_random_sizes_and_lives_fit_within_eleven_percent() {
    let shapes = [(40, 12), (100, 32), (250, 8), (500, 4), (1000, 2)];
    for (seed, (live, largest)) in (0..).zip(shapes) {
        assert_fits(&requests(&mut Rng::with_seed(seed), 5000, live, largest * MIB), 1110, 2000);
    }
}

#[test]
fn caches_that_are_replaced_in_any_way_have_a_sound_layout() {
    for seed in 0..100 {
        let (mut graph, mut rng) = (Builder::new(), Rng::with_seed(seed));
        let (mut size, growth) = (rng.u64(PAGE / 4..4 * PAGE), rng.u64(1..PAGE / 64));
        let mut caches = Vec::from_iter((0..rng.usize(16..50)).map(|_| graph.then_alloc(size)));
        for _ in 0..30 {
            size += growth;
            if rng.u8(..12) == 0 {
                rng.shuffle(&mut caches);
            }
            for cache in &mut caches {
                // Now and then a free is on a side branch, so that no alloc may take its addresses.
                if rng.u16(..400) == 0 {
                    graph.plan.add_free(graph.last.as_slice(), cache.node).unwrap();
                    *cache = graph.then_alloc(size);
                } else if (seed % 2 == 0) == (rng.u8(..200) > 0) {
                    graph.then_free(*cache);
                    *cache = graph.then_alloc(size);
                } else {
                    let longer = graph.then_alloc(size);
                    graph.then_free(std::mem::replace(cache, longer));
                }
                let scratch = graph.then_alloc(rng.u64(1..PAGE));
                graph.then_free(scratch);
            }
        }
        graph.layout();
    }
}
