//! Graphs that the vendors have dumped as DOT.

use serde_json::json;

use crate::{MIB, json, refused, sample, text};

const PLAN: &[&str] = &["plan", "-"];

fn source(name: &str) -> String {
    String::from_utf8(sample(name)).unwrap()
}

#[test]
fn a_dump_gives_the_peak_of_any_order_of_running() {
    assert_eq!(json(PLAN, sample("encoder-train.dot"))["peak_live_bytes"], 739_358_888);
    let report = json(&["plan", "-", "--peak"], sample("two-streams.dot"));
    assert_eq!([&report["peak_live_bytes"], &report["footprint_bytes"]], [160 * MIB; 2]);
    assert_eq!(report["original"], json!({ "allocator": "CUDA", "bytes": 160 * MIB }));
    assert_eq!(report["peak"]["buffers"].as_array().unwrap().len(), 4);
    let picture = text(&["plan", "-", "--svg", "-"], sample("two-streams.dot"));
    assert!(picture.contains("peak: 160.0 MiB when its branches run at once"));
}

#[test]
fn why_names_the_edge_that_would_lower_the_peak() {
    let why = ["plan", "-", "--why", "graph_1_node_0", "graph_1_node_9"];
    let report = json(&why, sample("two-streams.dot"));
    assert_eq!(report["why"]["edge"], json!({ "free": why[3], "alloc": why[4] }));
    let explanation = report["why"]["explanation"].as_str().unwrap();
    assert!(explanation.contains("an edge from \"graph_1_node_4\""), "{explanation}");

    let edge = "\"graph_1_node_4\" -> \"graph_1_node_9\";\n\"graph_1_node_16\" ->";
    let ordered = source("two-streams.dot").replace("\"graph_1_node_16\" ->", edge);
    assert_eq!(json(PLAN, ordered)["peak_live_bytes"], 128 * MIB);
}

#[test]
fn children_are_laid_out_in_their_parents_place() {
    let why = ["plan", "-", "--why", "graph_3_node_12", "graph_1_node_0"];
    let report = json(&why, sample("children.dot"));
    assert_eq!([&report["buffers"], &report["peak_live_bytes"]], [6, 14 * MIB]);
    assert!(report["why"]["explanation"].as_str().unwrap().contains("never freed"));
}

#[test]
fn a_branching_dump_replays_in_the_planned_memory() {
    for name in ["two-streams.dot", "children.dot"] {
        let (planned, arguments) = (json(PLAN, sample(name)), ["replay", "-", "--backend", "host"]);
        let report = json(&arguments, sample(name));
        assert_eq!(report["corrupt_buffers"], 0);
        assert_eq!(report["peak_live_bytes"], planned["peak_live_bytes"]);
        assert_eq!(report["reserved_bytes"], planned["footprint_bytes"]);
    }
}

#[test]
fn a_dump_is_read_however_it_was_saved() {
    let dump = source("children.dot");
    let wide = format!("\u{feff}{dump}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved =
        [dump.replace('\n', "\r\n"), dump.replace('\n', "\r"), format!("\u{feff}// mine\n{dump}")];
    for bytes in saved.map(String::into_bytes).into_iter().chain([wide]) {
        assert_eq!(json(PLAN, bytes), json(PLAN, &dump));
    }
}

#[test]
fn a_dump_of_two_devices_needs_a_choice() {
    let dump = source("two-streams.dot").replacen("DEVICE | 0}", "DEVICE | 1}", 1);
    refused(PLAN, &dump, "4 on device 0, 1 on device 1");
    let report = json(&["plan", "-", "--device", "0"], &dump);
    assert_eq!([&report["buffers"], &report["peak_live_bytes"]], [4, 128 * MIB]);
    assert!(report["notes"].is_null());
}

#[test]
fn a_dump_that_cannot_be_planned_says_why() {
    refused(PLAN, sample("plain.dot"), "cudaGraphDebugDotFlagsVerbose");
    refused(PLAN, sample("rocm-verbose.dot"), "--trace-format dot");
    refused(PLAN, "digraph { a -> b; a; b }", "no alloc nodes");
    let dump = source("two-streams.dot");
    for cut in [3000, dump.len() - 300, dump.len() - 2] {
        refused(PLAN, &dump[..cut], "cut short");
    }
    let with = |edge: &str| dump.replacen("label=", &format!("{edge}; label="), 1);
    refused(PLAN, with("graph_1_node_17 -> graph_1_node_0"), "form a cycle");
    refused(PLAN, with("graph_1_node_17 -> other"), "\"other\", which its graph lacks");
    refused(PLAN, format!("digraph {{ /* \" */ {}", "{".repeat(100_000)), "nested over 100 deep");
}
