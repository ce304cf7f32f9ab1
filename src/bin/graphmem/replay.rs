//! `graphmem replay`.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmem::trace::{Event, Trace};
use graphmem::{Address, Backend, BackendKind, Device, DeviceOptions, Graph, Memset, Stream};
use serde::Serialize;

use crate::pattern::Pattern;
use crate::report::{Bytes, Footprint, print};
use crate::{Outcome, read_trace};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace, or - for standard input
    trace: PathBuf,
    /// Where to run; auto takes a GPU if there is one, else the host
    #[arg(long, value_name = "auto|host|cuda|hip", default_value = "auto")]
    backend: BackendKind,
    /// How many times to launch the graph
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    launches: u32,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    footprint: Footprint,
    backend: &'static str,
    device: String,
    launches: u32,
    reserved_bytes: Bytes,
    /// How far the driver's free-memory figure fell over the launches, and rose again at a trim.
    /// The host has no such figure of its own.
    driver_taken_bytes: Option<Bytes>,
    driver_returned_bytes: Option<Bytes>,
    corrupt_buffers: usize,
    warm_memory_calls: u64,
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "back end    {} ({})", self.backend, self.device)?;
        write!(f, "{}", self.footprint)?;
        writeln!(f, "reserved    {}", self.reserved_bytes)?;
        if let (Some(taken), Some(returned)) = (self.driver_taken_bytes, self.driver_returned_bytes)
        {
            writeln!(
                f,
                "driver      free memory fell by {taken}, and a trim gave back {returned}"
            )?;
        }
        writeln!(
            f,
            "launches    {}, with {} memory calls after the first",
            self.launches, self.warm_memory_calls
        )?;
        writeln!(f, "corrupt     {} buffers", self.corrupt_buffers)
    }
}

pub(crate) fn run(arguments: &Arguments) -> Outcome<()> {
    let trace = read_trace(&arguments.trace)?;
    let report = replay(&trace, Backend::open(arguments.backend, 0)?, arguments.launches)?;
    print(&report, arguments.json)?;
    match report.corrupt_buffers {
        0 => Ok(()),
        count => Err(format!("{count} buffers were overwritten while they were live").into()),
    }
}

fn replay(trace: &Trace, backend: Backend, launches: u32) -> graphmem::Result<Report> {
    let memory_calls = Arc::new(AtomicU64::new(0));
    let counter = memory_calls.clone();
    let counted = backend.intercept(move |call| {
        counter.fetch_add(call.is_memory_call().into(), Relaxed);
        Ok(())
    });
    let device = Device::new(counted, DeviceOptions::new());
    let stream = Stream::new(&device)?;
    let flag_count = trace.rows().len().max(1);
    let flags = device.alloc(4 * flag_count as u64)?;
    stream.memset(Memset::new(flags.address(), 0u32, flag_count as u64))?;
    let exec = build(trace, &device, flags.address())?.instantiate()?;
    stream.synchronize()?;

    let free_before = backend.free_bytes()?;
    exec.launch(&stream)?;
    let cold_calls = memory_calls.load(Relaxed);
    (1..launches).try_for_each(|_| exec.launch(&stream))?;
    stream.synchronize()?;
    let warm_memory_calls = memory_calls.load(Relaxed) - cold_calls;
    let (reserved, free_during) = (backend.physical_bytes()?, backend.free_bytes()?);
    device.pool().trim()?;
    let free_after = backend.free_bytes()?;

    let on_gpu = backend.kind() != BackendKind::Host;
    let rise_to = |free: u64| on_gpu.then_some(Bytes(free.saturating_sub(free_during)));
    let flags = stream.read::<u32>(flags.address(), flag_count)?;
    Ok(Report {
        footprint: Footprint::new(trace, exec.layout()),
        backend: backend.kind().name(),
        device: backend.device_name(),
        launches,
        reserved_bytes: Bytes(reserved),
        driver_taken_bytes: rise_to(free_before),
        driver_returned_bytes: rise_to(free_after),
        corrupt_buffers: flags.iter().filter(|&&flag| flag != 0).count(),
        warm_memory_calls,
    })
}

/// The trace as a chain, built one event at a time as a framework would.
fn build(trace: &Trace, device: &Device, flags: Address) -> graphmem::Result<Graph> {
    let pattern = Pattern::load(device)?;
    let mut graph = Graph::new(device);
    let mut addresses = vec![Address::default(); trace.rows().len()];
    let mut last = None;
    for event in trace.events() {
        let (Event::Alloc(row) | Event::Free(row)) = event;
        let (size, seed) = (trace.rows()[row].size, row as u64);
        last = Some(if event == Event::Alloc(row) {
            let (alloc, buffer) = graph.add_alloc(last.as_slice(), size)?;
            addresses[row] = buffer;
            // SAFETY: the kernel follows the buffer's alloc and precedes its free, on a chain.
            graph.add_kernel(&[alloc], unsafe { pattern.write(buffer, size, seed) })?
        } else {
            // SAFETY: as above, and the node keeps the flags alive.
            let check = unsafe { pattern.check(addresses[row], size, seed, flags + 4 * seed) };
            let check = graph.add_kernel(last.as_slice(), check)?;
            graph.add_free(&[check], addresses[row])?
        });
    }
    Ok(graph)
}
