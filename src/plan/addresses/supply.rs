//! The reservations that a plan asked for, and the part of the newest that was never used.

use std::ops::Range;

use crate::plan::tuning::{FIRST_RESERVATION_PAGES, LARGEST_RESERVATION, RESERVATION_GROWTH};

#[derive(Debug, Default)]
pub(super) struct AddressSupply {
    /// In order of address.
    reserved: Vec<Range<u64>>,
    total: u64,
    unused: Range<u64>,
}

impl AddressSupply {
    pub(super) fn reservation_of(&self, address: u64) -> Option<&Range<u64>> {
        let next = self.reserved.get(self.reserved.partition_point(|range| range.end <= address));
        next.filter(|range| range.contains(&address))
    }

    pub(super) fn unused(&self) -> &Range<u64> {
        &self.unused
    }

    /// Counts the unused addresses below `end` as used.
    pub(super) fn use_up_to(&mut self, end: u64) {
        debug_assert!(self.unused.start <= end && end <= self.unused.end);
        self.unused.start = end;
    }

    pub(super) fn abandon_unused(&mut self) {
        self.unused = 0..0;
    }

    /// Moves on to a new reservation of at least `size` bytes, and returns what the old one had left.
    pub(super) fn grow<E>(
        &mut self,
        size: u64,
        page_size: u64,
        reserve: impl FnOnce(u64) -> Result<Range<u64>, E>,
    ) -> Result<Range<u64>, E> {
        let first = FIRST_RESERVATION_PAGES * page_size;
        let step = (RESERVATION_GROWTH * self.total).clamp(first, LARGEST_RESERVATION);
        let new = reserve(size.next_multiple_of(page_size).max(step))?;
        debug_assert!(new.end - new.start >= size);
        let at = self.reserved.partition_point(|range| range.start < new.start);
        self.reserved.insert(at, new.clone());
        self.total = LARGEST_RESERVATION.min(self.total + (new.end - new.start));
        Ok(std::mem::replace(&mut self.unused, new))
    }
}
