//! `graphmem replay`.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmem::{
    Address, Allocation, Backend, BackendKind, Device, DeviceOptions, Extent, Graph, Memset,
    Result, Stream,
};
use serde::Serialize;

use crate::Outcome;
use crate::chain::add_trace;
use crate::compare::Comparison;
use crate::eagerly::Eagerly;
use crate::files::read_trace;
use crate::pattern::Pattern;
use crate::progress::Progress;
use crate::recording::Recording;
use crate::report::{Bytes, Footprint, print};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace, or - for standard input
    trace: PathBuf,
    /// Whose buffers to read, if the file has several devices'
    #[arg(long, value_name = "N")]
    device: Option<u32>,
    /// Where to run; auto takes a GPU if there is one, else the host
    #[arg(long, value_name = "auto|host|cuda|hip", default_value = "auto")]
    backend: BackendKind,
    /// Run it as a graph, as allocations and frees on a stream, or as both in turn
    #[arg(long, value_enum, default_value_t = Mode::Graph)]
    mode: Mode,
    /// The most memory that the pool may hold
    #[arg(long, value_name = "BYTES")]
    budget: Option<u64>,
    /// How many times to run it
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    launches: u32,
    /// Also run the graph on the vendor's own memory nodes, and show both
    #[arg(long)]
    compare: bool,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Graph,
    Eager,
    Both,
}

impl Mode {
    /// The rounds that may make memory calls. Eager work and a graph each cut up the other's chunks once.
    fn cold_rounds(self) -> u32 {
        if self == Self::Both { 2 } else { 1 }
    }
}

#[derive(Serialize)]
struct ReplayReport {
    #[serde(flatten)]
    footprint: Footprint,
    backend: &'static str,
    device: String,
    mode: Mode,
    launches: u32,
    /// At the end, and at the most.
    reserved_bytes: Bytes,
    peak_reserved_bytes: Bytes,
    /// How far the driver's free-memory figure fell over the launches, and rose again at a trim.
    /// The host has no such figure of its own.
    driver_taken_bytes: Option<Bytes>,
    driver_returned_bytes: Option<Bytes>,
    corrupt_buffers: usize,
    warm_memory_calls: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    compare: Option<Comparison>,
}

impl Display for ReplayReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "back end    {} ({})", self.backend, self.device)?;
        if self.mode == Mode::Eager {
            writeln!(f, "buffers     {}", self.footprint.buffers)?;
            writeln!(f, "peak live   {}", self.footprint.peak_live_bytes)?;
        } else {
            write!(f, "{}", self.footprint)?;
        }
        write!(f, "reserved    {}", self.reserved_bytes)?;
        if self.peak_reserved_bytes.0 > self.reserved_bytes.0 {
            write!(f, " (at most {})", self.peak_reserved_bytes)?;
        }
        writeln!(f)?;
        if let (Some(taken), Some(returned)) = (self.driver_taken_bytes, self.driver_returned_bytes)
        {
            writeln!(
                f,
                "driver      free memory fell by {taken}, and a trim gave back {returned}"
            )?;
        }
        let (rounds, calls) = (self.launches, self.warm_memory_calls);
        match self.mode {
            Mode::Graph => {
                writeln!(f, "launches    {rounds}, with {calls} memory calls after the first")
            }
            Mode::Eager => {
                writeln!(f, "rounds      {rounds}, with {calls} memory calls after the first")
            }
            Mode::Both => {
                writeln!(f, "rounds      {rounds}, with {calls} memory calls after the second")
            }
        }?;
        writeln!(f, "corrupt     {} buffers", self.corrupt_buffers)?;
        let Some(both) = &self.compare else { return Ok(()) };
        write!(f, "\n{:>26}{:>14}\n{both}", "graphmem", self.backend)
    }
}

pub(crate) fn run(arguments: &Arguments) -> Outcome<()> {
    if arguments.compare && arguments.mode != Mode::Graph {
        return Err("--compare sets graphs side by side, so it needs --mode graph".into());
    }
    let progress = Progress::new();
    let trace = read_trace(&arguments.trace, arguments.device, &progress)?;
    progress.stage("opening the device");
    let backend = Backend::open(arguments.backend, 0)?;
    if arguments.compare && backend.kind() == BackendKind::Host {
        return Err("--compare needs a GPU: the host has no memory nodes of a vendor".into());
    }
    let bench = Bench::new(&backend, trace.buffers.len())?;
    let pool = bench.device.pool();
    pool.set_options(pool.options().budget(arguments.budget.unwrap_or(u64::MAX)))?;
    let mut report = replay(&bench, &trace, arguments, &progress)?;
    if arguments.compare {
        progress.stage("comparing with the vendor's memory nodes");
        report.compare = Some(Comparison::run(&bench, &trace, arguments.launches)?);
    }
    drop(progress);
    print(&report, arguments.json)?;
    match report.corrupt_buffers.max(report.compare.map_or(0, |both| both.corrupt_buffers())) {
        0 => Ok(()),
        count => Err(format!("{count} buffers were overwritten while they were live").into()),
    }
}

/// A device with the pattern kernels, and a flag for each buffer that a check sets.
pub(crate) struct Bench {
    pub(crate) device: Device,
    pub(crate) stream: Stream,
    pub(crate) pattern: Pattern,
    flags: Allocation,
    memory_calls: Arc<AtomicU64>,
}

impl Bench {
    fn new(backend: &Backend, buffers: usize) -> Result<Self> {
        let memory_calls = Arc::new(AtomicU64::new(0));
        let counter = memory_calls.clone();
        let counted = backend.intercept(move |call| {
            counter.fetch_add(call.is_memory_call().into(), Relaxed);
            Ok(())
        });
        let device = Device::new(counted, DeviceOptions::new());
        let (stream, pattern) = (Stream::new(&device)?, Pattern::load(&device)?);
        let flags = device.alloc(4 * buffers.max(1) as u64)?;
        Ok(Self { device, stream, pattern, flags, memory_calls })
    }

    /// Zeroes the flags, and returns their address.
    pub(crate) fn clear_flags(&self) -> Result<Address> {
        let Extent { start, size, .. } = self.flags.extent();
        self.stream.memset(Memset::new(start, 0u8, size))?;
        self.stream.synchronize().map(|()| start)
    }

    pub(crate) fn count_flags(&self) -> Result<usize> {
        let Extent { start, size, .. } = self.flags.extent();
        let flags = self.stream.read::<u32>(start, size as usize / 4)?;
        Ok(flags.iter().filter(|&&flag| flag != 0).count())
    }
}

fn replay(
    bench: &Bench,
    trace: &Recording,
    arguments: &Arguments,
    progress: &Progress,
) -> Result<ReplayReport> {
    let Arguments { mode, launches, .. } = *arguments;
    let Bench { device, stream, memory_calls, .. } = bench;
    let backend = device.backend();
    progress.stage(format!("building a graph of {} buffers", trace.buffers.len()));
    let (mut graph, flags) = (Graph::new(device), bench.clear_flags()?);
    // SAFETY: the bench has a flag for each row.
    unsafe { add_trace(&mut graph, trace, &bench.pattern, flags) }?;
    let exec = graph.instantiate()?;

    let (free_before, mut cold_calls) = (backend.free_bytes()?, 0);
    for launch in 1..=launches {
        progress.stage(format!("launch {launch} of {launches}"));
        if mode != Mode::Graph {
            // SAFETY: as above.
            unsafe { add_trace(&mut Eagerly(stream), trace, &bench.pattern, flags) }?;
        }
        if mode != Mode::Eager {
            exec.launch(stream)?;
        }
        if launch <= mode.cold_rounds() {
            cold_calls = memory_calls.load(Relaxed);
        }
        stream.synchronize()?;
    }
    let warm_memory_calls = memory_calls.load(Relaxed) - cold_calls;
    let (reserved, free_during) = (backend.physical_bytes()?, backend.free_bytes()?);
    let peak_reserved = device.pool().counters()?.peak_reserved;
    device.pool().trim()?;
    let free_after = backend.free_bytes()?;

    let peak_bytes = trace.peak_bytes(|| graph.peak().map(|peak| peak.bytes))?;
    let on_gpu = backend.kind() != BackendKind::Host;
    let rise_to = |free: u64| on_gpu.then_some(Bytes(free.saturating_sub(free_during)));
    Ok(ReplayReport {
        footprint: Footprint::new(trace, exec.layout(), peak_bytes),
        backend: backend.kind().name(),
        device: backend.device_name(),
        mode,
        launches,
        reserved_bytes: Bytes(reserved),
        peak_reserved_bytes: Bytes(peak_reserved),
        driver_taken_bytes: rise_to(free_before),
        driver_returned_bytes: rise_to(free_after),
        corrupt_buffers: bench.count_flags()?,
        warm_memory_calls,
        compare: None,
    })
}
