//! A device: a back end, its pool, and the record of its memory.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::thread::ThreadId;

use parking_lot::Mutex;

use super::directory::Directory;
use super::stream::StreamState;
use super::{Address, Extent, Graveyard, HostPanics, MemoryClass, Storage, forbid_in_host_fn};
use crate::backend::{Backend, BackendKind, Execution};
use crate::memory::{DeviceFacts, DeviceMemory};
use crate::plan::Policy;
use crate::pool::{Pool, PoolOptions, Queue};
use crate::{Error, Result};

/// The settings of a [`Device`].
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceOptions {
    policy: Policy,
    pool: PoolOptions,
    checking: bool,
}

impl DeviceOptions {
    /// The `Packed` policy, and a pool with no budget.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how the device's graphs share memory.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Sets the pool's budget and other settings.
    #[must_use]
    pub fn pool(self, pool: PoolOptions) -> Self {
        Self { pool, ..self }
    }

    /// Turns on the checking mode, which is slow and shares no memory within a graph. A launch, a
    /// free or a synchronize then gives [`Error::Corrupted`] for an overrun or a write after a free.
    /// A kernel is held to the lives of the buffers that its [`Address`] arguments point into, as a memset is.
    #[must_use]
    pub fn checking(self, checking: bool) -> Self {
        Self { checking, ..self }
    }
}

pub(super) struct DeviceState {
    backend: Backend,
    memory: Arc<DeviceMemory>,
    pub(super) directory: Arc<Directory>,
    pub(super) graveyard: Arc<Graveyard>,
    panics: HostPanics,
    pub(super) streams: Mutex<Vec<Weak<StreamState>>>,
    pub(super) per_thread: Mutex<HashMap<ThreadId, Arc<StreamState>>>,
}

impl Drop for DeviceState {
    fn drop(&mut self) {
        self.graveyard.close();
    }
}

/// A back end with a pool of graph memory. Clones refer to the same one.
///
/// Graphs share memory only within one `Device`, so a program normally has one for each GPU:
/// [`Device::shared`] gives it. When the last stream, graph and clone is gone, it waits for its work.
#[derive(Clone)]
pub struct Device(pub(super) Arc<DeviceState>);

impl Device {
    /// A device with a pool of its own.
    pub fn new(backend: Backend, options: DeviceOptions) -> Self {
        let pool = Pool::new(backend.memory(), options.pool);
        let memory = DeviceMemory::new(pool, options.policy, backend.facts());
        Self(Arc::new(DeviceState {
            memory: Arc::new(memory.with_checking(options.checking)),
            directory: Arc::default(),
            graveyard: Graveyard::new(backend.0.clone()),
            panics: HostPanics::default(),
            streams: Mutex::default(),
            per_thread: Mutex::default(),
            backend,
        }))
    }

    /// The first device of a back end, with default options and a pool of its own.
    pub fn open(kind: BackendKind) -> Result<Self> {
        Ok(Self::new(Backend::open(kind, 0)?, DeviceOptions::new()))
    }

    /// The one `Device` that the whole process shares for this GPU. It lasts as long as the process.
    pub fn shared(kind: BackendKind, ordinal: u32) -> Result<Self> {
        static SHARED: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let find = |shared: &[Device], kind| {
            let is_it = |device: &&Device| {
                (device.backend().kind(), device.backend().ordinal()) == (kind, ordinal)
            };
            shared.iter().find(is_it).cloned()
        };
        if let Some(device) = find(&SHARED.lock(), kind) {
            return Ok(device);
        }
        let backend = Backend::open(kind, ordinal)?;
        let mut shared = SHARED.lock();
        // `Auto` has now become a kind, and another thread may have come first.
        if let Some(device) = find(&shared, backend.kind()) {
            return Ok(device);
        }
        let device = Self::new(backend, DeviceOptions::new());
        shared.push(device.clone());
        Ok(device)
    }

    /// The back end that it runs on.
    pub fn backend(&self) -> &Backend {
        &self.0.backend
    }

    /// Its graph memory: the counters, trim, the budget and the leak report.
    pub fn pool(&self) -> &Pool {
        self.0.memory.pool()
    }

    /// How its graphs share memory.
    pub fn policy(&self) -> Policy {
        self.0.memory.policy()
    }

    /// The allocation, live graph buffer or escaping graph buffer that contains `address`.
    pub fn extent(&self, address: Address) -> Result<Extent> {
        match self.storage(address) {
            Some(storage) => Ok(storage.extent),
            None => {
                let extent = Extent::of_buffer(self.memory().find_buffer(address.0, 1)?);
                let is_eager = self.pool().is_eager(address.0);
                Ok(if is_eager { Extent { class: MemoryClass::Eager, ..extent } } else { extent })
            }
        }
    }

    /// Waits for all work on the device, and reports any that failed.
    pub fn synchronize(&self) -> Result<()> {
        forbid_in_host_fn("synchronize")?;
        self.pool().drain(None, || self.execution().synchronize())?;
        let streams: Vec<_> = self.0.streams.lock().iter().filter_map(Weak::upgrade).collect();
        streams.iter().try_for_each(|state| state.synchronize())?;
        self.after_synchronize()
    }

    /// Waits for all work on the device, and frees a live buffer or a stream-ordered allocation.
    pub fn free(&self, address: Address) -> Result<()> {
        forbid_in_host_fn("free")?;
        self.pool().drain(None, || self.execution().synchronize())?;
        match self.take_stream_ordered(address)? {
            Some(storage) => drop(storage),
            None => self.memory().free(Queue::CALLER, address.0)?,
        }
        self.0.graveyard.collect();
        // A failure to release is not the caller's, and is retried later.
        let _ = self.pool().apply_threshold();
        Ok(())
    }

    /// Takes a stream-ordered allocation off the record. None means that `address` is no allocation.
    pub(super) fn take_stream_ordered(&self, address: Address) -> Result<Option<Arc<Storage>>> {
        let Some(storage) = self.storage(address) else { return Ok(None) };
        if storage.extent.class != MemoryClass::StreamOrdered {
            let reason = format!("{address} belongs to an Allocation, which frees it when dropped");
            return Err(Error::invalid("free", reason));
        }
        let removed = self.0.directory.remove(address);
        removed.map(Some).ok_or(Error::UnknownAddress { address: address.0 })
    }

    pub(super) fn after_synchronize(&self) -> Result<()> {
        self.0.graveyard.collect();
        self.0.panics.report()?;
        self.0.memory.check()
    }

    pub(crate) fn execution(&self) -> &dyn Execution {
        &*self.0.backend.0
    }

    pub(crate) fn memory(&self) -> &Arc<DeviceMemory> {
        &self.0.memory
    }

    pub(crate) fn graveyard(&self) -> &Graveyard {
        &self.0.graveyard
    }

    pub(crate) fn panics(&self) -> &HostPanics {
        &self.0.panics
    }

    /// The allocation that contains `address`.
    pub(crate) fn storage(&self, address: Address) -> Option<Arc<Storage>> {
        self.0.directory.find(address)
    }

    pub(crate) fn check_owns(&self, other: &Device, what: &'static str) -> Result<()> {
        if Arc::ptr_eq(&self.0, &other.0) { Ok(()) } else { Err(Error::WrongDevice { what }) }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(self.backend()).field(&self.policy()).finish()
    }
}

impl Backend {
    /// What the rules of graph memory depend on in its device.
    pub(crate) fn facts(&self) -> DeviceFacts {
        DeviceFacts {
            has_rdma_chunks: self.0.has_rdma_chunks(),
            ordinal: self.ordinal(),
            device_count: self.0.device_count(),
            needs_whole_escapes: self.0.needs_whole_escapes(),
        }
    }
}
