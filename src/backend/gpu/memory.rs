//! A GPU's side of [`VirtualMemory`].

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Gpu, Vendor};
use crate::Result;
use crate::backend::rocm::Rocm;
use crate::backend::{Access, RawChunk, RawEvent, RawStream, Transfer, VirtualMemory};
use crate::driver::{
    AccessDescriptor, ChunkProperties, EVENT_DISABLE_TIMING, FILE_DESCRIPTOR, Location, READ_WRITE,
    output,
};

// SAFETY: each method is the driver's call of the same meaning.
unsafe impl<V: Vendor> VirtualMemory for Gpu<V> {
    fn page_size(&self) -> u64 {
        self.page_size
    }

    fn largest_chunk(&self) -> Option<u64> {
        self.vendor.rocm().map(|rocm| rocm.largest_chunk() / self.page_size * self.page_size)
    }

    fn free_bytes(&self) -> Result<u64> {
        let driver = self.enter()?;
        // SAFETY: both outputs are valid.
        output(|free| unsafe { driver.memory_info(free, &mut 0) })
    }

    fn reserve(&self, size: u64) -> Result<u64> {
        let _entered = self.enter()?;
        self.vendor.reserve(size, self.page_size)
    }

    unsafe fn unreserve(&self, base: u64, size: u64) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the caller names one whole, empty reservation.
        unsafe { self.vendor.unreserve(base, size) }
    }

    fn create(&self, size: u64) -> Result<RawChunk> {
        self.create_with(size, self.chunk_properties)
    }

    fn create_registrable(&self, size: u64) -> Result<RawChunk> {
        self.create_with(size, self.chunk_properties.for_rdma(self.vendor.has_rdma_chunks()))
    }

    unsafe fn release(&self, chunk: RawChunk, size: u64) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the caller gives up a live chunk.
        unsafe { self.vendor.release(chunk.0, size) }?;
        self.physical.fetch_sub(size, Relaxed);
        Ok(())
    }

    unsafe fn map(&self, address: u64, size: u64, chunk: RawChunk) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the caller names a live chunk and an unmapped range of ours.
        unsafe { self.vendor.map(address, size, chunk.0) }
    }

    unsafe fn set_access(&self, access: &Access<'_>) -> Result<()> {
        let devices: SmallVec<[_; 2]> = (access.peers.iter().chain([&self.ordinal]))
            .map(|&id| AccessDescriptor { location: Location::of(id), flags: READ_WRITE })
            .collect();
        let set = self.enter().and_then(|_entered| {
            // SAFETY: the caller names whole mappings of ours.
            unsafe { self.vendor.set_access(access.pages.clone(), &devices) }
        });
        if !access.more_follow || set.is_err() {
            self.vendor.wait_for_access();
        }
        set
    }

    unsafe fn unmap(&self, address: u64, size: u64) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the caller names one idle mapping.
        unsafe { self.vendor.unmap(address, size) }
    }

    fn create_event(&self) -> Result<RawEvent> {
        let driver = self.enter()?;
        // SAFETY: the output is valid.
        output(|out| unsafe { driver.create_event(out, EVENT_DISABLE_TIMING) }).map(RawEvent)
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        let driver = self.enter()?;
        // SAFETY: the caller gives up a live event.
        unsafe { driver.destroy_event(event.0) }.check()
    }

    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        // Every eager free comes here, and no capture mode of CUDA's forbids this call.
        let is_ready = self.vendor.context().is_current_on_cuda();
        let _entered = if is_ready { None } else { Some(self.enter()?) };
        // SAFETY: both handles are live.
        unsafe { self.vendor.record_event(event.0, stream.0) }
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        let driver = self.enter()?;
        // SAFETY: the event is live.
        unsafe { driver.query_event(event.0) }.is_ready()
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        let driver = self.enter()?;
        // SAFETY: the event is live.
        unsafe { driver.synchronize_event(event.0) }.check()
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: both handles are live.
        unsafe { self.vendor.wait_event(stream.0, event.0) }
    }

    fn synchronize(&self) -> Result<()> {
        let driver = self.enter()?;
        // SAFETY: it takes no arguments.
        unsafe { driver.synchronize_device() }.check()
    }

    unsafe fn copy_to_host(&self, to: &mut [u8], from: u64) -> Result<()> {
        let host = to.as_mut_ptr().expose_provenance() as u64;
        // SAFETY: the caller vouches for the device's end, and the other is borrowed.
        unsafe { self.copy_and_wait(&Transfer::linear(host, from, to.len() as u64)) }
    }

    unsafe fn copy_from_host(&self, to: u64, from: &[u8]) -> Result<()> {
        let host = from.as_ptr().expose_provenance() as u64;
        // SAFETY: the caller vouches for the device's end, and the other is borrowed.
        unsafe { self.copy_and_wait(&Transfer::linear(to, host, from.len() as u64)) }
    }

    unsafe fn export_chunk(&self, chunk: RawChunk, _size: u64) -> Result<OwnedFd> {
        let (driver, mut descriptor) = (self.enter()?, -1);
        // SAFETY: the chunk is live, and a descriptor is what the driver writes.
        unsafe { driver.export_chunk((&raw mut descriptor).cast(), chunk.0, FILE_DESCRIPTOR, 0) }
            .check()?;
        // SAFETY: the driver has opened it for us.
        Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
    }

    fn import_chunk(&self, exported: BorrowedFd<'_>, size: u64) -> Result<RawChunk> {
        let (driver, mut descriptor) = (self.enter()?, exported.as_raw_fd());
        let argument = if self.vendor.rocm().is_some_and(Rocm::imports_by_address) {
            (&raw mut descriptor).cast()
        } else {
            std::ptr::without_provenance_mut(descriptor as usize)
        };
        // SAFETY: the driver checks the descriptor, and the output is valid.
        let chunk = output(|out| unsafe { driver.import_chunk(out, argument, FILE_DESCRIPTOR) })?;
        self.physical.fetch_add(size, Relaxed);
        Ok(RawChunk(chunk))
    }
}

impl<V: Vendor> Gpu<V> {
    fn create_with(&self, size: u64, properties: ChunkProperties) -> Result<RawChunk> {
        let driver = self.enter()?;
        // SAFETY: both pointers are valid for the call.
        let chunk = output(|out| unsafe { driver.create_chunk(out, size, &properties, 0) })?;
        self.physical.fetch_add(size, Relaxed);
        Ok(RawChunk(chunk))
    }

    /// Copies on a stream of its own, since the null stream would be ordered with the program's.
    ///
    /// # Safety
    ///
    /// Both ends are valid during the call.
    unsafe fn copy_and_wait(&self, transfer: &Transfer) -> Result<()> {
        let driver = self.enter()?;
        let stream = self.vendor.create_stream()?;
        // SAFETY: the caller's promise, and the copy ends below.
        let enqueued = unsafe { self.vendor.transfer(stream, transfer) };
        // SAFETY: the stream is ours.
        let finished = unsafe { driver.synchronize_stream(stream) }.check();
        // SAFETY: as above.
        enqueued.and(finished).and(unsafe { self.vendor.destroy_stream(stream) })
    }
}
