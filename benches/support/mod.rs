//! What the benchmarks share: a device with kernels, and the graphs that they run.

#![allow(dead_code, reason = "each benchmark uses part of it")]

#[path = "../../kernels/cases.rs"]
mod case_kernels;
mod traces;
mod workload;

use std::time::{Duration, Instant};

use graphmem::*;
pub(crate) use traces::models;
pub(crate) use workload::Workload;

use crate::pattern::Pattern;

pub(crate) const MIB: u64 = 1 << 20;

/// A device with a pool of its own, and all that the workloads' nodes refer to.
pub(crate) struct Kit {
    pub(crate) device: Device,
    pub(crate) stream: Stream,
    pattern: Pattern,
    kernels: [Kernel; 3],
    on_host: HostAllocation<u8>,
    on_device: Allocation,
}

impl Kit {
    pub(crate) fn new(backend: Backend) -> Result<Self> {
        let device = Device::new(backend, DeviceOptions::new());
        // SAFETY: the code is text, not a binary image.
        let module = unsafe { device.load(&case_kernels::source()) }?;
        let kit = Self {
            stream: Stream::new(&device)?,
            pattern: Pattern::load(&device)?,
            kernels: ["fill", "increment", "accumulate"].map(|name| module.kernel(name).unwrap()),
            on_host: device.alloc_host(MIB as usize)?,
            on_device: device.alloc(4 * MIB)?,
            device,
        };
        kit.stream.memset(Memset::new(kit.flags(), 0u8, 3 * MIB))?;
        kit.stream.synchronize().map(|()| kit)
    }

    /// The back end that `GRAPHMEM_BENCH_BACKEND` names, or else the host.
    pub(crate) fn from_environment() -> Self {
        let kind = std::env::var("GRAPHMEM_BENCH_BACKEND").unwrap_or_else(|_| "host".to_owned());
        kind.parse().and_then(|kind| Self::new(Backend::open(kind, 0)?)).unwrap()
    }

    pub(crate) fn run(&self, exec: &Exec) -> Result<()> {
        exec.launch(&self.stream).and_then(|()| self.stream.synchronize())
    }

    /// Waits for all work, frees the exec's live buffers, and gives all memory back.
    pub(crate) fn reset(&self, exec: Exec) -> Result<()> {
        for buffer in exec.layout().escapes() {
            match self.stream.free_async(Address(buffer.address)) {
                Ok(()) | Err(Error::NotLive { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        drop(exec);
        self.device.synchronize().and_then(|()| self.device.pool().trim())
    }

    /// Where the checks of a trace report.
    fn flags(&self) -> Address {
        self.on_device.address() + MIB
    }

    /// Whether any check of a trace has found its pattern gone.
    pub(crate) fn saw_corruption(&self) -> Result<bool> {
        Ok(self.stream.read::<u8>(self.flags(), 3 * MIB as usize)?.contains(&1))
    }
}

pub(crate) fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let start = Instant::now();
    work().map(|value| (start.elapsed(), value))
}

pub(crate) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}
