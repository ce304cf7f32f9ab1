//! A device: a back end, its pool, and the record of its memory.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::thread::ThreadId;

use parking_lot::Mutex;

use super::block::Block;
use super::graveyard::Graveyard;
use super::params::{PanicSlot, forbid_in_host_fn};
use super::registry::Registry;
use super::stream::Lane;
use super::{Address, Extent, MemoryClass, Stream};
use crate::backend::{Backend, BackendKind, Execution};
use crate::empty::EmptyBuffers;
use crate::plan::Policy;
use crate::pool::{Pool, PoolOptions, Queue};
use crate::{Error, Result};

/// The settings of a [`Device`].
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceOptions {
    policy: Policy,
    pool: PoolOptions,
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
}

pub(super) struct Inner {
    backend: Backend,
    pool: Pool,
    pub(super) policy: Policy,
    pub(super) registry: Arc<Registry>,
    pub(super) graveyard: Arc<Graveyard>,
    pub(super) panics: PanicSlot,
    pub(super) empty_buffers: EmptyBuffers,
    pub(super) streams: Mutex<Vec<Weak<Lane>>>,
    per_thread: Mutex<HashMap<ThreadId, Arc<Lane>>>,
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.graveyard.close();
    }
}

/// A back end with a pool of graph memory. Clones refer to the same one.
///
/// Graphs share memory only within one `Device`, so a program normally has one for each GPU:
/// [`Device::shared`] gives it. When the last stream, graph and clone is gone, it waits for its work.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Inner>);

/// Takes a thread's streams from their devices when the thread ends.
struct ThreadStreams(ThreadId, RefCell<Vec<Weak<Inner>>>);

impl Drop for ThreadStreams {
    fn drop(&mut self) {
        for device in self.1.get_mut().iter().filter_map(Weak::upgrade) {
            let lane = device.per_thread.lock().remove(&self.0);
            drop(lane);
        }
    }
}

thread_local! {
    static THREAD_STREAMS: ThreadStreams = ThreadStreams(std::thread::current().id(), RefCell::default());
}

impl Device {
    /// A device with a pool of its own.
    pub fn new(backend: Backend, options: DeviceOptions) -> Self {
        Self(Arc::new(Inner {
            pool: Pool::new(backend.memory(), options.pool),
            policy: options.policy,
            registry: Arc::default(),
            graveyard: Graveyard::new(backend.0.clone()),
            panics: Arc::default(),
            empty_buffers: EmptyBuffers::default(),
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
        Ok(find(&shared, backend.kind()).unwrap_or_else(|| {
            let device = Self::new(backend, DeviceOptions::new());
            shared.push(device.clone());
            device
        }))
    }

    /// The back end that it runs on.
    pub fn backend(&self) -> &Backend {
        &self.0.backend
    }

    /// Its graph memory: the counters, trim, the budget and the leak report.
    pub fn pool(&self) -> &Pool {
        &self.0.pool
    }

    /// How its graphs share memory.
    pub fn policy(&self) -> Policy {
        self.0.policy
    }

    /// The calling thread's own stream, like `hipStreamPerThread`.
    pub fn per_thread_stream(&self) -> Result<Stream> {
        let thread = std::thread::current().id();
        if let Some(lane) = self.0.per_thread.lock().get(&thread) {
            return Ok(Stream { device: self.clone(), lane: lane.clone() });
        }
        let stream = Stream::new(self)?;
        self.0.per_thread.lock().insert(thread, stream.lane.clone());
        // If the thread is ending already, the stream stays until the device goes.
        let _ = THREAD_STREAMS.try_with(|streams| {
            let mut devices = streams.1.borrow_mut();
            devices.retain(|device| device.strong_count() > 0);
            devices.push(Arc::downgrade(&self.0));
        });
        Ok(stream)
    }

    /// The allocation, live graph buffer or escaping graph buffer that contains `address`.
    pub fn extent(&self, address: Address) -> Result<Extent> {
        match self.0.registry.block(address) {
            Some(block) => Ok(block.extent),
            None => self.0.registry.buffer(self.pool(), address, 1),
        }
    }

    /// Waits for all work on the device, and reports any that failed.
    pub fn synchronize(&self) -> Result<()> {
        forbid_in_host_fn("synchronize")?;
        self.pool().drain(None, || self.execution().synchronize())?;
        let lanes: Vec<_> = self.0.streams.lock().iter().filter_map(Weak::upgrade).collect();
        lanes.iter().try_for_each(|lane| lane.synchronize())?;
        self.after_synchronize()
    }

    /// Waits for all work on the device, and frees a live graph buffer or a stream-ordered allocation.
    pub fn free(&self, address: Address) -> Result<()> {
        forbid_in_host_fn("free")?;
        self.pool().drain(None, || self.execution().synchronize())?;
        match self.take_stream_ordered(address)? {
            Some(block) => drop(block),
            None if self.0.empty_buffers.owns(address.0) => {}
            None => self.pool().free(Queue::CALLER, address.0)?,
        }
        // A failure to release is not the caller's, and is retried later.
        self.0.graveyard.collect();
        let _ = self.pool().apply_threshold();
        Ok(())
    }

    /// Takes a stream-ordered allocation off the record. None means that `address` is no allocation.
    pub(super) fn take_stream_ordered(&self, address: Address) -> Result<Option<Arc<Block>>> {
        let Some(block) = self.0.registry.block(address) else { return Ok(None) };
        if block.extent.class != MemoryClass::StreamOrdered {
            let reason = format!("{address} belongs to an Allocation, which frees it when dropped");
            return Err(Error::invalid("free", reason));
        }
        let removed = self.0.registry.remove(address);
        removed.map(Some).ok_or(Error::UnknownAddress { address: address.0 })
    }

    pub(super) fn after_synchronize(&self) -> Result<()> {
        self.0.graveyard.collect();
        self.0.panics.lock().take().map_or(Ok(()), Err)
    }

    pub(super) fn execution(&self) -> &dyn Execution {
        &*self.0.backend.0
    }

    pub(super) fn check_peer(&self, ordinal: u32) -> Result<()> {
        let count = self.execution().device_count();
        if ordinal == self.backend().ordinal() {
            return Err(Error::invalid("peer", format!("{ordinal} is this device")));
        }
        if ordinal < count { Ok(()) } else { Err(Error::NoSuchDevice { ordinal, count }) }
    }

    pub(super) fn check_owns(&self, other: &Device, what: &'static str) -> Result<()> {
        if Arc::ptr_eq(&self.0, &other.0) { Ok(()) } else { Err(Error::WrongDevice { what }) }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(self.backend()).field(&self.0.policy).finish()
    }
}
