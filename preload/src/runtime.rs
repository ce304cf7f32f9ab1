//! What is served for one vendor: its allocators and execs.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use graphmem::driver::{Api, Binding, CAPTURE_MODE_RELAXED, Context, Entered, Switch, output};
use graphmem::native::RawStream;
use graphmem::{BackendKind, Error, Result};
use parking_lot::{Mutex, RwLock};

use crate::arguments::Given;
use crate::call::watch_for_forks;
use crate::captures::Captures;
use crate::exec_table::ExecTable;
use crate::headroom::Headroom;
use crate::served::ServedContext;
use crate::settings::{IS_EAGER, SETTINGS, is_checking};
use crate::{pools, summary};

pub(crate) static CUDA: Runtime = Runtime::new(BackendKind::Cuda);
pub(crate) static HIP: Runtime = Runtime::new(BackendKind::Hip);

/// CUDA's driver, or HIP's runtime.
///
/// No lock here is held while another is taken, except `refused` and `captures`, which come first.
pub(crate) struct Runtime {
    kind: BackendKind,
    /// It has had an allocator.
    is_serving: AtomicBool,
    pub(crate) allocators: RwLock<Vec<Arc<ServedContext>>>,
    /// Those whose context has ended under live eager buffers. With no events left, they can only keep those.
    pub(crate) orphans: RwLock<Vec<Arc<ServedContext>>>,
    pub(crate) execs: ExecTable,
    /// The device of each memory pool that the program made of plain device memory.
    pub(crate) pools: LazyLock<Mutex<HashMap<u64, u32>>>,
    /// By device: the buffer that its decoys free.
    pub(crate) decoy_buffers: LazyLock<Mutex<HashMap<u32, u64>>>,
    /// By device: the least that `UsedMemHigh` may be.
    pub(crate) used_floors: LazyLock<Mutex<HashMap<u32, u64>>>,
    pub(crate) captures: Captures,
    /// It stays at zero on CUDA, whose allocator recovers from running out.
    pub(crate) headroom: Headroom,
    /// The devices that are left to the vendor. It is held while an allocator is made.
    refused: Mutex<Vec<u32>>,
}

impl Runtime {
    const fn new(kind: BackendKind) -> Self {
        Self {
            kind,
            is_serving: AtomicBool::new(false),
            allocators: RwLock::new(Vec::new()),
            orphans: RwLock::new(Vec::new()),
            execs: ExecTable::new(),
            pools: LazyLock::new(Mutex::default),
            decoy_buffers: LazyLock::new(Mutex::default),
            used_floors: LazyLock::new(Mutex::default),
            captures: Captures::new(),
            headroom: Headroom::new(),
            refused: Mutex::new(Vec::new()),
        }
    }

    pub(crate) fn is_cuda(&self) -> bool {
        self.kind == BackendKind::Cuda
    }

    #[inline]
    pub(crate) fn is_serving(&self) -> bool {
        self.is_serving.load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_serving_eagerly(&self) -> bool {
        self.is_serving() && *IS_EAGER
    }

    /// Whether there is anything to do once the program has waited for the device.
    #[inline]
    pub(crate) fn heeds_waits(&self) -> bool {
        self.is_serving() && (*IS_EAGER || is_checking())
    }

    #[inline]
    pub(crate) fn has_captures(&self) -> bool {
        self.captures.any()
    }

    /// The program's own library. If it has none, every call fails.
    #[inline(always)]
    pub(crate) fn binding(&self) -> &'static Binding {
        static NONE: Binding = Binding::empty(Api::Hip);
        let api = if self.is_cuda() { Api::CudaDriver } else { Api::Hip };
        api.loaded().unwrap_or(&NONE)
    }

    pub(crate) fn version(&self) -> c_int {
        // SAFETY: the output is valid.
        output(|out| unsafe { self.binding().version(out) }).unwrap_or_default()
    }

    pub(crate) fn device_count(&self) -> u32 {
        // SAFETY: the output is valid.
        output(|out| unsafe { self.binding().device_count(out) }).unwrap_or_default() as u32
    }

    /// The calling thread's current device.
    pub(crate) fn device(&self) -> Option<u32> {
        // SAFETY: the output is valid.
        let device = output(|out| unsafe { self.binding().current_device(out) });
        device.ok().map(|device| device as u32)
    }

    /// A `hipStreamCaptureStatus`, which is zero for a stream with no capture.
    pub(crate) fn capture_status(&self, stream: Given<RawStream>) -> c_int {
        // SAFETY: the program gave this stream to the runtime, and the output is valid.
        output(|out| unsafe { self.binding().capture_status(stream.raw().0, out) })
            .unwrap_or_default()
    }

    pub(crate) fn is_capturing(&self, stream: Given<RawStream>) -> bool {
        const ACTIVE: c_int = 1;
        self.capture_status(stream) == ACTIVE
    }

    /// Makes calls that a strict capture might forbid. Unlike graphmem's own, their failures stay
    /// as the thread's last error.
    pub(crate) fn relaxed<T>(&self, calls: impl FnOnce() -> T) -> T {
        let mut mode = CAPTURE_MODE_RELAXED;
        // SAFETY: the runtime swaps the thread's mode with a valid one.
        let _ = unsafe { self.binding().exchange_capture_mode(&mut mode) };
        let value = calls();
        // SAFETY: this is the mode that the thread had.
        let _ = unsafe { self.binding().exchange_capture_mode(&mut mode) };
        value
    }

    pub(crate) fn find(
        &self,
        wanted: impl Fn(&ServedContext) -> bool,
    ) -> Option<Arc<ServedContext>> {
        self.allocators.read().iter().find(|allocator| wanted(allocator)).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<ServedContext>> {
        self.allocators.read().clone()
    }

    pub(crate) fn on_device(&self, device: u32) -> Vec<Arc<ServedContext>> {
        let mut all = self.all();
        all.retain(|allocator| allocator.device() == device);
        all
    }

    pub(crate) fn owns(&self, address: u64) -> bool {
        self.is_serving() && self.allocators.read().iter().any(|it| it.owns(address))
    }

    pub(crate) fn is_orphaned(&self, address: u64) -> bool {
        self.is_serving_eagerly() && self.orphans.read().iter().any(|it| it.owns(address))
    }

    pub(crate) fn owner(&self, address: u64) -> Option<Arc<ServedContext>> {
        self.find(|allocator| allocator.owns(address))
    }

    /// Gives a thread that has no context that of the stream, while the result lasts. CUDA's runtime
    /// binds a thread only once the driver has refused it, and the driver takes a stream's own context.
    pub(crate) fn enter_if_unbound(&self, stream: Given<RawStream>) -> Option<Entered> {
        if !self.is_cuda() || self.device().is_some() {
            return None;
        }
        let binding = self.binding();
        // SAFETY: the program gave this stream to the driver, and the output is valid.
        let handle = output(|out| unsafe { binding.stream_context(stream.raw().0, out) }).ok()?;
        // SAFETY: a stream's context is live. Only HIP is entered by its ordinal.
        unsafe { Context { binding, ordinal: 0, handle }.enter(Switch::Always) }.ok()
    }

    /// The allocator of the current context or device, if there is one. It takes one query.
    pub(crate) fn current_if_served(&self) -> Option<Arc<ServedContext>> {
        if !self.is_cuda() {
            let device = self.device()?;
            return self.find(|it| it.device() == device);
        }
        // SAFETY: the output is valid.
        let handle = output(|out| unsafe { self.binding().current_context(out) }).ok()?;
        self.find(|it| it.context.handle == handle)
    }

    /// The allocator of the current context or device, made if need be. None leaves it to the vendor.
    pub(crate) fn current(&self) -> Result<Option<Arc<ServedContext>>> {
        if let Some(allocator) = self.current_if_served() {
            return Ok(Some(allocator));
        }
        let Ok(context) = Context::current(self.binding()) else { return Ok(None) };
        let (Some(settings), device) = (&*SETTINGS, context.ordinal) else { return Ok(None) };
        let mut refused = self.refused.lock();
        if refused.contains(&device) {
            return Ok(None);
        }
        if let Some(allocator) = self.current_if_served() {
            return Ok(Some(allocator));
        }
        watch_for_forks();
        match self.relaxed(|| ServedContext::open(self.kind, context, settings)) {
            Ok(allocator) => {
                let (name, policy) = (allocator.backend().device_name(), settings.policy);
                tracing::info!("serving device {device} ({name}) with the {policy:?} policy");
                pools::follow_default_pool(self, &allocator)?;
                let allocator = Arc::new(allocator);
                self.allocators.write().push(allocator.clone());
                self.is_serving.store(true, Relaxed);
                Ok(Some(allocator))
            }
            Err(error @ Error::Unavailable { .. }) => {
                tracing::warn!("device {device} is left to the vendor's allocator: {error}");
                summary::note_left(format!("all of device {device}: {error}"));
                refused.push(device);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
