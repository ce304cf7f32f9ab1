//! `graphmem plan`.

use std::fmt::{self, Display};
use std::path::PathBuf;

use graphmem::plan::Plan;
use graphmem::{Policy, preloading};
use serde::Serialize;

use crate::Outcome;
use crate::explain::{PeakReport, WhyReport};
use crate::files::{is_dash, write_all};
use crate::picture::Picture;
use crate::planned::Planned;
use crate::progress::Progress;
use crate::report::{Bytes, Footprint, print};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace, or - for standard input; with several, what they cost together and apart
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Whose buffers to read, if the file has several devices'
    #[arg(long, value_name = "N")]
    device: Option<u32>,
    /// The unit in which memory is mapped: a power of two from 512 bytes to 1G
    #[arg(long, value_name = "SIZE", default_value = "2M", value_parser = page_size)]
    page_size: u64,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// List the buffers that are live at the peak
    #[arg(long)]
    peak: bool,
    /// Say whether two buffers share memory, and if not, why
    #[arg(long, num_args = 2, value_names = ["ID", "ID"], action = clap::ArgAction::Set, allow_hyphen_values = true)]
    why: Option<Vec<String>>,
    /// Write every buffer's address, the chunks and the mappings to FILE, or - for standard output, as JSON
    #[arg(long, value_name = "FILE")]
    layout: Option<PathBuf>,
    /// Draw physical memory against time to FILE, or - for standard output
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

fn page_size(text: &str) -> Result<u64, &'static str> {
    let bytes = preloading::budget(&text.trim().to_ascii_lowercase()).ok();
    let is_usable = |&bytes: &u64| Plan::new(bytes, Policy::Packed).is_ok();
    bytes
        .filter(is_usable)
        .ok_or("give a power of two from 512 bytes to 1G, such as 4096, 64K or 2M")
}

#[derive(Serialize)]
struct TraceReport {
    #[serde(flatten)]
    footprint: Footprint,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak: Option<PeakReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<WhyReport>,
}

impl Display for TraceReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.footprint)?;
        if let Some(peak) = &self.peak {
            write!(f, "\n{peak}")?;
        }
        if let Some(why) = &self.why {
            write!(f, "\n{why}")?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct NamedFootprint {
    trace: String,
    #[serde(flatten)]
    footprint: Footprint,
}

#[derive(Serialize)]
struct TracesReport {
    traces: Vec<NamedFootprint>,
    /// Graphs that take turns on one pool map the same chunks.
    together_bytes: Bytes,
    apart_bytes: Bytes,
}

impl Display for TracesReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:>9} {:>13} {:>13} {:>9}  trace",
            "buffers", "peak live", "footprint", "mappings"
        )?;
        for NamedFootprint { trace, footprint } in &self.traces {
            let Footprint { buffers, peak_live_bytes, footprint_bytes, mappings, .. } = footprint;
            writeln!(
                f,
                "{buffers:>9} {peak_live_bytes:>13} {footprint_bytes:>13} {mappings:>9}  {trace}"
            )?;
        }
        for NamedFootprint { trace, footprint } in &self.traces {
            for note in &footprint.notes {
                writeln!(f, "note: {trace}: {note}")?;
            }
        }
        writeln!(f, "\ntogether    {} (taking turns on one pool)", self.together_bytes)?;
        writeln!(f, "apart       {} (running at once, or on separate pools)", self.apart_bytes)
    }
}

impl Arguments {
    /// How many of the output files are standard output.
    fn dashes(&self) -> usize {
        self.layout.iter().chain(&self.svg).filter(|path| is_dash(path)).count()
    }

    /// What is wrong with the arguments taken together.
    fn conflict(&self) -> Option<String> {
        let Self { traces, json, peak, why, layout, svg, .. } = self;
        let options = [
            ("peak", *peak),
            ("why", why.is_some()),
            ("layout", layout.is_some()),
            ("svg", svg.is_some()),
        ];
        if let Some((option, _)) = options.iter().find(|(_, given)| *given && traces.len() > 1) {
            Some(format!("--{option} describes one trace, and {} were given", traces.len()))
        } else if traces.iter().filter(|path| is_dash(path)).count() > 1 {
            Some("standard input can be read only once".to_owned())
        } else if self.dashes() + usize::from(*json || *peak || why.is_some()) > 1 {
            Some("standard output can take only one result; name a file in place of -".to_owned())
        } else {
            None
        }
    }
}

pub(crate) fn run(arguments: &Arguments) -> Outcome<()> {
    if let Some(conflict) = arguments.conflict() {
        clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, conflict + "\n").exit();
    }
    if arguments.traces.len() > 1 {
        return print(&several(arguments)?, arguments.json);
    }
    let report = one(arguments)?;
    let output_is_taken = arguments.dashes() > 0;
    if output_is_taken { Ok(()) } else { print(&report, arguments.json) }
}

fn one(arguments: &Arguments) -> Outcome<TraceReport> {
    let (path, progress) = (&arguments.traces[0], Progress::new());
    let planned = Planned::new(path, arguments.device, arguments.page_size, &progress)?;
    let why = arguments.why.as_ref().map(|ids| WhyReport::new(&planned, [&ids[0], &ids[1]]));
    let report = TraceReport {
        footprint: planned.footprint(),
        peak: arguments.peak.then(|| PeakReport::new(&planned)).transpose()?,
        why: why.transpose()?,
    };
    progress.stage("writing");
    let mut outputs = Vec::new();
    if let Some(to) = arguments.layout.as_deref() {
        outputs.push((to, planned.layout_json()));
    }
    if let Some(to) = arguments.svg.as_deref() {
        outputs.push((to, Picture::new(&planned)?.to_string()));
    }
    drop(progress);
    write_all(&outputs, path)?;
    Ok(report)
}

fn several(arguments: &Arguments) -> Outcome<TracesReport> {
    let (progress, mut traces) = (Progress::new(), Vec::new());
    for path in &arguments.traces {
        let planned = Planned::new(path, arguments.device, arguments.page_size, &progress)?;
        traces.push(NamedFootprint { footprint: planned.footprint(), trace: planned.name });
    }
    let sizes = || traces.iter().map(|named| named.footprint.footprint_bytes.0);
    let together_bytes = Bytes(sizes().max().unwrap_or(0));
    let apart = sizes().try_fold(0, u64::checked_add).ok_or("the traces' total overflows")?;
    Ok(TracesReport { traces, together_bytes, apart_bytes: Bytes(apart) })
}
