//! `graphmem doctor`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use graphmem::backend::Diagnosis;
use graphmem::{Backend, BackendKind, Device, DeviceOptions, Error, Graph, Memset, Stream};
use serde::Serialize;

use crate::Outcome;
use crate::report::{Bytes, print};

/// Enough to stand out from what else changes a device's free memory.
const TRIM_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What to test; auto takes a GPU if there is one, else the host
    #[arg(long, value_name = "auto|host|cuda|hip", default_value = "auto")]
    backend: BackendKind,
    /// The device's number within its back end
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    graphmem: &'static str,
    backend: &'static str,
    device: String,
    versions: BTreeMap<&'static str, String>,
    self_tests: Vec<SelfTest>,
    /// None for the host, and for a device that is refused.
    trim: Option<Trim>,
    restrictions: &'static [&'static str],
    /// Why `auto` passed over each of these back ends.
    unavailable: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct SelfTest {
    name: &'static str,
    passed: bool,
    failure: Option<String>,
}

/// How far the driver's free-memory figure rose when a graph's idle memory was released.
#[derive(Serialize)]
struct Trim {
    released_bytes: Bytes,
    returned_bytes: Bytes,
    returned_after_destroy_bytes: Bytes,
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |label: &str, text: &dyn Display| writeln!(f, "{label:14}{text}");
        line("graphmem", &self.graphmem)?;
        line("back end", &format!("{} ({})", self.backend, self.device))?;
        self.versions.iter().try_for_each(|(part, version)| line(part, version))?;
        for SelfTest { name, failure, .. } in &self.self_tests {
            line(
                name,
                &failure.as_ref().map_or("passed".to_owned(), |why| format!("FAILED: {why}")),
            )?;
        }
        self.trim.iter().try_for_each(|trim| line("trim", trim))?;
        for (index, restriction) in self.restrictions.iter().enumerate() {
            line(if index == 0 { "restrictions" } else { "" }, restriction)?;
        }
        if self.restrictions.is_empty() {
            line("restrictions", &"none")?;
        }
        self.unavailable.iter().try_for_each(|(name, why)| line(&format!("no {name}"), why))
    }
}

impl Display for Trim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the driver got back {} of {}", self.returned_bytes, self.released_bytes)?;
        if self.returned_bytes.0 < self.released_bytes.0 / 2 {
            write!(f, ", and {} once the graph was destroyed", self.returned_after_destroy_bytes)?;
        }
        Ok(())
    }
}

pub(crate) fn run(arguments: &Arguments) -> Outcome<()> {
    let mut unavailable = BTreeMap::new();
    let Diagnosis { kind, device_name, versions, self_tests, restrictions, .. } =
        diagnose(arguments, &mut unavailable)?;
    let opened = Backend::open(kind, arguments.device);
    let gpu = opened.clone().ok().filter(|_| kind != BackendKind::Host);
    let trim = gpu.map(measure_trim).transpose();
    let self_tests = self_tests.into_iter().map(|test| SelfTest {
        name: test.name,
        passed: test.failure.is_none(),
        failure: test.failure,
    });
    // Whatever failed, the findings come first: they are what a report of it needs.
    let (trim, trimmed) = match trim {
        Ok(trim) => (trim, Ok(())),
        Err(error) => (None, Err(format!("a graph with one buffer did not run: {error}"))),
    };
    let report = Report {
        graphmem: env!("CARGO_PKG_VERSION"),
        backend: kind.name(),
        device: device_name,
        versions: versions.into_iter().collect(),
        self_tests: self_tests.collect(),
        trim,
        restrictions,
        unavailable,
    };
    print(&report, arguments.json)?;
    opened.map_err(|_| "this device failed its self-test, so graphmem refuses it")?;
    Ok(trimmed?)
}

fn diagnose(
    arguments: &Arguments,
    unavailable: &mut BTreeMap<&'static str, String>,
) -> graphmem::Result<Diagnosis> {
    if arguments.backend != BackendKind::Auto {
        return Backend::diagnose(arguments.backend, arguments.device);
    }
    for kind in [BackendKind::Hip, BackendKind::Cuda] {
        match Backend::diagnose(kind, arguments.device) {
            Err(Error::Unavailable { backend, reason }) => _ = unavailable.insert(backend, reason),
            found => return found,
        }
    }
    Backend::diagnose(BackendKind::Host, arguments.device)
}

fn measure_trim(backend: Backend) -> graphmem::Result<Trim> {
    let device = Device::new(backend.clone(), DeviceOptions::new());
    let (stream, mut graph) = (Stream::new(&device)?, Graph::new(&device));
    let (alloc, buffer) = graph.add_alloc(&[], TRIM_BYTES)?;
    let set = graph.add_memset(&[alloc], Memset::new(buffer, 1u8, TRIM_BYTES))?;
    graph.add_free(&[set], buffer)?;
    let exec = graph.instantiate()?;
    exec.launch(&stream)?;
    stream.synchronize()?;

    let (released, before) = (backend.physical_bytes()?, backend.free_bytes()?);
    let trim = || {
        device.pool().trim()?;
        backend.free_bytes().map(|free| Bytes(free.saturating_sub(before)))
    };
    let returned_bytes = trim()?;
    drop((exec, graph));
    Ok(Trim {
        released_bytes: Bytes(released),
        returned_bytes,
        returned_after_destroy_bytes: trim()?,
    })
}
