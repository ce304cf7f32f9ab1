//! The planner's footprints and growth, as Markdown tables. It needs no device.
//!
//! Arguments name more traces, or operator graphs (`*.dag.csv`), to report in place of the rest.

#[path = "../../tests/support/counting.rs"]
mod counting;
mod operators;
#[path = "../../tests/plan/support/mod.rs"]
mod plan_support;
#[path = "../support/shapes.rs"]
mod shapes;
#[path = "../support/traces.rs"]
mod traces;
mod workloads;

use std::path::Path;
use std::time::Instant;

use fastrand::Rng;
use graphmem::plan::{Layout, Plan, Policy, check};
use graphmem::trace::Trace;
use plan_support::oracle::heaviest_live_set;
use plan_support::shapes::{whole_pages, wide};
use plan_support::{MIB, PAGE};

/// Operator graphs are of small models, so their sizes are scaled up to many pages.
const OPERATOR_SCALE: u64 = 32;

const FOOTPRINT_HEADING: &str = "| Graph | Buffers | Bound, MiB | Footprint | (Footprint - 6) / bound | Mappings | ms |\n|---|--:|--:|--:|--:|--:|--:|";

fn footprint_row(name: &str, build: impl FnOnce() -> Plan, bound: impl FnOnce(&Plan) -> u64) {
    let start = Instant::now();
    let plan = build();
    let layout: Layout = plan.layout().unwrap();
    let milliseconds = start.elapsed().as_secs_f64() * 1e3;
    check(&plan, layout.pieces()).unwrap();
    let (bound, footprint) = (bound(&plan) as f64 / MIB as f64, layout.footprint_bytes() / MIB);
    let (buffers, ratio) = (plan.buffers().count(), footprint.saturating_sub(6) as f64 / bound);
    let mappings = layout.mappings();
    println!(
        "| {name} | {buffers} | {bound:.1} | {footprint} | {ratio:.3} | {mappings} | {milliseconds:.1} |"
    );
}

fn trace_row(name: &str, trace: &Trace) {
    footprint_row(
        name,
        || trace.plan(PAGE, Policy::Packed).unwrap().0,
        |_| trace.peak_live_bytes(),
    );
}

fn file_row(path: &Path) {
    let name = path.file_name().unwrap_or_default().display().to_string();
    if name.ends_with(".dag.csv") {
        let build = || operators::plan(path, OPERATOR_SCALE);
        footprint_row(&name, build, |plan| heaviest_live_set(plan, 1));
    } else {
        trace_row(&name, &traces::read_trace(path));
    }
}

fn unaliased() {
    println!("\n| Model | Peak live, MiB | Packed | Unaliased |\n|---|--:|--:|--:|");
    for (name, trace) in &traces::models() {
        let [packed, unaliased] = [Policy::Packed, Policy::Unaliased]
            .map(|policy| trace.plan(PAGE, policy).unwrap().0.layout().unwrap().footprint_bytes());
        let peak = trace.peak_live_bytes() as f64 / MIB as f64;
        println!("| {name} | {peak:.1} | {} | {} |", packed / MIB, unaliased / MIB);
    }
}

fn wide_graphs() {
    println!(
        "\n| Whole-page buffers | Window | Graphs | Equal to the max-flow bound |\n|--:|--:|--:|--:|"
    );
    for (buffers, window, graphs) in
        [(100, 8, 20), (500, 64, 10), (2000, 4, 4), (2000, 32, 4), (2000, 500, 4)]
    {
        let is_exact = |&seed: &u64| {
            let graph = wide(&mut Rng::with_seed(seed), buffers, window, whole_pages);
            graph.layout().footprint_bytes() == heaviest_live_set(&graph.plan, 1)
        };
        println!("| {buffers} | {window} | {graphs} | {} |", (0..graphs).filter(is_exact).count());
    }
}

/// Each time is the least of several runs, and memory is the most that this process allocates.
fn growth() {
    println!(
        "\n| Shape | Buffers | ms | Growth | MiB | Growth | Mappings |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for (name, shape) in shapes::SHAPES {
        let mut before = None;
        for (buffers, runs) in [(1000, 20), (10_000, 10), (100_000, 3), (1_000_000, 2)] {
            let (usage, layout) = counting::usage_of(|| shapes::plan(shape, buffers));
            let time = |_| {
                let start = Instant::now();
                shapes::plan(shape, buffers);
                start.elapsed()
            };
            let ms = (0..runs).map(time).min().unwrap().as_secs_f64() * 1e3;
            let mib = usage.peak_bytes as f64 / MIB as f64;
            let [slower, larger] = before.replace((ms, mib)).map_or_else(Default::default, |was| {
                [ms / was.0, mib / was.1].map(|growth| format!("{growth:.1}"))
            });
            let mappings = layout.mappings();
            println!(
                "| {name} | {buffers} | {ms:.1} | {slower} | {mib:.1} | {larger} | {mappings} |"
            );
        }
    }
}

fn main() {
    let files = Vec::from_iter(std::env::args().skip(1).filter(|it| it.ends_with(".csv")));
    println!("{FOOTPRINT_HEADING}");
    for path in &files {
        file_row(Path::new(path));
    }
    if files.is_empty() {
        for (name, trace) in &traces::models() {
            trace_row(name, trace);
        }
        workloads::print();
        unaliased();
        wide_graphs();
        growth();
    }
}
