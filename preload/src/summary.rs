//! What the library has done for this process, in a few lines.
//!
//! With `GRAPHMEM_LOG=info` they are printed at exit. For `graphmem run` they are kept in a file
//! instead, and written at each change, so that a process which is killed or calls `_exit` has them too.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use graphmem::preloading::{NOTHING_SEEN, SUMMARY_FOLDER};
use parking_lot::Mutex;

use crate::call::is_forked;
use crate::settings::asks_for_info;

/// Something that may happen at every call, and is told once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remark {
    /// A graph ran that has none of our buffers.
    VendorLaunch,
    Refusal,
    // The rest were left to the vendor.
    OutsideCaptures,
    OtherPool,
    OtherMemory,
    OtherDevice,
    OtherAllocator,
}

const ADVICE: &str = "graphs ran, but none allocates, so there was nothing to serve. A graph must allocate with cudaMallocAsync or hipMallocAsync in its capture. With PyTorch, try the Python package graphmem, or PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync; with CuPy, cupy.cuda.set_allocator(cupy.cuda.malloc_async)";

impl Remark {
    /// What was left to the vendor, and why.
    fn left(self) -> Option<&'static str> {
        Some(match self {
            Self::VendorLaunch | Self::Refusal => return None,
            Self::OutsideCaptures => {
                "stream-ordered allocations outside captures, which only GRAPHMEM_EAGER=1 (graphmem run --eager) serves"
            }
            Self::OtherPool => {
                "allocations outside captures from a pool that is not the device's default, since it has settings and figures of its own"
            }
            Self::OtherMemory => {
                "buffers of graphs that are not plain device memory: the host's, shareable, or read-only for a peer"
            }
            Self::OtherDevice => "alloc nodes for a device that was not the thread's current one",
            Self::OtherAllocator => {
                "allocations on another context's stream, or in a graph with buffers of another device or of libgraphmem"
            }
        })
    }

    fn bit(self) -> u32 {
        1 << self as u32
    }
}

struct Tally {
    /// The process that it is of. A forked child starts its own.
    process: u32,
    graphs: u64,
    /// By device.
    peak_bytes: BTreeMap<u32, u64>,
    left: BTreeSet<String>,
    first_refusal: Option<String>,
}

impl Tally {
    const fn new(process: u32) -> Self {
        Self {
            process,
            graphs: 0,
            peak_bytes: BTreeMap::new(),
            left: BTreeSet::new(),
            first_refusal: None,
        }
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.graphs > 0 || !self.peak_bytes.is_empty() {
            let plural = if self.graphs == 1 { "" } else { "s" };
            let mut line = format!("served {} graph{plural}", self.graphs);
            for (device, bytes) in &self.peak_bytes {
                line += &format!(", and held at most {} MiB of device {device}", bytes >> 20);
            }
            lines.push(line);
        }
        lines.extend(
            self.first_refusal.iter().map(|it| format!("the first call that it refused: {it}")),
        );
        lines.extend(self.left.iter().map(|what| format!("left to the vendor: {what}")));
        let outside_graphs = [Remark::OutsideCaptures.left(), Remark::OtherPool.left()];
        let is_explained = self.left.iter().any(|it| !outside_graphs.contains(&Some(it)));
        if has(Remark::VendorLaunch) && self.graphs == 0 && !is_explained {
            lines.push(ADVICE.to_owned());
        }
        lines
    }
}

static TALLY: Mutex<Tally> = Mutex::new(Tally::new(0));
static REMARKS: AtomicU32 = AtomicU32::new(0);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// The program has called its vendor, so it gets a summary.
#[inline]
pub(crate) fn begin() {
    if !HAS_BEGUN.load(Relaxed) && !HAS_BEGUN.swap(true, Relaxed) {
        TALLY.lock().process = std::process::id();
        // SAFETY: a preloaded library is never unloaded.
        unsafe { libc::atexit(print) };
    }
}

#[inline]
pub(crate) fn has(remark: Remark) -> bool {
    REMARKS.load(Relaxed) & remark.bit() != 0
}

#[inline]
pub(crate) fn remark(remark: Remark) {
    if !has(remark) {
        REMARKS.fetch_or(remark.bit(), Relaxed);
        change(|tally| tally.left.extend(remark.left().map(str::to_owned)));
    }
}

pub(crate) fn note_left(what: String) {
    change(|tally| {
        tally.left.insert(what);
    });
}

pub(crate) fn note_refusal(call: &str, error: &graphmem::Error) {
    if !has(Remark::Refusal) {
        REMARKS.fetch_or(Remark::Refusal.bit(), Relaxed);
        change(|tally| tally.first_refusal = Some(format!("{call}: {error}")));
    }
}

pub(crate) fn note_graph() {
    change(|tally| tally.graphs += 1);
}

#[cold]
pub(crate) fn note_memory(device: u32, bytes: u64) {
    change(|tally| {
        let peak = tally.peak_bytes.entry(device).or_default();
        *peak = bytes.max(*peak);
    });
}

fn folder() -> Option<PathBuf> {
    std::env::var_os(SUMMARY_FOLDER).map(PathBuf::from)
}

fn change(edit: impl FnOnce(&mut Tally)) {
    let (mut tally, process) = (TALLY.lock(), std::process::id());
    if tally.process != process {
        *tally = Tally::new(process);
    }
    edit(&mut tally);
    if let Some(folder) = folder() {
        // The command removes the folder when the program ends, which a child may outlive.
        let _ = std::fs::write(folder.join(process.to_string()), tally.lines().join("\n"));
    }
}

extern "C" fn print() {
    if is_forked() || folder().is_some() || !asks_for_info() {
        return;
    }
    let tally = TALLY.lock();
    if tally.process != std::process::id() {
        return;
    }
    let mut lines = tally.lines();
    if lines.is_empty() {
        lines.push(NOTHING_SEEN.to_owned());
    }
    let text: String = lines.iter().map(|line| format!("graphmem: {line}\n")).collect();
    // A closed standard error is not the program's failure.
    let _ = std::io::stderr().write_all(text.as_bytes());
}
