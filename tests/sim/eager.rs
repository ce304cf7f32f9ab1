//! Eager buffers on the simulated device.

use std::ops::Range;

use graphmem::Result;
use graphmem::backend::Call;

use super::{PAGE, Sim, Tag, queue};
use crate::pool::{EagerRequest, LaunchOptions};

/// A live eager buffer, which a kernel on `stream` has filled.
#[derive(Clone, Debug)]
pub(crate) struct Eager {
    pub(crate) bytes: Range<u64>,
    pub(crate) tag: Tag,
    pub(crate) stream: usize,
}

pub(crate) fn request(size: u64) -> EagerRequest {
    EagerRequest { size, ..EagerRequest::default() }
}

impl Sim {
    pub(crate) fn allocate(&self, pages: u64, stream: usize) -> Result<Eager> {
        self.allocate_with(request(pages * PAGE), stream)
    }

    pub(crate) fn allocate_with(&self, request: EagerRequest, stream: usize) -> Result<Eager> {
        let size = request.size;
        let start = self.pool.allocate(queue(stream), request)?;
        let bytes = start..start + size;
        let tag = self.device().fill(stream, &bytes);
        Ok(Eager { bytes, tag, stream })
    }

    /// Frees it on any stream, after its kernel.
    pub(crate) fn release(&self, buffer: &Eager, stream: usize) -> Result<()> {
        if stream != buffer.stream {
            self.device().follow(stream, buffer.stream);
        }
        self.pool.free(queue(stream), buffer.bytes.start)
    }

    /// Enqueues a read that the pool is told of, after the buffer's kernel.
    pub(crate) fn read_eager(&self, buffer: &Eager, stream: usize) -> Result<Option<Tag>> {
        self.device().follow(stream, buffer.stream);
        let (mut found, uses) = (None, [buffer.bytes.clone()]);
        self.pool.visit(queue(stream), LaunchOptions::new().uses(&uses), || {
            self.call(Call::Enqueue, |device| found = device.visit(stream, &buffer.bytes))
        })?;
        Ok(found)
    }

    pub(crate) fn is_intact(&self, buffer: &Eager) -> bool {
        self.device().holds(&buffer.bytes, buffer.tag)
    }
}
