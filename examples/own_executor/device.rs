//! The runtime's device, as graphmem's back end. A chunk is a memfd, so it can be mapped many times.

use std::collections::HashMap;
use std::ffi::c_void;
use std::os::fd::{BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmem::backend::{Access, RawChunk, RawEvent, RawStream, VirtualMemory};
use graphmem::executor::CheckRig;
use graphmem::{Error, Result, hip_code};
use parking_lot::Mutex;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap, mmap_anonymous, mprotect, munmap};

use crate::streams::{Job, Marker, Stream};

const CAPACITY: u64 = 1 << 30;

/// A stream's handle is its index.
pub(crate) struct Device {
    streams: [Stream; 2],
    taken_bytes: Mutex<u64>,
    /// The events that have been recorded.
    events: Mutex<HashMap<RawEvent, Marker>>,
    next_event: AtomicU64,
}

pub(crate) fn pointer(address: u64) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

fn refused(call: &'static str) -> impl Fn(rustix::io::Errno) -> Error {
    move |errno| Error::Driver { call, code: hip_code::UNKNOWN, message: errno.to_string() }
}

impl Device {
    pub(crate) fn new() -> Self {
        let (taken_bytes, events, next_event) = Default::default();
        Self { streams: [Stream::new(), Stream::new()], taken_bytes, events, next_event }
    }

    pub(crate) fn stream(&self, stream: RawStream) -> &Stream {
        &self.streams[stream.0 as usize]
    }

    fn marker(&self, event: RawEvent) -> Option<Marker> {
        self.events.lock().get(&event).cloned()
    }
}

// SAFETY: each method does as the trait says, and `check_memory` tests that.
unsafe impl VirtualMemory for Device {
    fn page_size(&self) -> u64 {
        rustix::param::page_size() as u64
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(CAPACITY - *self.taken_bytes.lock())
    }

    fn reserve(&self, size: u64) -> Result<u64> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the kernel chooses the place.
        let base = unsafe { mmap_anonymous(pointer(0), size as usize, ProtFlags::empty(), flags) };
        Ok(base.map_err(refused("mmap"))?.expose_provenance() as u64)
    }

    unsafe fn unreserve(&self, base: u64, size: u64) -> Result<()> {
        // SAFETY: it is one whole reservation.
        unsafe { munmap(pointer(base), size as usize) }.map_err(refused("munmap"))
    }

    fn create(&self, size: u64) -> Result<RawChunk> {
        let mut taken = self.taken_bytes.lock();
        if size > CAPACITY - *taken {
            return Err(Error::OutOfMemory { needed: size, available: CAPACITY - *taken });
        }
        let file = memfd_create("chunk", MemfdFlags::CLOEXEC).map_err(refused("memfd_create"))?;
        ftruncate(&file, size).map_err(refused("ftruncate"))?;
        *taken += size;
        Ok(RawChunk(file.into_raw_fd() as u64))
    }

    unsafe fn release(&self, chunk: RawChunk, size: u64) -> Result<()> {
        // SAFETY: `create` gave this file up, and nothing uses it afterwards.
        drop(unsafe { OwnedFd::from_raw_fd(chunk.0 as i32) });
        *self.taken_bytes.lock() -= size;
        Ok(())
    }

    unsafe fn map(&self, address: u64, size: u64, chunk: RawChunk) -> Result<()> {
        // SAFETY: the chunk is not yet released.
        let file = unsafe { BorrowedFd::borrow_raw(chunk.0 as i32) };
        let (none, flags) = (ProtFlags::empty(), MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the range is an unmapped part of a reservation.
        unsafe { mmap(pointer(address), size as usize, none, flags, file, 0) }
            .map_err(refused("mmap"))?;
        Ok(())
    }

    unsafe fn set_access(&self, access: &Access<'_>) -> Result<()> {
        let size = (access.pages.end - access.pages.start) as usize;
        let both = MprotectFlags::READ | MprotectFlags::WRITE;
        // SAFETY: those pages are mappings of chunks.
        unsafe { mprotect(pointer(access.pages.start), size, both) }.map_err(refused("mprotect"))
    }

    unsafe fn unmap(&self, address: u64, size: u64) -> Result<()> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        // SAFETY: no work uses the mapping. Its addresses stay reserved.
        unsafe { mmap_anonymous(pointer(address), size as usize, ProtFlags::empty(), flags) }
            .map_err(refused("mmap"))?;
        Ok(())
    }

    fn create_event(&self) -> Result<RawEvent> {
        Ok(RawEvent(self.next_event.fetch_add(1, Relaxed)))
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        self.events.lock().remove(&event);
        Ok(())
    }

    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        self.events.lock().insert(event, self.stream(stream).end());
        Ok(())
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        Ok(self.marker(event).is_none_or(|marker| marker.has_passed()))
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        if let Some(marker) = self.marker(event) {
            marker.wait();
        }
        Ok(())
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        if let Some(marker) = self.marker(event) {
            self.stream(stream).push(move || marker.wait());
        }
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        for stream in &self.streams {
            stream.end().wait();
        }
        Ok(())
    }
}

// SAFETY: both are jobs of the stream.
unsafe impl CheckRig for Device {
    fn streams(&self) -> [RawStream; 2] {
        [RawStream(0), RawStream(1)]
    }

    unsafe fn copy(&self, stream: RawStream, to: u64, from: u64, size: u64) -> Result<()> {
        // SAFETY: the caller keeps both ranges until this has run.
        let copy = move || unsafe { pointer(to).copy_from(pointer(from), size as usize) };
        self.stream(stream).push(copy);
        Ok(())
    }

    fn call(&self, stream: RawStream, function: Job) -> Result<()> {
        self.stream(stream).push(function);
        Ok(())
    }
}
