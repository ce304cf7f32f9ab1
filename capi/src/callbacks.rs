//! A runtime's callbacks as the pool's virtual memory.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use library::backend::{Access, RawChunk, RawEvent, RawStream, VirtualMemory};
use library::executor::GraphPoolOptions;
use library::{Error, Result, hip_code};

use crate::arguments::{check_flags, pointer, word};
use crate::ops::{GRAPHMEM_OPS_NO_ALIASING, GRAPHMEM_OPS_WHOLE_TRANSFERS, graphmem_memory_ops};
use crate::status::{CallResult, invalid};
use crate::table::read_table;

/// Turns a callback's code into a result.
pub(crate) fn outcome(call: &'static str, code: c_int) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(Error::Driver { call, code, message: "the runtime refused".into() }),
    }
}

pub(crate) fn missing(call: &'static str) -> Error {
    Error::Driver { call, code: hip_code::NOT_SUPPORTED, message: "the table has none".into() }
}

/// Makes one of a table's callbacks.
macro_rules! call_back {
    ($table:expr, $user:expr, $name:ident($($argument:expr),*)) => {{
        let (name, user) = (concat!("the callback `", stringify!($name), "`"), $user);
        match $table.$name {
            // SAFETY: the header asks for valid callbacks, and the pool keeps to what it says of each.
            Some(callback) => $crate::callbacks::outcome(name, unsafe { callback(user, $($argument),*) }),
            None => Err($crate::callbacks::missing(name)),
        }
    }};
}
pub(crate) use call_back;

/// A table that has every entry that it must.
pub(crate) struct Callbacks(graphmem_memory_ops);

// SAFETY: the header says that any calling thread may run a callback, with its `user`.
unsafe impl Send for Callbacks {}
// SAFETY: and that several may at once.
unsafe impl Sync for Callbacks {}

impl Callbacks {
    pub(crate) fn can_copy(&self) -> bool {
        self.0.copy_to_host.is_some()
    }

    /// # Safety
    ///
    /// `ops` is null, or points to `struct_size` bytes that are as the header says.
    pub(crate) unsafe fn read(ops: *const graphmem_memory_ops) -> CallResult<Self> {
        // SAFETY: the caller's promise.
        let ops = unsafe { read_table(ops, "ops") }?;
        check_flags(ops.flags, GRAPHMEM_OPS_NO_ALIASING | GRAPHMEM_OPS_WHOLE_TRANSFERS)?;
        let (device, count) = (ops.device, ops.device_count);
        if device >= count {
            return Err(invalid(format!("`device` is {device}, but `device_count` is {count}")));
        }
        if ops.copy_to_host.is_some() != ops.copy_from_host.is_some() {
            return Err(invalid("`ops` has only one of `copy_to_host` and `copy_from_host`"));
        }
        Ok(Self(ops))
    }

    pub(crate) fn user(&self) -> *mut c_void {
        self.0.user
    }

    /// What the table says of its device.
    pub(crate) fn options(&self) -> GraphPoolOptions {
        GraphPoolOptions::new()
            .device(self.0.device, self.0.device_count)
            .whole_transfers(self.0.flags & GRAPHMEM_OPS_WHOLE_TRANSFERS != 0)
    }
}

// SAFETY: the header asks the same of each callback as the trait does of its method.
unsafe impl VirtualMemory for Callbacks {
    fn page_size(&self) -> u64 {
        self.0.page_size
    }

    fn largest_chunk(&self) -> Option<u64> {
        Some(self.0.largest_chunk).filter(|&bytes| bytes != 0)
    }

    fn can_alias(&self) -> bool {
        self.0.flags & GRAPHMEM_OPS_NO_ALIASING == 0
    }

    fn free_bytes(&self) -> Result<u64> {
        let mut bytes = 0;
        call_back!(self.0, self.user(), free_bytes(&raw mut bytes))?;
        Ok(bytes)
    }

    fn reserve(&self, size: u64) -> Result<u64> {
        let mut base = 0;
        call_back!(self.0, self.user(), reserve(size, &raw mut base))?;
        Ok(base)
    }

    unsafe fn unreserve(&self, base: u64, size: u64) -> Result<()> {
        call_back!(self.0, self.user(), unreserve(base, size))
    }

    fn create(&self, size: u64) -> Result<RawChunk> {
        let mut chunk = std::ptr::null_mut();
        call_back!(self.0, self.user(), create(size, &raw mut chunk))?;
        Ok(RawChunk(word(chunk)))
    }

    unsafe fn release(&self, chunk: RawChunk, size: u64) -> Result<()> {
        call_back!(self.0, self.user(), release(pointer(chunk.0), size))
    }

    unsafe fn map(&self, address: u64, size: u64, chunk: RawChunk) -> Result<()> {
        call_back!(self.0, self.user(), map(address, size, pointer(chunk.0)))
    }

    unsafe fn set_access(&self, access: &Access<'_>) -> Result<()> {
        let (address, size) = (access.pages.start, access.pages.end - access.pages.start);
        let peers = access.peers;
        call_back!(self.0, self.user(), set_access(address, size, peers.as_ptr(), peers.len()))
    }

    unsafe fn unmap(&self, address: u64, size: u64) -> Result<()> {
        call_back!(self.0, self.user(), unmap(address, size))
    }

    fn create_event(&self) -> Result<RawEvent> {
        let mut event = std::ptr::null_mut();
        call_back!(self.0, self.user(), create_event(&raw mut event))?;
        Ok(RawEvent(word(event)))
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        call_back!(self.0, self.user(), destroy_event(pointer(event.0)))
    }

    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        call_back!(self.0, self.user(), record_event(pointer(event.0), pointer(stream.0)))
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        let mut passed = 0;
        call_back!(self.0, self.user(), query_event(pointer(event.0), &raw mut passed))?;
        Ok(passed != 0)
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        call_back!(self.0, self.user(), synchronize_event(pointer(event.0)))
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        call_back!(self.0, self.user(), wait_event(pointer(stream.0), pointer(event.0)))
    }

    fn synchronize(&self) -> Result<()> {
        call_back!(self.0, self.user(), synchronize())
    }

    unsafe fn copy_to_host(&self, to: &mut [u8], from: u64) -> Result<()> {
        call_back!(self.0, self.user(), copy_to_host(to.as_mut_ptr().cast(), from, to.len() as u64))
    }

    unsafe fn copy_from_host(&self, to: u64, from: &[u8]) -> Result<()> {
        call_back!(self.0, self.user(), copy_from_host(to, from.as_ptr().cast(), from.len() as u64))
    }

    unsafe fn export_chunk(&self, chunk: RawChunk, size: u64) -> Result<OwnedFd> {
        let mut descriptor = -1;
        call_back!(self.0, self.user(), export_chunk(pointer(chunk.0), size, &raw mut descriptor))?;
        if descriptor < 0 {
            let reason =
                "the callback `export_chunk` succeeded, but gave no file descriptor".into();
            return Err(Error::Invalid { what: "export", reason });
        }
        // SAFETY: the header says that it is ours to close.
        Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
    }

    fn import_chunk(&self, exported: BorrowedFd<'_>, size: u64) -> Result<RawChunk> {
        let mut chunk = std::ptr::null_mut();
        call_back!(self.0, self.user(), import_chunk(exported.as_raw_fd(), size, &raw mut chunk))?;
        Ok(RawChunk(word(chunk)))
    }
}
