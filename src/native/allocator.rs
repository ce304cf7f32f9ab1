//! The allocator: one context's pool, and the record of its markers.

use std::fmt;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::RawStream;
use super::driver::{Calls, Driver};
use super::known_streams::KnownStreams;
use super::placeholders::{Fit, Placeholders};
use super::records::MarkerRecords;
use super::rocm::Retired;
use super::signature::Signature;
use crate::backend::{Backend, BackendKind};
use crate::memory::{DeviceMemory, Reserved};
use crate::plan::Policy;
use crate::pool::{Pool, PoolOptions, Queue};
use crate::{Error, Result};

/// The settings of an [`Allocator`].
#[derive(Clone, Copy, Debug, Default)]
pub struct AllocatorOptions {
    policy: Policy,
    pool: PoolOptions,
    lenient_frees: bool,
    checking: bool,
    /// See [`Self::interposed`].
    pub(super) is_interposed: bool,
}

impl AllocatorOptions {
    /// The `Packed` policy, a pool with no budget, and strict frees.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how graphs share memory.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Sets the pool's budget and other settings.
    #[must_use]
    pub fn pool(self, pool: PoolOptions) -> Self {
        Self { pool, ..self }
    }

    /// Makes it harmless to free a buffer that is not live, as a garbage collector may. An escaping
    /// buffer's address then stays reserved until it is freed, even if its graph never ran.
    ///
    /// That holds for a free node too, so a graph that uses a buffer which is not live and then
    /// frees it is no longer refused. The first such launch logs a warning.
    #[must_use]
    pub fn lenient_frees(self, lenient_frees: bool) -> Self {
        Self { lenient_frees, ..self }
    }

    /// Turns on the checking mode, which is slow and shares no memory within a graph. A launch, a
    /// free or [`Allocator::check`] then gives [`Error::Corrupted`] for an overrun or a write after a
    /// free. An instantiation refuses a node that is seen to name a buffer outside its life.
    #[must_use]
    pub fn checking(self, checking: bool) -> Self {
        Self { checking, ..self }
    }

    /// The caller stands between a program and its runtime. It tells of every capture's start and
    /// end, and lends the addresses of the memsets and copies that it sees.
    #[doc(hidden)]
    #[must_use]
    pub fn interposed(self) -> Self {
        Self { is_interposed: true, ..self }
    }
}

pub(super) struct AllocatorState {
    pub(super) backend: Backend,
    pub(super) driver: Driver,
    pub(super) options: AllocatorOptions,
    /// Only ROCm's execs come here.
    pub(super) retired: Retired,
    pub(super) memory: Arc<DeviceMemory>,
    pub(super) placeholders: Arc<Placeholders>,
    pub(super) signature: Signature,
    pub(super) device_bytes: u64,
    pub(super) known_streams: KnownStreams,
    /// Held while a marker is added. It comes before the pool's lock, and no launch takes it.
    records: Mutex<MarkerRecords>,
}

/// Graph memory for the native graphs of one CUDA context or HIP device. Clones refer to the same one.
///
/// Graphs share memory only within one allocator, and a graph's buffers must all come from one.
/// When it and its execs are gone, it waits for their work and releases everything.
#[derive(Clone)]
pub struct Allocator(pub(super) Arc<AllocatorState>);

impl Allocator {
    /// An allocator for the calling thread's current context or device. `Auto` tries HIP if the
    /// program has loaded it, and then CUDA.
    ///
    /// # Safety
    ///
    /// The context is neither destroyed nor reset while the allocator, its pool or its execs exist.
    pub unsafe fn new(kind: BackendKind, options: AllocatorOptions) -> Result<Self> {
        let kind = match kind {
            BackendKind::Auto if !cfg!(feature = "cuda") => BackendKind::Hip,
            BackendKind::Auto if Driver::current(BackendKind::Hip).is_ok() => BackendKind::Hip,
            BackendKind::Auto => BackendKind::Cuda,
            kind => kind,
        };
        let driver = Driver::current(kind)?;
        // SAFETY: the context is current, and no handle is used.
        let calls = unsafe { driver.enter() }?;
        let device_bytes = calls.total_bytes()?;
        // SAFETY: the caller vouches for the context.
        let backend = unsafe { Backend::open_in(kind, driver.ordinal, driver.context) }?;
        let placeholders = Arc::new(Placeholders::new(backend.0.clone()));
        let pool =
            Pool::new(placeholders.clone(), options.pool).with_overhead(placeholders.clone());
        let memory = DeviceMemory::new(pool, options.policy, backend.facts())
            // ROCm refuses a memset across two mappings, and a spare's may cut a new buffer anywhere.
            .with_spares(backend.0.rocm().is_none())
            .with_lenient_frees(options.lenient_frees)
            .with_checking(options.checking);
        let state = AllocatorState {
            memory: Arc::new(memory),
            retired: Retired::new(driver),
            signature: Signature::new(&backend, &calls)?,
            records: Mutex::default(),
            known_streams: KnownStreams::new(),
            backend,
            driver,
            options,
            placeholders,
            device_bytes,
        };
        Ok(Self(Arc::new(state)))
    }

    /// The back end that it runs on.
    pub fn backend(&self) -> &Backend {
        &self.0.backend
    }

    /// Its pool, for counters and settings. It first forgets the graphs that are gone.
    pub fn pool(&self) -> &Pool {
        self.0.retired.collect();
        drop(self.0.records());
        self.0.pool()
    }

    /// Trims the pool, and also gives back the placeholders of graphs that have been instantiated
    /// and what the calling thread has [prepared](Self::prepare_address).
    pub fn trim(&self) -> Result<()> {
        self.0.placeholders.unprepare_all();
        self.pool().trim()
    }

    /// In the checking mode, reports what finished work has done to live or lately freed buffers,
    /// and to those of a [`Series`](super::Series). Synchronize first.
    pub fn check(&self) -> Result<()> {
        self.0.memory.check()
    }

    /// Whether `address` is among those that it has reserved for buffers.
    pub fn owns(&self, address: u64) -> bool {
        self.0.placeholders.contains(address)
    }

    /// Lets the driver accept a memset or copy node on the buffer at `address`.
    ///
    /// Drivers want such an address mapped. It is, from its alloc until its graph is instantiated,
    /// and while it is live. At other times, call this before adding or changing such a node. It
    /// does nothing to an address that is no buffer's.
    ///
    /// The address then keeps memory, until the buffer's own graph is instantiated or launched, or the
    /// calling thread trims or instantiates a graph with a node on the buffer.
    pub fn prepare_address(&self, address: u64) -> Result<()> {
        self.0.pool().making_room(0, || self.0.placeholders.prepare(address))?;
        self.0.pool().count_overhead();
        Ok(())
    }

    /// Gives another device access to all eager buffers and those of every [`Series`](super::Series),
    /// live or to come.
    pub fn add_peer(&self, ordinal: u32) -> Result<()> {
        let facts = self.0.memory.facts();
        if ordinal >= facts.device_count {
            return Err(Error::NoSuchDevice { ordinal, count: facts.device_count });
        }
        if ordinal == facts.ordinal { Ok(()) } else { self.0.placeholders.add_common_peer(ordinal) }
    }

    /// Frees a live buffer that no unfinished work uses. It waits for the launch that made it.
    pub fn free(&self, address: u64) -> Result<()> {
        self.0.memory.free(Queue::CALLER, address)
    }
}

impl AllocatorState {
    pub(super) fn pool(&self) -> &Pool {
        self.memory.pool()
    }

    /// The records, without the graphs that the driver has reported gone.
    pub(super) fn records(&self) -> MutexGuard<'_, MarkerRecords> {
        let mut records = self.records.lock();
        let gone = records.collect();
        self.placeholders.seal(gone.iter().flat_map(Reserved::bases), &[]);
        records
    }

    /// Runs `attempt`, which maps placeholders or calls the driver, and makes room if it must.
    pub(super) fn fitting<T>(&self, mut attempt: impl FnMut(Fit) -> Result<T>) -> Result<T> {
        match self.pool().making_room(0, || attempt(Fit::Whole)) {
            Err(error) if error.is_out_of_memory() && self.backend.0.needs_whole_escapes() => {
                attempt(Fit::Loose)
            }
            outcome => outcome,
        }
    }

    /// The queue of a stream that is not capturing, unless it is another context's or device's.
    pub(super) fn queue(&self, calls: &Calls, stream: RawStream) -> Result<Option<Queue>> {
        if !calls.is_ours(stream)? {
            return Ok(None);
        }
        let id = calls.stream_id(stream)?.inspect(|&id| self.known_streams.add(id));
        // SAFETY: the stream is live and ours, and the driver never gives two streams one id.
        Ok(Some(unsafe { Queue::stream(stream, id) }))
    }
}

impl fmt::Debug for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Allocator").field(&self.0.backend).finish()
    }
}
