//! `graphmem replay`.

use crate::{MODEL, SMALL, json, refused, text};

fn replays_as_planned(backend: &str, trace: &str, input: &str) {
    let planned = json(&["plan", trace], input);
    let report = json(&["replay", trace, "--backend", backend, "--launches", "2"], input);
    for (key, value) in planned.as_object().unwrap() {
        assert_eq!(&report[key], value, "{key}");
    }
    assert_eq!(report["reserved_bytes"], planned["footprint_bytes"]);
    assert_eq!([&report["corrupt_buffers"], &report["warm_memory_calls"]], [0, 0]);
    assert_eq!(report["backend"] == "host", backend == "host");
}

#[test]
fn the_host_holds_what_was_planned_and_corrupts_nothing() {
    replays_as_planned("host", "-", SMALL);
    replays_as_planned("host", "-", "id,lower,upper,size\n");
    replays_as_planned("host", "benches/traces/llama-short.csv", "");
    assert!(text(&["replay", "-"], SMALL).contains("corrupt     0 buffers"));
}

#[test]
fn eager_work_shares_the_graphs_memory_and_keeps_to_a_budget() {
    // A hole of 8 MiB is no use to the last buffer, so eager work takes 20 MiB for a peak of 12.
    let trace = "id,lower,upper,size\na,0,2,8388608\nb,1,4,2097152\nc,3,4,10485760\n";
    let replay = |options: &[&str]| {
        let report = json(
            &[&["replay", "-", "--backend", "host", "--launches", "4"], options].concat(),
            trace,
        );
        assert_eq!(report["corrupt_buffers"], 0);
        (report["peak_reserved_bytes"].as_u64().unwrap() >> 20, report["warm_memory_calls"] == 0)
    };
    assert_eq!(replay(&["--mode", "graph"]), (12, true));
    assert_eq!(replay(&["--mode", "eager"]), (20, true));
    assert_eq!(replay(&["--mode", "both"]), (20, true));
    assert_eq!(replay(&["--mode", "both", "--budget", "12582912"]).0, 12);
    refused(
        &["replay", "-", "--mode", "eager", "--budget", "4194304"],
        trace,
        "8388608 bytes are needed",
    );
    assert!(
        text(&["replay", "-", "--mode", "both"], trace).contains("0 memory calls after the second")
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_holds_what_was_planned_and_no_more_than_its_vendor() {
    replays_as_planned("auto", MODEL, "");
    let both = &json(&["replay", MODEL, "--compare"], "")["compare"];
    let reserved = |side: &str| both[side]["reserved_bytes"].as_u64().unwrap();
    assert!(reserved("graphmem") <= reserved("vendor"), "{both}");
}

#[test]
fn bad_arguments_and_traces_too_large_are_refused() {
    refused(&["replay", "-", "--backend", "metal"], SMALL, "auto, host, cuda or hip");
    refused(&["replay", "-", "--mode", "lazy"], SMALL, "graph, eager, both");
    refused(&["replay", "-", "--budget", "lots"], SMALL, "--budget");
    refused(&["replay", "-", "--mode", "both", "--compare"], SMALL, "needs --mode graph");
    refused(&["replay", "-", "--launches", "0"], SMALL, "--launches");
    refused(&["replay", "-", "--backend", "host", "--compare"], SMALL, "needs a GPU");
    refused(&["replay", "-"], "id,lower,upper,size\na,0,1,8796093022208\n", "out of memory");
}
