//! The embedded back end: this process's virtual memory, with streams on threads.

mod execution;
mod memory;
mod streams;
mod work;

use std::collections::HashMap;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;

use self::memory::HostMemory;
use self::streams::{HostStreams, Ticket};
use self::work::HostExec;
use super::source::HostKernel;
use super::{Access, RawChunk, RawEvent, RawStream, VirtualMemory};
use crate::plan::{Plan, Policy};
use crate::{Error, Result};

/// When the work on a host device's streams runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Schedule {
    /// Each stream has a thread, and runs its work as soon as it can.
    #[default]
    Threads,
    /// Work runs only inside calls that query or wait, in a legal order drawn from this seed.
    /// A graph's unordered nodes are shuffled, and streams interleave node by node.
    Seeded(u64),
}

/// How to open a host device.
#[derive(Clone, Debug)]
pub struct HostOptions {
    page_size: u64,
    capacity: u64,
    ordinal: u32,
    devices: u32,
    schedule: Schedule,
}

impl Default for HostOptions {
    fn default() -> Self {
        Self {
            page_size: 2 << 20,
            capacity: u64::MAX,
            ordinal: 0,
            devices: 1,
            schedule: Schedule::Threads,
        }
    }
}

impl HostOptions {
    /// One device with a GPU's 2 MiB pages, as large as the machine's available memory.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the page size: a power of two, from the system's to 1 GiB.
    #[must_use]
    pub fn page_size(self, page_size: u64) -> Self {
        Self { page_size, ..self }
    }

    /// Makes the device run out of graph memory at this many bytes.
    #[must_use]
    pub fn capacity(self, capacity: u64) -> Self {
        Self { capacity, ..self }
    }

    /// Presents the device as number `ordinal` of `devices`, which are all peers.
    #[must_use]
    pub fn device(self, ordinal: u32, devices: u32) -> Self {
        Self { ordinal, devices, ..self }
    }

    /// Sets when work runs.
    #[must_use]
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }
}

/// Objects by handle. Handles never recur.
struct HandleTable<T>(Mutex<(u64, HashMap<u64, T>)>);

impl<T: Clone> HandleTable<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn insert(&self, value: T) -> u64 {
        let (last, values) = &mut *self.0.lock();
        *last += 1;
        values.insert(*last, value);
        *last
    }

    fn with<R>(&self, handle: u64, change: impl FnOnce(&mut T) -> R) -> R {
        change(self.0.lock().1.get_mut(&handle).expect("the caller promised a live handle"))
    }

    fn get(&self, handle: u64) -> T {
        self.with(handle, |value| value.clone())
    }

    fn remove(&self, handle: u64) -> T {
        self.0.lock().1.remove(&handle).expect("the caller promised a live handle")
    }
}

pub(super) struct Host {
    options: HostOptions,
    memory: HostMemory,
    streams: HostStreams,
    events: HandleTable<Option<Ticket>>,
    /// Each module's kernels, by name, as handles into `kernels`.
    modules: HandleTable<Arc<HashMap<String, u64>>>,
    kernels: HandleTable<(Arc<str>, HostKernel)>,
    execs: HandleTable<Arc<HostExec>>,
    /// The size of each plain allocation.
    allocations: Mutex<HashMap<u64, u64>>,
}

impl Host {
    pub(super) fn new(options: HostOptions) -> Result<Self> {
        let system_page = rustix::param::page_size() as u64;
        if !options.page_size.is_power_of_two() || options.page_size < system_page {
            let reason = format!("it must be a power of two, at least {system_page}");
            return Err(Error::invalid("page size", reason));
        }
        // Every graph on the device makes a plan with these pages, and cannot report a failure.
        Plan::new(options.page_size, Policy::default())?;
        let host = Self {
            memory: HostMemory::new(options.page_size, options.capacity)?,
            streams: HostStreams::new(options.schedule),
            events: HandleTable::new(),
            modules: HandleTable::new(),
            kernels: HandleTable::new(),
            execs: HandleTable::new(),
            allocations: Mutex::default(),
            options,
        };
        host.check_device(host.options.ordinal)?;
        Ok(host)
    }

    fn check_device(&self, ordinal: u32) -> Result<()> {
        let count = self.options.devices;
        if ordinal < count { Ok(()) } else { Err(Error::NoSuchDevice { ordinal, count }) }
    }
}

// SAFETY: `HostMemory` maps real pages as the trait describes, and a ticket passes only after its work.
unsafe impl VirtualMemory for Host {
    fn page_size(&self) -> u64 {
        self.options.page_size
    }

    fn free_bytes(&self) -> Result<u64> {
        self.memory.free_bytes()
    }

    fn reserve(&self, size: u64) -> Result<u64> {
        self.memory.reserve(size)
    }

    unsafe fn unreserve(&self, base: u64, size: u64) -> Result<()> {
        // SAFETY: the caller gives up one whole reservation.
        unsafe { self.memory.unreserve(base, size) }
    }

    fn create(&self, size: u64) -> Result<RawChunk> {
        self.memory.create(size)
    }

    unsafe fn release(&self, chunk: RawChunk, size: u64) -> Result<()> {
        self.memory.release(chunk, size)
    }

    unsafe fn map(&self, address: u64, size: u64, chunk: RawChunk) -> Result<()> {
        // SAFETY: the caller names an unmapped part of a reservation.
        unsafe { self.memory.map(address, size, chunk) }
    }

    unsafe fn set_access(&self, access: &Access<'_>) -> Result<()> {
        access.peers.iter().try_for_each(|&peer| self.check_device(peer))?;
        let devices = [&[self.options.ordinal], access.peers].concat();
        // SAFETY: the caller names whole mappings of ours.
        unsafe { self.memory.grant(access.pages.clone(), &devices) }
    }

    unsafe fn unmap(&self, address: u64, size: u64) -> Result<()> {
        // SAFETY: the caller names one mapping that nothing uses.
        unsafe { self.memory.unmap(address, size) }
    }

    fn create_event(&self) -> Result<RawEvent> {
        Ok(RawEvent(self.events.insert(None)))
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        self.events.remove(event.0);
        Ok(())
    }

    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        let ticket = self.streams.ticket(stream);
        self.events.with(event.0, |slot| *slot = Some(ticket));
        Ok(())
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        Ok(self.events.get(event.0).is_none_or(|ticket| self.streams.poll(&ticket)))
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        if let Some(ticket) = self.events.get(event.0) {
            self.streams.wait(&ticket);
        }
        Ok(())
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        if let Some(ticket) = self.events.get(event.0) {
            self.streams.push_wait(stream, ticket);
        }
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        self.streams.wait_for_all();
        Ok(())
    }

    unsafe fn copy_to_host(&self, to: &mut [u8], from: u64) -> Result<()> {
        let from = std::ptr::with_exposed_provenance(from as usize);
        // SAFETY: the caller names mapped bytes that no work is using.
        unsafe { std::ptr::copy_nonoverlapping(from, to.as_mut_ptr(), to.len()) };
        Ok(())
    }

    unsafe fn copy_from_host(&self, to: u64, from: &[u8]) -> Result<()> {
        let to = std::ptr::with_exposed_provenance_mut(to as usize);
        // SAFETY: the caller names mapped bytes that no work is using.
        unsafe { std::ptr::copy_nonoverlapping(from.as_ptr(), to, from.len()) };
        Ok(())
    }

    unsafe fn export_chunk(&self, chunk: RawChunk, _size: u64) -> Result<OwnedFd> {
        self.memory.export(chunk)
    }

    fn import_chunk(&self, exported: BorrowedFd<'_>, size: u64) -> Result<RawChunk> {
        self.memory.import(exported, size)
    }
}
