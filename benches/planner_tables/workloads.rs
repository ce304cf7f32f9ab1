//! The table of captures on several streams, and of the chains that a server makes.

use fastrand::Rng;
use graphmem::plan::Policy;

use crate::plan_support::captures::{churn, copies, experts, pipeline, sharded_training};
use crate::plan_support::serving::{growing_caches, requests, small_outputs};
use crate::plan_support::{Builder, MIB, PAGE};
use crate::traces;

fn row(name: &str, build: impl FnOnce(&mut Rng) -> Builder) {
    let graph = build(&mut Rng::with_seed(0));
    let layout = graph.layout();
    let peak = graph.plan.peak().unwrap().bytes as f64 / MIB as f64;
    let (buffers, footprint) = (graph.plan.buffers().count(), layout.footprint_bytes() / MIB);
    let (ratio, mappings) = (footprint as f64 / peak, layout.mappings());
    println!("| {name} | {buffers} | {peak:.1} | {footprint} | {ratio:.3} | {mappings} |");
}

fn captures() {
    for (layers, width, tokens) in [(32, 4096, 8192), (24, 768, 2048)] {
        for batches in [1, 8, 24, 100, 400] {
            let name = format!("Sharded training, width {width}, {batches} micro-batches");
            row(&name, |rng| sharded_training(rng, layers, batches, width, tokens));
        }
    }
    for (streams, tokens) in [(4, 4096), (8, 512), (8, 16_384), (16, 65_536)] {
        let name = format!("64 experts on {streams} streams, {tokens} tokens");
        row(&name, |rng| experts(rng, 30, streams, tokens));
    }
    for (streams, mib) in [(4, 4), (4, 16), (8, 16), (4, 64), (8, 64)] {
        let name = format!("Churn on {streams} streams, up to {mib} MiB");
        row(&name, |rng| churn(rng, 10_000, streams, mib * MIB));
    }
    for (items, stages) in [(40, 3), (40, 4), (500, 4), (40, 8), (300, 32)] {
        row(&format!("Pipeline of {stages} stages, {items} items"), |rng| {
            pipeline(rng, items, stages)
        });
    }
    for (model, trace) in traces::models() {
        let (chain, _) = trace.plan(PAGE, Policy::Packed).unwrap();
        for (streams, rounds) in [(2, 1), (4, 1), (2, 10)] {
            let name = format!("{model} on {streams} streams, {rounds} x");
            row(&name, |_| copies(&chain, streams, rounds));
        }
    }
}

fn serving() {
    for (layers, prompt, kib) in [(8, 130, 16), (32, 256, 16), (48, 1000, 6), (32, 400, 64)] {
        let name = format!("Growing caches, {layers} layers, {prompt} tokens of {kib} KiB");
        row(&name, |_| growing_caches(layers, prompt, kib << 10, 40));
    }
    for (kib, mib) in [(64, 2), (256, 6), (700, 4)] {
        let name = format!("Outputs of {kib} KiB among temporaries of up to {mib} MiB");
        row(&name, |rng| small_outputs(rng, 1500, kib << 10, mib * MIB));
    }
    for (live, mib) in [(40, 12), (250, 8), (1000, 2), (100, 32)] {
        let name = format!("{live} live requests of up to {mib} MiB");
        row(&name, |rng| requests(rng, 5000, live, mib * MIB));
    }
}

pub(crate) fn print() {
    println!(
        "\n| Graph | Buffers | Peak, MiB | Footprint | Footprint / peak | Mappings |\n|---|--:|--:|--:|--:|--:|"
    );
    captures();
    serving();
}
