//! Handing a buffer to another process.
//!
//! One process [exports](Pool::export) a whole buffer, and gets a file descriptor. It passes that on
//! as it likes: over a Unix socket, to a child, or with `pidfd_getfd`. The other process
//! [imports](Pool::import) it. Ordering the two processes' work is up to them.
//!
//! ```
//! use graphmem::{Address, Alloc, BackendKind, Device, Stream};
//!
//! let exporter = Device::open(BackendKind::Auto)?;
//! let stream = Stream::new(&exporter)?;
//! let buffer = stream.malloc_eager(Alloc::new(4096).whole())?;
//! stream.write(buffer, &[42u32])?;
//! let export = exporter.pool().export(buffer.0)?;
//!
//! let importer = Device::open(BackendKind::Auto)?; // Usually in another process.
//! let import = importer.pool().import(&export)?;
//! assert_eq!(Stream::new(&importer)?.read::<u32>(Address(import.address()), 1)?, [42]);
//! # Ok::<(), graphmem::Error>(())
//! ```

mod envelope;

use std::os::fd::{AsFd, BorrowedFd};

use self::envelope::{Contents, Envelope};
use crate::pool::{ExportedMemory, ImportedMemory, Pool};
use crate::{Error, Result};

/// A buffer that other processes can import, by this value's file descriptor.
///
/// While it exists, the buffer's memory stays at its address and serves no other graph, whatever is
/// freed, trimmed, paused or destroyed. **Keep it until every importer has closed its import:**
/// afterwards that memory may be any buffer's. Its descriptor, and all copies, then import nothing.
#[derive(Debug)]
pub struct Export {
    // In this order: the handle is stale before the memory can go.
    envelope: Envelope,
    _memory: ExportedMemory,
}

/// Another process's buffer, mapped in this one. It counts against no budget, and no pause moves it.
///
/// The pool cannot see which kernels use it, so closing or dropping it waits for the whole device.
#[derive(Debug)]
pub struct Import(ImportedMemory);

impl Pool {
    /// Exports the live buffer at `address`, which must have been allocated [whole](crate::Alloc::whole).
    ///
    /// A graph's output stays exported from one launch to the next, until an update gives the exec
    /// other addresses. Importers can reach all the pages that the buffer shares a mapping with.
    pub fn export(&self, address: u64) -> Result<Export> {
        let memory = self.keep_for_export(address)?;
        let piece = &memory.piece;
        // SAFETY: the chunk is kept, and has that size.
        let chunk = unsafe { self.memory().export_chunk(piece.chunk, piece.chunk_size) }?;
        let contents = Contents { chunk, chunk_size: piece.chunk_size, bytes: piece.bytes.clone() };
        Ok(Export { envelope: Envelope::seal(&contents)?, _memory: memory })
    }

    /// Maps the buffer of an [`Export`], from the same kind of back end. `handle` stays the caller's.
    pub fn import(&self, handle: impl AsFd) -> Result<Import> {
        self.check_awake()?;
        let Contents { chunk, chunk_size, bytes } = envelope::open(handle.as_fd())?;
        if !chunk_size.is_multiple_of(self.page_size()) {
            let reason = format!("its memory is not whole pages of {} bytes", self.page_size());
            return Err(Error::invalid("handle", reason));
        }
        let imported = self.memory().import_chunk(chunk.as_fd(), chunk_size)?;
        // SAFETY: the device has just given that chunk, and the envelope's sizes were checked.
        unsafe { ImportedMemory::map(self, imported, chunk_size, bytes) }.map(Import)
    }
}

impl AsFd for Export {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.envelope.handle()
    }
}

impl Import {
    /// The buffer's first byte, in this process.
    pub fn address(&self) -> u64 {
        self.0.bytes().start
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.0.bytes().end - self.address()
    }

    /// Waits for the device, and unmaps the buffer. Dropping does the same, but cannot report a
    /// failure. After one it can be called again; after success it does nothing.
    pub fn close(&mut self) -> Result<()> {
        self.0.close()
    }
}

static_assertions::assert_impl_all!(Export: Send, Sync);
static_assertions::assert_impl_all!(Import: Send, Sync);
