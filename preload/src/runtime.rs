//! What is served for one vendor's runtime: its allocators and execs.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::{Arc, LazyLock};

use graphmem::native::{Allocator, AllocatorOptions, Exec, Loan, MemoryNode, RawGraph, RawNode};
use graphmem::pool::PoolOptions;
use graphmem::{BackendKind, Error, Result};
use parking_lot::{Mutex, RwLock};

use crate::call::watch_for_forks;
use crate::decoy::Decoy;
use crate::settings::SETTINGS;
use crate::symbols::real;

#[cfg(feature = "cuda")]
pub(crate) static CUDA: Runtime = Runtime::new(BackendKind::Cuda);
#[cfg(feature = "hip")]
pub(crate) static HIP: Runtime = Runtime::new(BackendKind::Hip);

const FIRST_CUDA_SERVED: c_int = 12_000;

/// An exec with graphmem's buffers.
pub(crate) struct Served {
    pub(crate) exec: RwLock<Exec>,
    pub(crate) allocator: Arc<Allocator>,
    pub(crate) flags: u64,
    /// What the program has in place of the exec's own handle.
    pub(crate) decoy: Option<Decoy>,
}

impl Served {
    /// The program has destroyed it through the driver, so its handle may be another exec's by now.
    pub(crate) fn is_stale(&self) -> bool {
        self.decoy.as_ref().is_some_and(Decoy::is_gone)
    }
}

/// No lock here is held while another is taken, except `refused` and `captures`, which come first.
pub(crate) struct Runtime {
    kind: BackendKind,
    pub(crate) allocators: RwLock<Vec<Arc<Allocator>>>,
    /// By the handle that the program has.
    pub(crate) execs: LazyLock<RwLock<HashMap<u64, Arc<Served>>>>,
    /// The device of each memory pool that the program made of plain device memory.
    pub(crate) pools: LazyLock<Mutex<HashMap<u64, u32>>>,
    /// By device: the buffer that its decoys free.
    pub(crate) decoy_buffers: LazyLock<Mutex<HashMap<u32, u64>>>,
    /// By device: the least that `UsedMemHigh` may be.
    pub(crate) used_floors: LazyLock<Mutex<HashMap<u32, u64>>>,
    /// How many captures are under way. Only CUDA's are counted.
    pub(crate) captures: Mutex<usize>,
    /// The devices that are left to the vendor. It is held while an allocator is made.
    refused: Mutex<Vec<u32>>,
}

impl Runtime {
    const fn new(kind: BackendKind) -> Self {
        Self {
            kind,
            allocators: RwLock::new(Vec::new()),
            execs: LazyLock::new(RwLock::default),
            pools: LazyLock::new(Mutex::default),
            decoy_buffers: LazyLock::new(Mutex::default),
            used_floors: LazyLock::new(Mutex::default),
            captures: Mutex::new(0),
            refused: Mutex::new(Vec::new()),
        }
    }

    pub(crate) fn is_cuda(&self) -> bool {
        self.kind == BackendKind::Cuda
    }

    pub(crate) fn version(&self) -> c_int {
        let mut version: c_int = 0;
        // SAFETY: the output is valid.
        unsafe { real!(self, RuntimeGetVersion(&raw mut version)) };
        version
    }

    /// The calling thread's current device.
    pub(crate) fn device(&self) -> Option<u32> {
        let mut device: c_int = 0;
        // SAFETY: the output is valid.
        (unsafe { real!(self, GetDevice(&raw mut device)) } == 0).then_some(device as u32)
    }

    /// A `cudaStreamCaptureStatus`, which is zero for a stream with no capture.
    pub(crate) fn capture_status(&self, stream: u64) -> c_int {
        let mut status: c_int = 0;
        // SAFETY: the program gave this stream to the runtime, and the output is valid.
        let outcome = unsafe { real!(self, StreamIsCapturing(stream, &raw mut status)) };
        if outcome == 0 { status } else { 0 }
    }

    pub(crate) fn is_capturing(&self, stream: u64) -> bool {
        const ACTIVE: c_int = 1;
        self.capture_status(stream) == ACTIVE
    }

    /// Makes calls that a strict capture might forbid.
    pub(crate) fn relaxed<T>(&self, calls: impl FnOnce() -> T) -> T {
        let mut mode: c_int = 2;
        // SAFETY: the runtime swaps the thread's mode with a valid one.
        let mut swap = || unsafe { real!(self, ThreadExchangeStreamCaptureMode(&raw mut mode)) };
        swap();
        let value = calls();
        swap();
        value
    }

    fn find(&self, wanted: impl Fn(&Allocator) -> bool) -> Option<Arc<Allocator>> {
        self.allocators.read().iter().find(|allocator| wanted(allocator)).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Allocator>> {
        self.allocators.read().clone()
    }

    pub(crate) fn on_device(&self, device: u32) -> Vec<Arc<Allocator>> {
        let mut all = self.all();
        all.retain(|allocator| allocator.backend().ordinal() == device);
        all
    }

    pub(crate) fn owner(&self, address: u64) -> Option<Arc<Allocator>> {
        self.find(|allocator| allocator.owns(address))
    }

    pub(crate) fn exec(&self, handle: u64) -> Option<Arc<Served>> {
        self.execs.read().get(&handle).filter(|served| !served.is_stale()).cloned()
    }

    /// The allocator of the current context or device, made if need be. None leaves it to the vendor.
    pub(crate) fn current(&self) -> Result<Option<Arc<Allocator>>> {
        if let Some(allocator) = self.find(Allocator::is_current) {
            return Ok(Some(allocator));
        }
        let (Some(settings), Some(device)) = (&*SETTINGS, self.device()) else { return Ok(None) };
        let mut refused = self.refused.lock();
        if refused.contains(&device) {
            return Ok(None);
        }
        // CUDA's runtime gives a thread its context only at a call that needs one. It must not be a
        // call on the thread's own stream: once that exists, a forked child crashes as it exits.
        if self.is_cuda() {
            // SAFETY: null may always be freed.
            self.relaxed(|| unsafe { real!(self, Free(0)) });
        }
        if let Some(allocator) = self.find(Allocator::is_current) {
            return Ok(Some(allocator));
        }
        watch_for_forks();
        let options = AllocatorOptions::new().interposed().policy(settings.policy);
        let options = options.lenient_frees(settings.lenient_frees);
        let options = options.pool(PoolOptions::new().budget(settings.budget));
        let made = match self.is_cuda() && self.version() < FIRST_CUDA_SERVED {
            true => Err(Error::Unavailable {
                backend: "cuda",
                reason: "its runtime is older than 12".into(),
            }),
            // SAFETY: a reset of the device drops the allocator first.
            false => unsafe { Allocator::new(self.kind, options) },
        };
        match made {
            Ok(allocator) => {
                let (name, policy) = (allocator.backend().device_name(), settings.policy);
                tracing::info!("serving device {device} ({name}) with the {policy:?} policy");
                let allocator = Arc::new(allocator);
                self.allocators.write().push(allocator.clone());
                Ok(Some(allocator))
            }
            Err(error @ Error::Unavailable { .. }) => {
                tracing::warn!("device {device} is left to the vendor's allocator: {error}");
                refused.push(device);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The allocator whose buffers the graph has.
    ///
    /// # Safety
    ///
    /// The program gave this graph to the runtime.
    pub(crate) unsafe fn serving(&self, graph: u64) -> Result<Option<Arc<Allocator>>> {
        let mut outcome = Ok(None);
        for allocator in self.all().into_iter().filter(|_| graph != 0) {
            // SAFETY: the caller's promise.
            match unsafe { allocator.serves(RawGraph(graph)) } {
                Ok(true) => return Ok(Some(allocator)),
                Ok(false) => {}
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// Lets the vendor take a graph whose memsets and copies name our buffers, while the result lasts.
    ///
    /// # Safety
    ///
    /// The program gave this graph to the runtime.
    pub(crate) unsafe fn lend_to(&self, graph: u64) -> Vec<Loan> {
        let allocators = self.all().into_iter().filter(|_| graph != 0);
        // If that fails, so will the vendor's call, with its own answer.
        // SAFETY: the caller's promise.
        allocators.filter_map(|it| unsafe { it.lend_to(RawGraph(graph)) }.ok()).collect()
    }

    /// The alloc or free that a node is, and its device, if it is one of ours.
    ///
    /// # Safety
    ///
    /// The program gave this node to the runtime.
    pub(crate) unsafe fn memory_node(&self, node: u64) -> Option<(MemoryNode, u32)> {
        self.all().into_iter().filter(|_| node != 0).find_map(|allocator| {
            // SAFETY: the caller's promise.
            Some((unsafe { allocator.memory_node(RawNode(node)) }?, allocator.backend().ordinal()))
        })
    }
}
