//! The `graphmem` command.

mod chain;
mod compare;
mod doctor;
mod eagerly;
mod explain;
mod files;
mod input;
#[path = "../../../kernels/pattern.rs"]
mod pattern;
mod picture;
mod plan;
mod planned;
mod progress;
mod recording;
mod replay;
mod report;
mod run;
mod vendor;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Any failure, as a message for the user.
type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// Runs GPU graphs in little more memory than is ever live at once.
///
/// A trace is PyTorch's memory snapshot, a verbose DOT dump of a CUDA graph, RMM's log, or a CSV file
/// with the columns id, lower, upper and size: a buffer of `size` bytes is live from step `lower` up
/// to, not including, step `upper`.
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
    /// Run a trace as a graph or on a stream, and check that no buffer is overwritten
    Replay(replay::Arguments),
    /// Test a device, and print its versions and the restrictions in force
    Doctor(doctor::Arguments),
    /// Run an unchanged CUDA or HIP program on graphmem's memory, and say what was served
    Run(run::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Plan(arguments) => plan::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Run(arguments) => return run::run(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With nowhere to say it, the status still tells.
            let _ = writeln!(std::io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}
