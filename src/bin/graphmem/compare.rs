//! `graphmem replay --compare`: the same graph on graphmem's memory and on the vendor's.

use std::fmt::{self, Display};
use std::time::Instant;

use graphmem::trace::Trace;
use graphmem::{Error, Graph, Result};
use serde::Serialize;

use crate::chain::add_trace;
use crate::recording::Recording;
use crate::replay::Bench;
use crate::report::Bytes;
use crate::vendor::{VendorDevice, VendorGraph, VendorStream};

#[derive(Serialize)]
struct Figures {
    reserved_bytes: Bytes,
    /// From the first node until the exec is uploaded.
    set_up_seconds: f64,
    /// The median of the launches after the first, each with its synchronize.
    warm_launch_seconds: f64,
    corrupt_buffers: usize,
}

#[derive(Serialize)]
pub(crate) struct Comparison {
    graphmem: Figures,
    vendor: Figures,
}

impl Comparison {
    pub(crate) fn run(bench: &Bench, trace: &Recording, launches: u32) -> Result<Self> {
        let kind = bench.device.backend().kind();
        let vendor = VendorDevice::open(kind)?;
        let blame = |mut error| {
            if let Error::Driver { message, .. } = &mut error {
                *message = format!("{kind} refused it for a graph with its own memory nodes");
            }
            error
        };
        // Each side pays for the driver's one-time set-up here, and not in its figures.
        let small = Trace::read("lower,upper,size\n0,1,8".as_bytes()).expect("it is a trace");
        let small = Recording::from(&small);
        ours(bench, &small, 1)?;
        theirs(bench, &vendor, &small, 1).map_err(blame)?;
        let graphmem = ours(bench, trace, launches)?;
        Ok(Self { graphmem, vendor: theirs(bench, &vendor, trace, launches).map_err(blame)? })
    }

    pub(crate) fn corrupt_buffers(&self) -> usize {
        self.graphmem.corrupt_buffers + self.vendor.corrupt_buffers
    }
}

fn ours(bench: &Bench, trace: &Recording, launches: u32) -> Result<Figures> {
    let Bench { device, stream, pattern, .. } = bench;
    let (flags, start) = (bench.clear_flags()?, Instant::now());
    let mut graph = Graph::new(device);
    // SAFETY: the bench has a flag for each row.
    unsafe { add_trace(&mut graph, trace, pattern, flags) }?;
    let exec = graph.instantiate()?;
    exec.upload(stream).and(stream.synchronize())?;
    let figures =
        measure(bench, start, launches, || exec.launch(stream).and(stream.synchronize()))?;
    let reserved_bytes = Bytes(device.backend().physical_bytes()?);
    device.pool().trim().map(|()| Figures { reserved_bytes, ..figures })
}

fn theirs(
    bench: &Bench,
    vendor: &VendorDevice,
    trace: &Recording,
    launches: u32,
) -> Result<Figures> {
    let stream = VendorStream::new(vendor)?;
    let (flags, start) = (bench.clear_flags()?, Instant::now());
    let mut graph = VendorGraph::new(vendor)?;
    // SAFETY: the bench has a flag for each row.
    unsafe { add_trace(&mut graph, trace, &bench.pattern, flags) }?;
    // SAFETY: the bench outlives the stream, which waits for its work when it is dropped.
    let exec = unsafe { graph.instantiate(false) }?;
    exec.upload(&stream).and(stream.synchronize())?;
    let figures =
        measure(bench, start, launches, || exec.launch(&stream).and(stream.synchronize()))?;
    let reserved_bytes = Bytes(vendor.reserved_bytes()?);
    drop((exec, graph));
    vendor.trim().map(|()| Figures { reserved_bytes, ..figures })
}

/// The figures of an exec that was begun at `start` and has just been uploaded, but for its memory.
fn measure(
    bench: &Bench,
    start: Instant,
    launches: u32,
    run: impl Fn() -> Result<()>,
) -> Result<Figures> {
    let set_up_seconds = start.elapsed().as_secs_f64();
    let timed = |_| {
        let start = Instant::now();
        run().map(|()| start.elapsed())
    };
    run()?;
    let mut times = (1..launches.max(2)).map(timed).collect::<Result<Vec<_>>>()?;
    times.sort_unstable();
    Ok(Figures {
        reserved_bytes: Bytes(0),
        set_up_seconds,
        warm_launch_seconds: times[times.len() / 2].as_secs_f64(),
        corrupt_buffers: bench.count_flags()?,
    })
}

impl Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |name: &str, cell: fn(&Figures) -> String| {
            writeln!(f, "{name:<12}{:>14}{:>14}", cell(&self.graphmem), cell(&self.vendor))
        };
        row("reserved", |side| side.reserved_bytes.to_string())?;
        row("set-up", |side| format!("{:.3} ms", side.set_up_seconds * 1e3))?;
        row("warm launch", |side| format!("{:.3} ms", side.warm_launch_seconds * 1e3))?;
        row("corrupt", |side| side.corrupt_buffers.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only a GPU gives this JSON, so .ci/promises cannot see it.
    #[test]
    fn the_json_keeps_its_released_keys() {
        let figures = || Figures {
            reserved_bytes: Bytes(0),
            set_up_seconds: 0.0,
            warm_launch_seconds: 0.0,
            corrupt_buffers: 0,
        };
        let json = serde_json::json!(Comparison { graphmem: figures(), vendor: figures() });
        for side in ["graphmem", "vendor"] {
            for key in
                ["reserved_bytes", "set_up_seconds", "warm_launch_seconds", "corrupt_buffers"]
            {
                assert!(json[side][key].is_number(), "{side}.{key} is gone from {json}");
            }
        }
    }
}
