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
    refused(&["replay", "-", "--launches", "0"], SMALL, "--launches");
    refused(&["replay", "-", "--backend", "host", "--compare"], SMALL, "needs a GPU");
    refused(&["replay", "-"], "id,lower,upper,size\na,0,1,8796093022208\n", "out of memory");
}
