//! `graphmem run`: a program under the preload library.

mod child;
mod library;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use graphmem::preloading::{self, NOTHING_SEEN, SUMMARY_FOLDER};

use crate::Outcome;

/// The statuses of `env` and the shells, which a program's own seldom are.
const OWN_FAILURE: u8 = 125;
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Also serve stream-ordered allocations outside captures
    #[arg(long)]
    eager: bool,
    /// Report overruns and writes after a free, slowly
    #[arg(long)]
    check: bool,
    /// The most memory for each device: bytes, or such as 512M or 1.5GiB
    #[arg(long, value_name = "SIZE", value_parser = budget)]
    budget: Option<u64>,
    /// How graphs share memory: `exact` shares only between equal sizes [default: packed]
    #[arg(long, value_name = "packed|exact", value_parser = ["packed", "exact"], hide_possible_values = true)]
    policy: Option<String>,
    /// Whether freeing a graph's buffer that is not live is harmless or fails [default: lenient]
    #[arg(long, value_name = "lenient|strict", value_parser = ["lenient", "strict"], hide_possible_values = true)]
    frees: Option<String>,
    /// What the library tells as it goes [default: warn]
    #[arg(
        long,
        value_name = "off|error|warn|info|debug",
        value_parser = ["off", "error", "warn", "info", "debug"],
        hide_possible_values = true
    )]
    log: Option<String>,
    /// Write each graph's buffers there, for `graphmem plan`
    #[arg(long, value_name = "DIRECTORY")]
    trace: Option<PathBuf>,
    /// What --trace writes: `dot` keeps a graph's branches [default: csv]
    #[arg(long, value_name = "csv|dot", value_parser = ["csv", "dot"], hide_possible_values = true)]
    trace_format: Option<String>,
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

fn budget(text: &str) -> Result<u64, &'static str> {
    preloading::budget(&text.trim().to_ascii_lowercase())
}

pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    ExitCode::from(try_run(arguments).unwrap_or_else(|error| {
        say(&format!("error: {error}"));
        OWN_FAILURE
    }))
}

/// With nowhere to say it, the status still tells.
fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

fn try_run(arguments: &Arguments) -> Outcome<u8> {
    let work = tempfile::tempdir()?;
    let summaries = std::path::absolute(work.path().join("summaries"))?;
    std::fs::create_dir(&summaries)?;
    let mut command = Command::new(&arguments.program[0]);
    command.args(&arguments.program[1..]).envs(settings(arguments)?);
    command.env("LD_PRELOAD", library::preload_list(work.path())?).env(SUMMARY_FOLDER, &summaries);
    match child::spawn(&mut command) {
        Ok(child) => {
            let status = child::wait(child)?;
            print_summaries(&summaries);
            drop(work);
            child::exit_as(status)
        }
        Err(error) => {
            say(&format!("error: cannot run {:?}: {error}", arguments.program[0]));
            Ok(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_START })
        }
    }
}

/// Those that have a flag. The environment keeps its say on the rest.
fn settings(arguments: &Arguments) -> Outcome<Vec<(&'static str, OsString)>> {
    // The program may change its directory.
    let trace = arguments.trace.as_ref().map(std::path::absolute).transpose()?;
    let all = [
        ("GRAPHMEM_EAGER", arguments.eager.then(|| "1".into())),
        ("GRAPHMEM_CHECK", arguments.check.then(|| "1".into())),
        ("GRAPHMEM_BUDGET", arguments.budget.map(|bytes| bytes.to_string().into())),
        ("GRAPHMEM_POLICY", arguments.policy.clone().map(OsString::from)),
        ("GRAPHMEM_FREES", arguments.frees.clone().map(OsString::from)),
        ("GRAPHMEM_LOG", arguments.log.clone().map(OsString::from)),
        ("GRAPHMEM_TRACE", trace.map(OsString::from)),
        ("GRAPHMEM_TRACE_FORMAT", arguments.trace_format.clone().map(OsString::from)),
    ];
    Ok(all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}

/// A summary that cannot be read does not change the program's status.
fn print_summaries(folder: &Path) {
    let read = |file: std::fs::DirEntry| {
        let process: u32 = file.file_name().to_str()?.parse().ok()?;
        Some((process, std::fs::read_to_string(file.path()).ok()?))
    };
    let mut all: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().filter_map(read).collect();
    all.sort_unstable();
    if all.is_empty() {
        say(&format!("graphmem: {NOTHING_SEEN}"));
    }
    for (process, text) in &all {
        let whose = if all.len() > 1 { format!("process {process}: ") } else { String::new() };
        for line in text.lines() {
            say(&format!("graphmem: {whose}{line}"));
        }
    }
}
