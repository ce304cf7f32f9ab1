//! The `graphmem` command.

mod doctor;
#[path = "../../../kernels/pattern.rs"]
mod pattern;
mod plan;
mod replay;
mod report;

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use graphmem::trace::Trace;

/// Any failure, as a message for the user.
type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// Runs GPU graphs in little more memory than is ever live at once.
///
/// A trace is a CSV file with the columns id, lower, upper and size: a buffer of `size` bytes is
/// live from step `lower` up to, not including, step `upper`.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Lay out a trace's buffers and report the memory they take; needs no device
    Plan(plan::Arguments),
    /// Run a trace as a graph, and check that no buffer is overwritten
    Replay(replay::Arguments),
    /// Test a device, and print its versions and the restrictions in force
    Doctor(doctor::Arguments),
}

fn read_trace(path: &Path) -> Outcome<Trace> {
    if path == Path::new("-") {
        return Ok(Trace::read(std::io::stdin().lock())
            .map_err(|error| format!("standard input: {error}"))?);
    }
    let name = path.display();
    let file = File::open(path).map_err(|error| format!("cannot open {name}: {error}"))?;
    Ok(Trace::read(file).map_err(|error| format!("{name}: {error}"))?)
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Plan(arguments) => plan::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
