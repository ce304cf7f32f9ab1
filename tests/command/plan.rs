//! `graphmem plan`.

use std::fs::{self, File};
use std::process::Command;

use graphmem::trace::Trace;
use serde_json::{Value, json};

use crate::{MIB, MODEL, SMALL, graphmem, json, refused, text};

#[test]
fn the_figures_come_for_people_and_as_json() {
    let report = json(&["plan", "-"], SMALL);
    let keys = Vec::from_iter(report.as_object().unwrap().keys());
    assert_eq!(keys, ["buffers", "chunks", "footprint_bytes", "mappings", "peak_live_bytes"]);
    let figures = ["buffers", "peak_live_bytes", "footprint_bytes"].map(|key| &report[key]);
    assert_eq!(figures, [3, 12 * MIB, 12 * MIB]);
    assert!(text(&["plan", "-"], SMALL).contains("footprint   12.0 MiB"));
}

#[test]
fn the_layout_file_gives_live_buffers_memory_of_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("layout.json");
    let report = json(&["plan", MODEL, "--layout", path.to_str().unwrap()], "");
    let layout: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let (list, number) = (|key| layout[key].as_array().unwrap(), |it: &Value| it.as_u64().unwrap());
    assert_eq!(report["footprint_bytes"], list("chunks").iter().map(number).sum::<u64>());
    assert_eq!(report["mappings"], list("mappings").len());

    let trace = Trace::read(File::open(MODEL).unwrap()).unwrap();
    let mut uses = Vec::new();
    for (row, buffer) in trace.rows().iter().zip(list("buffers")) {
        assert_eq!((buffer["id"].as_str(), number(&buffer["size"])), (Some(&*row.id), row.size));
        let (first, mut mapped) = (number(&buffer["address"]), 0);
        for mapping in list("mappings") {
            let (base, chunk) = (number(&mapping["address"]), number(&mapping["chunk"]) as usize);
            let end = (first + row.size).min(base + number(&list("chunks")[chunk]));
            if first.max(base) < end {
                mapped += end - first.max(base);
                uses.push((row, chunk, first.max(base) - base..end - base));
            }
        }
        assert_eq!(mapped, row.size);
    }
    for (index, (a, chunk, bytes)) in uses.iter().enumerate() {
        let clashes = uses[..index].iter().filter(|(_, other, range)| {
            other == chunk && range.start < bytes.end && bytes.start < range.end
        });
        clashes.for_each(|(b, ..)| assert!(a.upper <= b.lower || b.upper <= a.lower));
    }
}

#[test]
fn the_peak_lists_its_buffers_largest_first() {
    let buffers = json!([
        { "id": "b", "lower": 2, "upper": 6, "size": 8 * MIB },
        { "id": "a", "lower": 0, "upper": 4, "size": 4 * MIB },
    ]);
    assert_eq!(
        json(&["plan", "-", "--peak"], SMALL)["peak"],
        json!({ "step": 2, "buffers": buffers })
    );
    let long = text(&["plan", "benches/traces/vit-train.csv", "--peak"], "");
    assert!(long.lines().count() < 30 && long.contains("smaller buffers"), "{long}");
}

#[test]
fn why_names_the_order_that_is_missing() {
    let why = |a, b| json(&["plan", "-", "--why", a, b], SMALL)["why"].clone();
    assert_eq!(why("b", "a")["edge"], json!({ "free": "a", "alloc": "b" }));
    assert!(text(&["plan", "-", "--why", "a", "b"], SMALL).contains("live in steps 2..4"));
    let shared = ["a", "b"].map(|id| why(id, "c")["shared_bytes"].as_u64().unwrap());
    assert_eq!((shared[0] + shared[1], &why("b", "c")["edge"]), (10 * MIB, &Value::Null));
    refused(&["plan", "-", "--why", "a", "z"], SMALL, "no buffer with the id \"z\"");
    refused(&["plan", "-", "--why", "a", "a"], SMALL, "twice");
}

#[test]
fn several_traces_cost_the_largest_together_and_their_sum_apart() {
    let alone = json(&["plan", MODEL], "")["footprint_bytes"].as_u64().unwrap();
    let report = json(&["plan", "-", MODEL], SMALL);
    assert_eq!([&report["together_bytes"], &report["apart_bytes"]], [alone, alone + 12 * MIB]);
    assert_eq!(report["traces"][1]["trace"], MODEL);
    refused(&["plan", MODEL, MODEL, "--peak"], "", "--peak describes one trace");
    refused(&["plan", "-", "-"], SMALL, "only once");
}

#[test]
fn bad_traces_are_refused_with_their_name_and_line() {
    refused(&["plan", "absent.csv"], "", "cannot open absent.csv");
    refused(&["plan", "benches"], "", "benches");
    refused(&["plan", "-"], "id,lower,upper,size\na,0,1,8\nb,3,2,8\n", "line 3");
    refused(&["plan", "-"], "id,lower,upper,size\na,0,1,99999999999999999\n", "too large");
}

#[test]
fn a_refused_run_writes_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let paths =
        ["trace.csv", "link.csv", "out", "./out", "absent/out"].map(|it| folder.path().join(it));
    let [trace, link, out, same, homeless] = paths.each_ref().map(|path| path.to_str().unwrap());
    fs::write(trace, SMALL).unwrap();
    std::os::unix::fs::symlink(trace, link).unwrap();
    refused(&["plan", trace, "--layout", out, "--svg", link], "", "overwrite the trace");
    refused(&["plan", trace, "--layout", out, "--svg", same], "", "overwrite the other");
    refused(&["plan", trace, "--layout", out, "--svg", homeless], "", "cannot write");
    refused(&["plan", trace, "--layout", out, "--why", "a", "z"], "", "no buffer");
    assert_eq!(
        (fs::read_to_string(trace).unwrap(), fs::exists(out).unwrap()),
        (SMALL.into(), false)
    );
}

#[test]
fn a_dash_sends_one_output_to_standard_output() {
    let layout: Value =
        serde_json::from_str(&text(&["plan", "-", "--layout", "-"], SMALL)).unwrap();
    assert_eq!(layout["buffers"][2]["id"], "c");
    roxmltree::Document::parse(&text(&["plan", "-", "--svg", "-"], SMALL)).unwrap();
    for other in ["--json", "--peak", "--svg=-"] {
        let arguments = ["plan", "-", "--layout", "-", other];
        refused(&arguments, SMALL, "only one result");
        assert_eq!(graphmem(&arguments, SMALL).status.code(), Some(2));
    }
}

#[test]
fn redirected_streams_lose_nothing_and_cause_no_panic() {
    let plan = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_graphmem"));
        command.arg("plan").args(arguments);
        command
    };
    let closed = || std::io::pipe().unwrap().1;
    let status = plan(&[MODEL, "--layout", "/dev/stdout"]).stdout(closed()).status();
    assert_eq!(status.unwrap().code(), Some(0));
    assert_eq!(plan(&["absent.csv"]).stderr(closed()).status().unwrap().code(), Some(1));

    let file = tempfile::tempfile().unwrap();
    let output = plan(&[MODEL, "--layout", "/dev/stdout"]).stdout(file).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("overwrite standard output"));
}

#[test]
fn the_page_size_and_each_buffers_alignment_can_be_given() {
    let trace = "id,lower,upper,size,alignment\na,0,2,1000,\nb,0,2,1000,4096\nc,1,2,8,65536\n";
    assert_eq!(json(&["plan", "-"], trace)["footprint_bytes"], 2 * MIB);
    let layout = text(&["plan", "-", "--page-size", "64K", "--layout", "-"], trace);
    let layout: Value = serde_json::from_str(&layout).unwrap();
    assert_eq!(layout["chunks"], json!([131_072]));
    for (index, alignment) in [512, 4096, 65_536].into_iter().enumerate() {
        assert_eq!(layout["buffers"][index]["address"].as_u64().unwrap() % alignment, 0);
    }
    assert_eq!(json(&["replay", "-", "--backend", "host"], trace)["corrupt_buffers"], 0);
    refused(
        &["plan", "-", "--page-size", "4096"],
        trace,
        "alignment of 65536 bytes cannot be kept",
    );
    for size in ["3000", "0", "256", "2G", "big"] {
        refused(&["plan", "-", "--page-size", size], trace, "a power of two from 512");
    }
}
