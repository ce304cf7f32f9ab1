//! Captures on several streams fit in little more than their peak, in few mappings.

use fastrand::Rng;
use graphmem::plan::{Buffer, Error};

use crate::support::captures::{Capture, churn, experts, pipeline, sharded_training};
use crate::support::shapes::any_size;
use crate::support::{Builder, MIB, PAGE};

/// Asserts a footprint within `percent` of the peak, and 4 MiB for each of `streams`.
#[track_caller]
fn assert_fits(graph: &Builder, percent: u64, streams: usize, mappings: usize) {
    let (layout, peak) = (graph.layout(), graph.plan.peak().unwrap().bytes);
    let footprint = layout.footprint_bytes();
    let allowed = peak * percent / 100 + 4 * MIB * streams as u64;
    assert!(footprint <= allowed, "{} MiB for a peak of {}", footprint / MIB, peak / MIB);
    assert!(layout.mappings() <= mappings, "{} mappings", layout.mappings());
}

#[test]
fn sharded_training_fits_within_three_percent_at_any_number_of_micro_batches() {
    for (seed, micro_batches) in (0..).zip([1, 2, 5, 8, 12, 24, 40, 150]) {
        let rng = &mut Rng::with_seed(seed);
        assert_fits(&sharded_training(rng, 32, micro_batches, 4096, 8192), 103, 0, 1000);
        assert_fits(&sharded_training(rng, 24, micro_batches, 768, 2048), 103, 3, 1000);
    }
}

#[test]
fn deep_pipelines_fit_within_ten_percent() {
    for (seed, (items, stages)) in (0..).zip([(8, 8), (40, 6), (40, 16), (300, 8), (100, 32)]) {
        assert_fits(&pipeline(&mut Rng::with_seed(seed), items, stages), 110, stages, 1000);
    }
}

#[test]
fn experts_fit_within_ten_percent() {
    let shapes = [(2, 8192), (4, 2048), (4, 4096), (8, 512), (8, 16_384), (16, 65_536)];
    for (seed, (streams, tokens)) in (0..).zip(shapes) {
        for layers in [3, 30] {
            let graph = experts(&mut Rng::with_seed(seed), layers, streams, tokens);
            assert_fits(&graph, 110, streams, 250 * streams);
        }
    }
}

#[test]
fn streams_that_churn_buffers_of_a_few_pages_fit_within_ten_percent() {
    for (seed, streams) in (100..).zip([2, 4, 4, 4, 8]) {
        let graph = churn(&mut Rng::with_seed(seed), 10_000, streams, 16 * MIB);
        assert_fits(&graph, 110, streams, 10_000);
    }
}

#[test]
fn streams_that_churn_larger_buffers_take_a_quarter_more_in_few_mappings() {
    for (seed, largest) in (0..).zip([32, 64, 64, 64, 256]) {
        assert_fits(&churn(&mut Rng::with_seed(seed), 10_000, 4, largest * MIB), 125, 4, 1000);
    }
}

/// One step of a capture that frees on any stream, and is now and then edited or refused addresses.
fn disturb(capture: &mut Capture, rng: &mut Rng, live: &mut Vec<Buffer>, size: u64) {
    let [stream, other] = [(); 2].map(|()| rng.usize(..capture.tails.len()));
    rng.shuffle(&mut capture.tails[stream]);
    let (plan, deps) = (&mut capture.graph.plan, &capture.tails[stream]);
    match rng.u32(..1000) {
        0 => {
            let spare = plan.add_work(&[]).unwrap();
            plan.remove_node(spare).unwrap();
        }
        1 => capture.graph.plan.keep_whole(live[0].node).unwrap(),
        2..20 => {
            let refuse = |size| Err(Error::OutOfAddresses { size });
            plan.add_alloc(deps, 1 << 42, refuse).unwrap_err();
            // The next alloc need not follow what the refused one did.
            capture.tails[stream].truncate(1);
        }
        20..30 => {
            let address = (1 << 52) + ((plan.nodes().count() as u64) << 30);
            let placed = plan.add_alloc_at(deps, address, size).unwrap();
            capture.tails[stream] = vec![placed.node];
            live.push(placed);
        }
        30..200 => capture.wait(stream, other),
        _ if rng.usize(..40) < live.len() - 1 => {
            let buffer = live.remove(if rng.bool() { 1 } else { rng.usize(1..live.len()) });
            if !deps.contains(&buffer.node) {
                capture.tails[stream].push(buffer.node);
            }
            capture.free(stream, buffer);
        }
        _ => live.push(capture.alloc(stream, size)),
    }
}

#[test]
fn a_disturbed_capture_still_has_a_sound_layout() {
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let mut capture = Capture::new(rng.usize(1..6));
        let mut live = vec![capture.alloc(0, 1)];
        for step in 0..2000 {
            let size = match seed % 3 {
                0 => any_size(rng),
                1 => rng.u64(20 * PAGE..32 * PAGE),
                _ => PAGE * 3 / 2 + step / 80 * 20_000,
            };
            disturb(&mut capture, rng, &mut live, size);
        }
        assert_eq!(capture.graph.layout(), capture.graph.layout(), "seed {seed}");
    }
}
