//! Where a buffer lies, apart from any graph.

use std::ops::Range;

use crate::plan::Buffer;

/// The bytes of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub(crate) start: u64,
    pub(crate) size: u64,
}

impl Bounds {
    pub(crate) fn contains(self, address: u64) -> bool {
        address.checked_sub(self.start).is_some_and(|offset| offset < self.size)
    }

    pub(crate) fn bytes(self) -> Range<u64> {
        self.start..self.start + self.size
    }

    /// The addresses of the pages that it touches.
    pub(crate) fn pages(self, page_size: u64) -> Range<u64> {
        self.start / page_size * page_size..(self.start + self.size).next_multiple_of(page_size)
    }
}

impl From<Buffer> for Bounds {
    fn from(buffer: Buffer) -> Self {
        Self { start: buffer.address, size: buffer.size }
    }
}
