//! Another process's chunk, mapped here. It is no part of the page store, and counts against nothing.

#![allow(dead_code, reason = "the tests also build the pool without its clients")]

use std::ops::Range;

use crate::Result;
use crate::backend::{Access, RawChunk, VirtualMemory};
use crate::pool::shared::SharedPool;
use crate::pool::{Fence, Pool, Queue};
use crate::unwind::log;

/// What has been done with the chunk, in order. Closing undoes it from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Closed,
    Imported,
    Reserved,
    Mapped,
    /// Work may be using it.
    Open,
}

/// The driver's side of an import.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ImportedChunk {
    raw: RawChunk,
    size: u64,
    base: u64,
    stage: Stage,
}

#[derive(Debug)]
pub(crate) struct ImportedMemory {
    pool: Pool,
    chunk: ImportedChunk,
    /// The buffer, as offsets in the chunk.
    offsets: Range<u64>,
    /// New work may name it.
    is_listed: bool,
}

impl ImportedChunk {
    fn open(&mut self, memory: &dyn VirtualMemory) -> Result<()> {
        let base = memory.reserve(self.size)?;
        (self.base, self.stage) = (base, Stage::Reserved);
        // SAFETY: the reservation is new, and of the chunk's size.
        unsafe { memory.map(base, self.size, self.raw) }?;
        self.stage = Stage::Mapped;
        // SAFETY: that is the one mapping, which was just made.
        unsafe { memory.set_access(&Access::new(base, base..base + self.size, &[])) }?;
        self.stage = Stage::Open;
        Ok(())
    }

    /// No new work may name it. After a failure, it goes on where it stopped.
    fn close(&mut self, memory: &dyn VirtualMemory) -> Result<()> {
        let Self { raw, size, base, .. } = *self;
        loop {
            self.stage = match self.stage {
                Stage::Open => memory.synchronize().map(|()| Stage::Mapped),
                // SAFETY: it is one mapping, and no work uses it.
                Stage::Mapped => unsafe { memory.unmap(base, size) }.map(|()| Stage::Reserved),
                Stage::Reserved => {
                    // SAFETY: it is one reservation, with no mapping left.
                    unsafe { memory.unreserve(base, size) }.map(|()| Stage::Imported)
                }
                // SAFETY: the chunk has no mapping left here.
                Stage::Imported => unsafe { memory.release(raw, size) }.map(|()| Stage::Closed),
                Stage::Closed => return Ok(()),
            }?;
        }
    }
}

impl ImportedMemory {
    /// Maps a chunk that the pool's device has just imported, and takes it over even if that fails.
    ///
    /// # Safety
    ///
    /// The chunk has `size` bytes, which are whole pages, and `offsets` lie within them.
    pub(crate) unsafe fn map(
        pool: &Pool,
        raw: RawChunk,
        size: u64,
        offsets: Range<u64>,
    ) -> Result<Self> {
        let chunk = ImportedChunk { raw, size, base: 0, stage: Stage::Imported };
        let mut import = Self { pool: pool.clone(), chunk, offsets, is_listed: false };
        import.chunk.open(pool.memory())?;
        pool.shared().lock().arena.add_buffer(import.bytes(), None, None, Queue::CALLER);
        import.is_listed = true;
        Ok(import)
    }

    pub(crate) fn bytes(&self) -> Range<u64> {
        self.chunk.base + self.offsets.start..self.chunk.base + self.offsets.end
    }

    /// Waits for the device, and unmaps the chunk.
    pub(crate) fn close(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_listed) {
            let start = self.bytes().start;
            let mut state = self.pool.shared().lock();
            while state.arena.buffer_at(start).is_some_and(|(_, buffer)| buffer.has_visitors()) {
                state = self.pool.shared().wait_for_change(state);
            }
            state.arena.remove_buffer(start, Fence::default());
        }
        self.chunk.close(self.pool.memory())
    }
}

impl Drop for ImportedMemory {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            self.pool.shared().lock().unclosed_imports.push(self.chunk);
            log!(warn, %error, "an import stays mapped until the next trim");
        }
    }
}

impl SharedPool {
    /// Tries again with the imports that the driver would not close.
    pub(crate) fn close_imports(&self) -> Result<()> {
        loop {
            let Some(mut chunk) = self.lock().unclosed_imports.pop() else { return Ok(()) };
            chunk.close(self.memory()).inspect_err(|_| self.lock().unclosed_imports.push(chunk))?;
        }
    }
}
