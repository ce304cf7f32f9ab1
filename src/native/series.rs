//! A series of the caller's own captures, with PyTorch's lifetimes.

use std::fmt;

use parking_lot::Mutex;

use super::allocator::AllocatorState;
use super::checked_series::CheckedSeries;
use super::{Allocator, RawStream};
use crate::driver::PER_THREAD_STREAM;
use crate::pool::Queue;
use crate::pool::series::{self, BlockKind, Streams};
use crate::{Error, Result};

/// Memory for graphs that never run at the same time, as one of PyTorch's private pools is.
///
/// A buffer lives from its allocation to its free, in the order in which the host makes those calls:
/// in a capture, across several, or in between. Launches change nothing. Buffers that are live together
/// never share a byte, and each has real memory at once. The graphs have no memory nodes, so you
/// instantiate and launch them with the vendor's own calls.
///
/// Dropping it waits for the whole device, on which no stream may be capturing, and ends its buffers.
pub struct Series {
    /// Only in the checking mode. It goes before the memory that it watches.
    checked: Option<CheckedSeries>,
    series: Mutex<series::Series>,
    allocator: Allocator,
}

/// What a pause does with the memory of a [`Series`] that is not lent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnPause {
    /// It is released, and counts as live data.
    Release,
    /// It stays, so work may go on using its live buffers.
    Stay,
}

/// Whoever makes one vouches for the streams.
struct VendorStreams<'a>(&'a AllocatorState);

impl Streams for VendorStreams<'_> {
    fn capture(&self, stream: u64) -> Result<Option<u64>> {
        // SAFETY: see the type.
        unsafe { self.0.driver.enter() }?.capture_id(RawStream(stream))
    }

    fn queue(&self, stream: u64) -> Result<Queue> {
        // SAFETY: see the type.
        let (calls, stream) = (unsafe { self.0.driver.enter() }?, RawStream(stream));
        match self.0.queue(&calls, stream)? {
            Some(queue) => Ok(queue),
            // Our events cannot be recorded on another device's stream.
            None => calls.synchronize(stream).map(|()| Queue::CALLER),
        }
    }
}

/// A series tells streams apart by their handles.
fn handle_of(stream: RawStream) -> Result<u64> {
    if stream.0 == PER_THREAD_STREAM {
        return Err(Error::invalid("stream", "a series cannot tell the per-thread streams apart"));
    }
    Ok(stream.0)
}

impl Allocator {
    /// An empty series, which draws on this allocator's pool.
    pub fn create_series(&self, on_pause: OnPause) -> Series {
        let is_whole = self.0.memory.facts().needs_whole_escapes;
        let kind = BlockKind { is_whole, is_resident: on_pause == OnPause::Stay };
        let series = series::Series::new(self.0.pool().clone(), kind);
        let checked = self.0.memory.checker().cloned().map(CheckedSeries::new);
        Series { checked, series: Mutex::new(series), allocator: self.clone() }
    }
}

impl Series {
    fn streams(&self) -> VendorStreams<'_> {
        VendorStreams(&self.allocator.0)
    }

    /// Says that a capture is about to begin on `stream`, so that any of its streams may have the
    /// memory that is dead by now. Otherwise memory serves only the stream that last allocated it.
    /// It does nothing if `stream` is capturing already.
    ///
    /// # Safety
    ///
    /// The stream is live.
    pub unsafe fn begin_capture(&self, stream: RawStream) -> Result<()> {
        match self.streams().capture(stream.0)? {
            Some(_) => Ok(()),
            None => self.series.lock().begin_capture(&self.streams()),
        }
    }

    /// Allocates a buffer for work on `stream`, which may be capturing. A size of zero gives null.
    ///
    /// # Safety
    ///
    /// The stream is live.
    pub unsafe fn malloc(&self, stream: RawStream, size: u64) -> Result<u64> {
        if size == 0 {
            return Ok(0);
        }
        let stream = handle_of(stream)?;
        let allocate = |size| self.series.lock().allocate(&self.streams(), stream, size);
        match &self.checked {
            // SAFETY: in this mode the series is told of no free, and `checked` is dropped first.
            Some(checked) => unsafe { checked.malloc(size, allocate) },
            None => allocate(size),
        }
    }

    /// Makes a buffer live again where the series had one before, as restoring a checkpoint needs. It
    /// fails if a live buffer has any of that memory, and may if another stream's is next to it. Buffers
    /// that were live together can always be so again. The contents are whatever was last written there.
    ///
    /// # Safety
    ///
    /// The stream is live, and all unfinished work on that memory is earlier on it.
    pub unsafe fn malloc_at(&self, stream: RawStream, address: u64, size: u64) -> Result<()> {
        if let Some(checked) = &self.checked {
            return checked.revive(address, size);
        }
        self.series.lock().revive(&self.streams(), handle_of(stream)?, address, size)
    }

    /// Notes that work on another stream uses the buffer. After its free, the memory waits for that
    /// stream's work, or if it is capturing, for the end of the capture.
    ///
    /// # Safety
    ///
    /// The stream stays live until the buffer has been freed and the series has next been lent or dropped.
    pub unsafe fn record_stream(&self, address: u64, stream: RawStream) -> Result<()> {
        self.series.lock().record_stream(&self.streams(), address, handle_of(stream)?)
    }

    /// Frees a buffer, or null. Its stream may get the memory again at once.
    pub fn free(&self, address: u64) -> Result<()> {
        if address == 0 {
            return Ok(());
        }
        match &self.checked {
            Some(checked) => checked.free(address),
            None => self.series.lock().free(&self.streams(), address),
        }
    }

    /// Waits for the whole device, on which no stream may be capturing, and makes the series' dead
    /// memory idle: anything else in the pool may take it, and a trim releases it.
    ///
    /// # Safety
    ///
    /// Until it is [reclaimed](Self::reclaim), none of its graphs is launched, and no work uses a freed buffer.
    pub unsafe fn lend(&self) -> Result<()> {
        self.series.lock().lend(&self.streams())
    }

    /// Puts memory under all its addresses again, after [`Self::lend`]. An allocation does so too.
    /// It fails while the pool is paused, so success means that its graphs may be launched.
    pub fn reclaim(&self) -> Result<()> {
        self.series.lock().reclaim()
    }

    /// The memory that its graphs need, in bytes.
    pub fn footprint_bytes(&self) -> u64 {
        self.series.lock().footprint_bytes()
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Series({} bytes)", self.footprint_bytes())
    }
}
