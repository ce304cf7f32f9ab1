//! The interface that the pool needs: virtual memory, and events to tell when it is idle.

use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};

use crate::{Error, Result, hip_code};

/// A back end's handle to physical memory, such as a `hipMemGenericAllocationHandle_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct RawChunk(pub u64);

/// A back end's handle to a stream, such as a `hipStream_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct RawStream(pub u64);

/// A back end's handle to an event, such as a `hipEvent_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct RawEvent(pub u64);

/// A request to make mapped pages readable and writable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Access<'a> {
    /// The base of the reservation that holds the pages.
    pub reservation: u64,
    /// One or more adjacent mappings, each covered whole.
    pub pages: Range<u64>,
    /// The devices that get access beside the back end's own.
    pub peers: &'a [u32],
    /// Another request comes before any work uses these pages, so one wait can serve both.
    #[doc(hidden)]
    pub more_follow: bool,
}

impl<'a> Access<'a> {
    /// A request for the back end's own device and these peers.
    pub fn new(reservation: u64, pages: Range<u64>, peers: &'a [u32]) -> Self {
        Self { reservation, pages, peers, more_follow: false }
    }
}

/// One device's virtual memory and events.
///
/// Sizes and addresses are whole pages. Any thread may make any call. A call that fails has no effect.
/// Every `unsafe` method requires handles that this value made and that are not yet released.
///
/// # Safety
///
/// An implementation must behave as each method says: the pool hands out memory on its word.
pub unsafe trait VirtualMemory: Send + Sync + 'static {
    /// The unit of mapping, a power of two.
    fn page_size(&self) -> u64;

    /// The most that one chunk can have, if the driver has a limit below the device's memory. It is
    /// whole pages. A piece that must be [whole](crate::plan::Piece::whole) is still asked for as one.
    fn largest_chunk(&self) -> Option<u64> {
        None
    }

    /// Whether one chunk may be mapped at several addresses at once. If not, the pool never does
    /// that, and backs only layouts such as [`Policy::Unaliased`](crate::Policy) gives.
    fn can_alias(&self) -> bool {
        true
    }

    /// How many more bytes the device could provide now, by the driver's own count.
    fn free_bytes(&self) -> Result<u64>;

    /// Reserves `size` bytes of addresses that nothing else uses, and returns their page-aligned base.
    fn reserve(&self, size: u64) -> Result<u64>;

    /// Gives a reservation back.
    ///
    /// # Safety
    ///
    /// The range is one whole reservation, with no mappings left.
    unsafe fn unreserve(&self, base: u64, size: u64) -> Result<()>;

    /// Creates physical memory. When there is too little, the error's HIP code is out-of-memory.
    fn create(&self, size: u64) -> Result<RawChunk>;

    /// As [`Self::create`], for a buffer that may be registered with a network card. The pool maps
    /// such a chunk at only one address. It is for this crate's CUDA back end, and no part of the stable API.
    #[doc(hidden)]
    fn create_registrable(&self, size: u64) -> Result<RawChunk> {
        self.create(size)
    }

    /// Returns physical memory to the device.
    ///
    /// # Safety
    ///
    /// The chunk has `size` bytes and no mappings left.
    unsafe fn release(&self, chunk: RawChunk, size: u64) -> Result<()>;

    /// Maps a whole chunk at `address`, with no access yet. A chunk may be mapped many times, if
    /// [`Self::can_alias`] says so.
    ///
    /// # Safety
    ///
    /// The chunk has `size` bytes, and the range is an unmapped part of one reservation.
    unsafe fn map(&self, address: u64, size: u64, chunk: RawChunk) -> Result<()>;

    /// Makes mapped pages readable and writable.
    ///
    /// # Safety
    ///
    /// The request is as [`Access`] describes it.
    unsafe fn set_access(&self, access: &Access<'_>) -> Result<()>;

    /// Removes one mapping. It need not wait for running work.
    ///
    /// # Safety
    ///
    /// The range is exactly one mapping, and no unfinished work uses it.
    unsafe fn unmap(&self, address: u64, size: u64) -> Result<()>;

    /// Creates an event, which reads as passed until it is recorded.
    fn create_event(&self) -> Result<RawEvent>;

    /// Destroys an event. Streams that wait for it keep waiting.
    ///
    /// # Safety
    ///
    /// Nothing uses the handle afterwards.
    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()>;

    /// Makes the event stand for all work now on `stream`.
    ///
    /// # Safety
    ///
    /// The stream is a live stream of this device.
    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()>;

    /// Whether the work that the event stands for has finished. It does not block.
    ///
    /// # Safety
    ///
    /// The handle is live.
    unsafe fn query_event(&self, event: RawEvent) -> Result<bool>;

    /// Blocks until the work that the event stands for has finished.
    ///
    /// # Safety
    ///
    /// The handle is live.
    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()>;

    /// Makes later work on `stream` wait for what the event stands for now. It does not block.
    ///
    /// # Safety
    ///
    /// The stream is a live stream of this device.
    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()>;

    /// Blocks until all work on every stream has finished.
    fn synchronize(&self) -> Result<()>;

    /// Copies from the device, and returns when that is done. Only a pause that saves data needs it.
    ///
    /// # Safety
    ///
    /// The bytes lie in adjacent mappings of one reservation, which have access and no unfinished work.
    unsafe fn copy_to_host(&self, _to: &mut [u8], _from: u64) -> Result<()> {
        Err(not_provided("copy_to_host"))
    }

    /// The reverse of [`Self::copy_to_host`]. Later work on any stream finds the data.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy_to_host`].
    unsafe fn copy_from_host(&self, _to: u64, _from: &[u8]) -> Result<()> {
        Err(not_provided("copy_from_host"))
    }

    /// A file descriptor by which another process can import the chunk. Only sharing needs it.
    ///
    /// # Safety
    ///
    /// The chunk has `size` bytes.
    unsafe fn export_chunk(&self, _chunk: RawChunk, _size: u64) -> Result<OwnedFd> {
        Err(not_provided("export_chunk"))
    }

    /// A chunk that is the same memory as an exported one of `size` bytes. It is mapped and released
    /// like any other. The descriptor may be anything, and stays the caller's.
    fn import_chunk(&self, _exported: BorrowedFd<'_>, _size: u64) -> Result<RawChunk> {
        Err(not_provided("import_chunk"))
    }
}

fn not_provided(call: &'static str) -> Error {
    let message = "this device does not provide it".to_owned();
    Error::Driver { call, code: hip_code::NOT_SUPPORTED, message }
}
