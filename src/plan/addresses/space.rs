//! The reservations that a plan asked for, and the part of the newest that was never used.

use std::ops::Range;

/// The first reservation, in pages: 128 MiB at the usual page size.
const FIRST_RESERVATION: u64 = 64;

/// Reservations grow geometrically up to this size, unless one buffer needs more.
const LARGEST_STEP: u64 = 1 << 38;

#[derive(Debug, Default)]
pub(super) struct Space {
    /// In order of address.
    reserved: Vec<Range<u64>>,
    total: u64,
    pub(super) unused: Range<u64>,
}

impl Space {
    pub(super) fn reservation_of(&self, address: u64) -> Option<&Range<u64>> {
        let next = self.reserved.get(self.reserved.partition_point(|range| range.end <= address));
        next.filter(|range| range.contains(&address))
    }

    /// Moves on to a new reservation of at least `size` bytes, and returns what the old one had left.
    pub(super) fn grow<E>(
        &mut self,
        size: u64,
        page_size: u64,
        reserve: impl FnOnce(u64) -> Result<u64, E>,
    ) -> Result<Range<u64>, E> {
        let step = (3 * self.total).clamp(FIRST_RESERVATION * page_size, LARGEST_STEP);
        let bytes = size.next_multiple_of(page_size).max(step);
        let base = reserve(bytes)?;
        let at = self.reserved.partition_point(|range| range.start < base);
        self.reserved.insert(at, base..base + bytes);
        self.total = LARGEST_STEP.min(self.total + bytes);
        Ok(std::mem::replace(&mut self.unused, base..base + bytes))
    }
}
