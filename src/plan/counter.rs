//! Reservations with no device behind them.

use super::Error;

/// Hands out made-up reservations, to plan without a device.
///
/// They start at 4 GiB and stay below 2^53, so a reader that holds numbers as doubles, as JSON
/// readers do, keeps every address exact.
#[derive(Clone, Debug)]
pub struct AddressCounter {
    next: u64,
    page_size: u64,
}

impl AddressCounter {
    /// A counter whose reservations are aligned to `page_size`.
    pub fn new(page_size: u64) -> Self {
        Self { next: 1 << 32, page_size }
    }

    /// The base of a new reservation of `size` bytes, as [`Plan::add_alloc`](super::Plan::add_alloc) asks for.
    pub fn reserve(&mut self, size: u64) -> Result<u64, Error> {
        let page_size = self.page_size;
        let base = self.next.checked_next_multiple_of(page_size);
        let base = base.ok_or(Error::BadPageSize { page_size })?;
        let end = base.checked_add(size).filter(|&end| end < 1 << 53);
        self.next = end.ok_or(Error::OutOfAddresses { size })?;
        Ok(base)
    }
}
