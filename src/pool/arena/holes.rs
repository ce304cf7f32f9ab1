//! The arena's free addresses, by position and by size.

use std::ops::Range;

use super::sorted::SortedMap;
use super::{Region, Zone};

/// Holes that touch are one, unless they are in different regions.
#[derive(Default)]
pub(super) struct Holes {
    /// The start and the region of each, by its end. An allocation takes a hole's low part, so that stays.
    by_end: SortedMap<u64, (u64, Region)>,
    by_size: SortedMap<SizeKey, ()>,
}

/// A hole's zone, size and end, in one number so that it is compared with no branch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SizeKey(u128);

impl SizeKey {
    /// No address space has this many bytes.
    const SIZE_LIMIT: u64 = 1 << 62;

    fn new(zone: Zone, size: u64, end: u64) -> Self {
        let zone_and_size = zone as u64 * Self::SIZE_LIMIT + size;
        Self(u128::from(zone_and_size) << 64 | u128::from(end))
    }

    fn of(hole: &Range<u64>, region: Region) -> Self {
        Self::new(region.zone, hole.end - hole.start, hole.end)
    }

    fn last_of(zone: Zone) -> Self {
        Self::new(zone, Self::SIZE_LIMIT - 1, u64::MAX)
    }

    fn end(self) -> u64 {
        self.0 as u64
    }
}

impl Holes {
    pub(super) fn insert(&mut self, mut bytes: Range<u64>, region: Region) {
        if bytes.start > region.base
            && let Some((start, _)) = self.by_end.remove(bytes.start)
        {
            self.by_size.remove(SizeKey::of(&(start..bytes.start), region));
            bytes.start = start;
        }
        if bytes.end < region.end
            && let Some((above, _)) = self.around(bytes.end)
        {
            self.by_size.remove(SizeKey::of(&above, region));
            bytes.end = above.end;
        }
        self.list(bytes, region);
    }

    /// The bytes must lie in one hole.
    pub(super) fn remove(&mut self, bytes: &Range<u64>) {
        let (hole, region) = self.around(bytes.start).expect("the bytes are in a hole");
        self.by_size.remove(SizeKey::of(&hole, region));
        if hole.start < bytes.start {
            self.list(hole.start..bytes.start, region);
        }
        if bytes.end < hole.end {
            self.list(bytes.end..hole.end, region);
        } else {
            self.by_end.remove(hole.end);
        }
    }

    /// The hole that contains `address`.
    pub(super) fn around(&self, address: u64) -> Option<(Range<u64>, Region)> {
        let (end, (start, region)) = self.by_end.at_or_above(address + 1)?;
        (start <= address).then_some((start..end, region))
    }

    /// The zone's holes of at least `size` bytes: smallest first, and then lowest.
    pub(super) fn at_least(
        &self,
        zone: Zone,
        size: u64,
    ) -> impl Iterator<Item = (Range<u64>, Region)> {
        let mut least = SizeKey::new(zone, size, 0);
        std::iter::from_fn(move || {
            let (key, ()) = self.by_size.at_or_above(least)?;
            least = SizeKey(key.0 + 1);
            self.of_zone(key, zone)
        })
    }

    pub(super) fn largest(&self, zone: Zone) -> Option<(Range<u64>, Region)> {
        let (key, ()) = self.by_size.at_or_below(SizeKey::last_of(zone))?;
        self.of_zone(key, zone)
    }

    /// All of them, by address.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Range<u64>, Region)> {
        self.by_end.iter().map(|(end, (start, region))| (start..end, region))
    }

    pub(super) fn orders_agree(&self) -> bool {
        let mut keys: Vec<_> = self.iter().map(|it| SizeKey::of(&it.0, it.1)).collect();
        keys.sort_unstable();
        self.by_size.iter().map(|(key, ())| key).eq(keys)
    }

    fn of_zone(&self, key: SizeKey, zone: Zone) -> Option<(Range<u64>, Region)> {
        let (start, region) = self.by_end.get(key.end()).expect("a hole is in both lists");
        (region.zone == zone).then_some((start..key.end(), region))
    }

    fn list(&mut self, hole: Range<u64>, region: Region) {
        self.by_end.insert(hole.end, (hole.start, region));
        self.by_size.insert(SizeKey::of(&hole, region), ());
    }
}
