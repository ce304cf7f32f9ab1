//! `graphmem doctor`, and how a faulty or missing device is refused.

use std::process::{Command, Output};

use serde_json::{Value, json};

struct Run {
    succeeded: bool,
    out: String,
    error: String,
}

fn graphmem(settings: &str, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_graphmem"));
    command.args(arguments.split(' ')).env("HIP_STAND_IN", settings);
    command
}

fn run(mut command: Command) -> Run {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [out, error] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(matches!(status.code(), Some(0 | 1)), "{status}: {error}");
    Run { succeeded: status.success(), out, error }
}

#[test]
#[ignore = "needs the stand-in"]
fn a_sound_device_is_described_in_full() {
    let doctor = run(graphmem("version=70253211,gfx=0x1100", "doctor --device 1 --json"));
    let report: Value = serde_json::from_str(&doctor.out).unwrap();
    assert!(doctor.succeeded, "{}", doctor.error);
    assert_eq!([&report["backend"], &report["device"]], ["hip", "HIP stand-in 1"]);
    let versions =
        json!({ "HIP runtime": "7.2.53211", "hipRTC": "9.0", "architecture": "gfx1100" });
    assert_eq!(report["versions"], versions);
    let passed = |name| json!({ "name": name, "passed": true, "failure": null });
    assert_eq!(report["self_tests"], json!([passed("aliasing"), passed("remapping")]));
    assert!(report["restrictions"].to_string().contains("single mapping"));
}

#[test]
#[ignore = "needs the stand-in"]
fn it_says_whether_a_trim_returns_memory() {
    let says = |settings| run(graphmem(settings, "doctor")).out;
    assert!(says("keep_released=0").contains("got back 64.0 MiB of 64.0 MiB\n"));
    assert!(says("keep_released=1").contains("got back 0 B of 64.0 MiB, and 64.0 MiB once"));
}

#[test]
#[ignore = "needs the stand-in"]
fn each_fault_fails_the_self_test_and_the_device_is_refused() {
    for (fault, test, words) in [
        ("broken_aliases=1", "aliasing", "did not see what another wrote"),
        ("broken_remap=1", "remapping", "did not follow its address"),
        ("broken_graphs=1", "aliasing", "did not run"),
        ("lose_map_every=1", "aliasing", "reported success, but mapped nothing"),
    ] {
        let doctor = run(graphmem(fault, "doctor"));
        let line = doctor.out.lines().find(|line| line.starts_with(test)).unwrap();
        assert!(!doctor.succeeded && line.contains("FAILED") && line.contains(words), "{line}");

        // With no back end named, the host does not quietly take its place.
        let replay = run(graphmem(fault, "replay benches/traces/llama-short.csv"));
        assert!(!replay.succeeded && replay.out.is_empty());
        for words in [&format!("failed the self-test of {test}"), words, "graphmem doctor"] {
            assert!(replay.error.contains(words), "{}", replay.error);
        }
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn a_device_that_cannot_be_used_is_explained() {
    for (settings, arguments, words) in [
        ("devices=0", "", "ROCm finds no AMD GPU"),
        ("version=60241133", "", "HIP 6.2 is too old; install 6.3 or later"),
        ("no_virtual_memory=1", "", "device 0 cannot manage virtual memory"),
        ("devices=2", " --device 2", "there is no device 2; this back end has 2"),
    ] {
        let doctor = run(graphmem(settings, &format!("doctor --backend hip{arguments}")));
        assert!(!doctor.succeeded && doctor.error.contains(words), "{}", doctor.error);
    }
    let any = run(graphmem("devices=0", "doctor"));
    assert!(
        any.succeeded && any.out.contains("no hip        ROCm finds no AMD GPU"),
        "{}",
        any.out
    );
}
