//! Another process's chunk, mapped here. It is no part of the page store, and counts against nothing.

#![allow(dead_code, reason = "the tests also build the pool without its clients")]

use std::ops::Range;

use crate::backend::{Access, RawChunk};
use crate::pool::{Fence, Pool};
use crate::unwind::log;
use crate::{Error, Result};

/// What has been done with the chunk, in order. Closing undoes it from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Closed,
    Imported,
    Reserved,
    Mapped,
    /// Work may name it, and may be using it.
    Listed,
}

#[derive(Debug)]
pub(crate) struct ImportedMemory {
    pool: Pool,
    chunk: RawChunk,
    chunk_size: u64,
    base: u64,
    /// The buffer, as offsets in the chunk.
    offsets: Range<u64>,
    stage: Stage,
}

impl ImportedMemory {
    /// Maps a chunk that the pool's device has just imported, and takes it over even if that fails.
    ///
    /// # Safety
    ///
    /// The chunk has `chunk_size` bytes, which are whole pages, and `offsets` lie within them.
    pub(crate) unsafe fn map(
        pool: &Pool,
        chunk: RawChunk,
        chunk_size: u64,
        offsets: Range<u64>,
    ) -> Result<Self> {
        let memory = pool.shared().memory();
        let mut import = Self {
            pool: pool.clone(),
            chunk,
            chunk_size,
            base: 0,
            offsets,
            stage: Stage::Imported,
        };
        let base = memory.reserve(chunk_size)?;
        (import.base, import.stage) = (base, Stage::Reserved);
        // SAFETY: the reservation is new, and of the chunk's size.
        unsafe { memory.map(base, chunk_size, chunk) }?;
        import.stage = Stage::Mapped;
        // SAFETY: that is the one mapping, which was just made.
        unsafe { memory.set_access(&Access::new(base, base..base + chunk_size, &[])) }?;
        pool.shared().lock().arena.add_buffer(import.bytes(), None, None);
        import.stage = Stage::Listed;
        Ok(import)
    }

    pub(crate) fn bytes(&self) -> Range<u64> {
        self.base + self.offsets.start..self.base + self.offsets.end
    }

    /// Waits for the device, and unmaps the chunk. After a failure, it goes on where it stopped.
    pub(crate) fn close(&mut self) -> Result<()> {
        let memory = self.pool.shared().memory();
        let (base, size) = (self.base, self.chunk_size);
        loop {
            self.stage = match self.stage {
                Stage::Listed => self.unlist().map(|()| Stage::Mapped),
                // SAFETY: it is one mapping, and no work uses it.
                Stage::Mapped => unsafe { memory.unmap(base, size) }.map(|()| Stage::Reserved),
                // SAFETY: it is one reservation, with no mapping left.
                Stage::Reserved => {
                    unsafe { memory.unreserve(base, size) }.map(|()| Stage::Imported)
                }
                // SAFETY: the chunk has no mapping left here.
                Stage::Imported => {
                    unsafe { memory.release(self.chunk, size) }.map(|()| Stage::Closed)
                }
                Stage::Closed => return Ok(()),
            }?;
        }
    }

    /// No work can name it from here on, and that which has is over.
    fn unlist(&self) -> Result<()> {
        let (pool, start) = (self.pool.shared(), self.bytes().start);
        match pool.lock_unvisited(start, |buffer| buffer.region.is_none()) {
            Ok(mut state) => state.arena.remove_buffer(start, &Fence::default()),
            // An earlier attempt failed in the wait.
            Err(Error::NotLive { .. }) => {}
            Err(error) => return Err(error),
        }
        pool.memory().synchronize()
    }
}

impl Drop for ImportedMemory {
    fn drop(&mut self) {
        if let Err(error) = self.close().or_else(|_| self.close()) {
            log!(warn, %error, "an import stays mapped");
        }
    }
}
