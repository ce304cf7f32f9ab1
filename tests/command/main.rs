//! The `graphmem` command, run as its users run it.

mod dumps;
mod picture;
mod plan;
mod replay;
mod run;
mod snapshots;

use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

const MIB: u64 = 1 << 20;
const MODEL: &str = "benches/traces/resnet50-infer.csv";

/// `a` and `b` are live together, and `c` comes after both.
const SMALL: &str = "id,lower,upper,size\na,0,4,4194304\nb,2,6,8388608\nc,6,9,10485760\n";

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("tests/command/files/{name}")).unwrap()
}

fn graphmem(arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_graphmem"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // It may refuse its arguments and never read.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    child.wait_with_output().unwrap()
}

/// What a run that must succeed prints. With no terminal it shows no progress.
#[track_caller]
fn text(arguments: &[&str], input: impl AsRef<[u8]>) -> String {
    let Output { status, stdout, stderr } = graphmem(arguments, input);
    assert_eq!((status.code(), &*String::from_utf8_lossy(&stderr)), (Some(0), ""));
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
fn json(arguments: &[&str], input: impl AsRef<[u8]>) -> Value {
    serde_json::from_str(&text(&[arguments, &["--json"]].concat(), input)).unwrap()
}

#[track_caller]
fn refused(arguments: &[&str], input: impl AsRef<[u8]>, cause: &str) {
    let Output { status, stdout, stderr } = graphmem(arguments, input);
    let message = String::from_utf8_lossy(&stderr);
    assert!(matches!(status.code(), Some(1 | 2)) && stdout.is_empty(), "{status}: {message}");
    assert!(message.contains(cause), "{cause:?} is not in: {message}");
}
