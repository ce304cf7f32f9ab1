//! The reservations that a plan asked for, and the part of the newest that was never used.

use std::ops::Range;

use crate::plan::tuning::{FIRST_RESERVATION_PAGES, LARGEST_RESERVATION, RESERVATION_GROWTH};

/// The size of the reservation that a plan needs next. Both are whole pages.
#[derive(Clone, Copy)]
pub(crate) struct AddressNeed {
    /// More than one buffer's, if it is for a shelf or a slot.
    pub(crate) least: u64,
    pub(crate) wanted: u64,
}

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

    #[inline]
    pub(super) fn has(&self, address: u64) -> bool {
        self.reservation_of(address).is_some()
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
        reserve: impl FnOnce(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<Range<u64>, E> {
        let first = FIRST_RESERVATION_PAGES * page_size;
        let step = (RESERVATION_GROWTH * self.total).clamp(first, LARGEST_RESERVATION);
        let least = size.next_multiple_of(page_size);
        let new = reserve(AddressNeed { least, wanted: least.max(step) })?;
        assert!(new.end - new.start >= least, "a reservation is too small for its buffers");
        let at = self.reserved.partition_point(|range| range.start < new.start);
        self.reserved.insert(at, new.clone());
        self.total = LARGEST_RESERVATION.min(self.total + (new.end - new.start));
        Ok(std::mem::replace(&mut self.unused, new))
    }
}
