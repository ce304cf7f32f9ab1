//! PyTorch's memory snapshots, and RMM's logs.

use serde_json::json;

use crate::{MIB, json, refused, sample, text};

const PLAN: &[&str] = &["plan", "-"];

#[test]
fn a_snapshot_gives_its_peak_beside_what_pytorch_took() {
    let expected = [
        ("encoder-train.pickle", 739_358_904, 800 * MIB),
        // These are PyTorch's own statistics.
        ("expandable.pickle", 286_326_824, 316_669_952),
        ("two-streams.pickle", 167_772_160, 167_772_160),
    ];
    for (name, peak, original) in expected {
        let report = json(PLAN, sample(name));
        assert_eq!(report["peak_live_bytes"], peak, "{name}");
        assert_eq!(report["original"], json!({ "allocator": "PyTorch", "bytes": original }));
    }
    assert!(text(PLAN, sample("encoder-train.pickle")).contains("800.0 MiB under PyTorch's"));
    assert!(text(PLAN, sample("two-streams.pickle")).contains("2 streams are taken as one"));
}

#[test]
fn a_history_that_begins_late_leaves_older_buffers_out_of_both_figures() {
    // The weights alone.
    let older = 4 * (2 * 1024 * 4096 + 4096 + 1024);
    for (name, reserved) in
        [("begun-late.pickle", 385_875_968), ("last-entries.pickle", 400_556_032)]
    {
        let report = json(PLAN, sample(name));
        let peak = report["peak_live_bytes"].as_u64().unwrap();
        assert!(peak <= 286_326_824 - older, "{name}: {peak}");
        if let Some(original) = report["original"]["bytes"].as_u64() {
            assert!((peak..=reserved - older).contains(&original), "{name}: {original}");
        }
        assert!(report["notes"][0].as_str().unwrap().contains("allocated before it begins"));
    }
}

#[test]
fn buffers_have_their_lines_of_python() {
    let snapshot = sample("expandable.pickle");
    let report = json(&["plan", "-", "--peak"], &snapshot);
    let mut labels = report["peak"]["buffers"].as_array().unwrap().iter().map(|it| &it["label"]);
    let line = "train.py:10 in steps, by torch/nn/modules/linear.py:134 in forward";
    assert!(labels.any(|label| label == line));
    assert!(text(&["plan", "-", "--peak"], &snapshot).contains(line));
    assert!(text(&["plan", "-", "--svg", "-"], &snapshot).contains(line));
    let picture = text(&["plan", "-", "--svg", "-"], sample("two-streams.pickle"));
    assert!(picture.contains("in &#60;module&#62;</title>"));
}

#[test]
fn a_snapshot_replays() {
    for mode in ["graph", "eager"] {
        let arguments = ["replay", "-", "--backend", "host", "--launches", "1", "--mode", mode];
        let report = json(&arguments, sample("two-streams.pickle"));
        assert_eq!([&report["corrupt_buffers"], &report["peak_live_bytes"]], [0, 160 * MIB]);
    }
}

fn word(text: &str) -> Vec<u8> {
    [&[0x8c, text.len() as u8], text.as_bytes()].concat()
}

/// A snapshot with these histories, whose entries have an action, an address and a size.
fn snapshot(histories: &[Vec<(&str, u64, u64)>]) -> Vec<u8> {
    let number = |value: u64| [b"\x8a\x08", &value.to_le_bytes()[..]].concat();
    let mut pickle = [b"\x80\x04}", &*word("device_traces"), b"]("].concat();
    for history in histories {
        pickle.extend(b"](");
        for &(action, address, size) in history {
            let keys = ["action", "addr", "size"].map(word);
            pickle.extend(b"}(");
            for (key, value) in keys.into_iter().zip([word(action), number(address), number(size)])
            {
                pickle.extend([key, value].concat());
            }
            pickle.push(b'u');
        }
        pickle.push(b'e');
    }
    [&*pickle, b"es."].concat()
}

/// Each device has this many allocs of a byte.
fn devices(counts: &[u64]) -> Vec<u8> {
    let history = |&count| (0..count).map(|address| ("alloc", address, 1)).collect();
    snapshot(&Vec::from_iter(counts.iter().map(history)))
}

#[test]
fn pytorch_is_not_charged_for_reusing_an_older_buffers_memory() {
    let (a, b, size) = (1 << 30, 2 << 30, 100 * MIB);
    let actions = ["segment_alloc", "alloc", "free_completed", "free_completed", "alloc"];
    let late = actions.into_iter().zip([b, b, a, b, a]).map(|(action, at)| (action, at, size));
    let report = json(PLAN, snapshot(&[late.collect()]));
    assert_eq!([&report["original"]["bytes"], &report["footprint_bytes"]], [size; 2]);
}

#[test]
fn several_devices_need_a_choice() {
    assert_eq!(json(PLAN, devices(&[0, 3]))["buffers"], 3);
    refused(PLAN, devices(&[2, 0, 3]), "2 on device 0, 3 on device 2); choose with --device");
    assert_eq!(json(&["plan", "-", "--device", "2"], devices(&[2, 0, 3]))["buffers"], 3);
    refused(&["replay", "-", "--device", "1"], devices(&[2, 0, 3]), "no buffers on device 1");
    refused(&["plan", "-", "--device", "0"], sample("rmm-log.csv"), "names no devices");
}

#[test]
fn a_wrong_file_is_told_how_to_record_the_right_one() {
    refused(PLAN, sample("no-history.pickle"), "call torch.cuda.memory._record_memory_history()");
    refused(PLAN, b"\x80\x04]\x94.", "_record_memory_history()");
    refused(PLAN, &sample("encoder-train.pickle")[..50_000], "cut short");
    refused(PLAN, sample("two-streams.pickle").repeat(2), "one snapshot in a file");
    refused(PLAN, b"PK\x03\x04", "torch.save");
    refused(PLAN, b"\x1f\x8b\x08", "gunzip");
    refused(PLAN, "<!DOCTYPE html>\n<html></html>", "_dump_snapshot");
    refused(&["plan", "/dev/zero"], "", "_dump_snapshot");
}

#[test]
fn nothing_in_a_pickle_is_run() {
    let folder = tempfile::tempdir().unwrap();
    let made = folder.path().join("made");
    let [module, name, path] = ["os", "mkdir", made.to_str().unwrap()].map(word);
    refused(PLAN, [b"\x80\x04", &*module, &name, b"\x93", &path, b"\x85R."].concat(), "run Python");
    assert!(!made.exists());
}

#[test]
fn a_pickle_past_the_limits_is_refused() {
    let repeated =
        |start: &[u8], part: &[u8], count| [b"\x80\x04", start, &part.repeat(count)].concat();
    refused(PLAN, repeated(&b"]".repeat(100_000), b"a", 99_999), "nested over 100 deep");
    refused(PLAN, repeated(b"", b"(", 100_000), "nested over 100 deep");
    refused(PLAN, repeated(b"", b"N", (1 << 24) + 1), "over 16777216 objects");
    refused(PLAN, repeated(b"\x8d", b"\xff", 8), "cut short");

    // Every device has the same long list.
    let long = [b"}", &*word("device_traces"), b"](]\x94(", &b"N".repeat(100_000), b"e"].concat();
    refused(PLAN, [&*repeated(&long, b"h\0", 100_000), b"es."].concat(), "over and over");

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"\x80\x04").unwrap();
    file.as_file().set_len(3 << 30).unwrap();
    refused(&["plan", file.path().to_str().unwrap()], "", "limit of 2048 MiB");
}

const LOG: &str = "Thread,Time,Action,Pointer,Size,Stream
7,10:00:00.1,free,0x500,64,0x0
7,10:00:00.2,allocate,0x1000,4096,0x0
7,10:00:00.3,allocate,(nil),0,0x0
7,10:00:00.4,allocate failure,0x0,999999999,0x0
8,10:00:00.5,allocate,0x3000,1000,0x0
7,10:00:00.6,free,0x1000,4096,0x0
7,10:00:00.7,allocate,0x1000,2048,0x0
";

#[test]
fn a_log_of_rmms_is_read_however_it_was_saved() {
    assert_eq!(json(PLAN, sample("rmm-log.csv"))["peak_live_bytes"], 4 * MIB);
    let report = json(PLAN, LOG);
    assert_eq!([&report["buffers"], &report["peak_live_bytes"]], [3, 5096]);
    let wide = format!("\u{feff}{LOG}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [LOG.replace('\n', "\r\n").into_bytes(), LOG.replace(',', ";").into_bytes(), wide]
    {
        assert_eq!(json(PLAN, saved), report);
    }
    let indexed = LOG.lines().map(|line| format!(",{line}\n"));
    assert_eq!(json(PLAN, String::from_iter(indexed)), report);
}

#[test]
fn a_faulty_log_is_refused_with_its_line() {
    refused(PLAN, &LOG[..LOG.len() - 7], "line 8: the row is cut short");
    refused(PLAN, LOG.replace("4096", "4.1E+03"), "line 3: \"4.1E+03\" is not a size");
    refused(PLAN, LOG.replace("0x3000", "0x1000"), "line 6: 0x1000 is allocated again");
    refused(PLAN, format!("sep=,\n{LOG}"), "lines above its header");
    refused(PLAN, LOG.lines().next().unwrap(), "rmm.enable_logging()");
}
