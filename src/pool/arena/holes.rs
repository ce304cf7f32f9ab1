//! The arena's free addresses, by position and by size.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Region, Zone};

/// Holes that touch are one, unless they are in different regions.
#[derive(Default)]
pub(super) struct Holes {
    /// The end and the region of each, by its start.
    by_start: BTreeMap<u64, (u64, Region)>,
    /// The zone, size and start of each.
    by_size: BTreeSet<(Zone, u64, u64)>,
}

impl Holes {
    pub(super) fn insert(&mut self, mut bytes: Range<u64>, region: Region) {
        if bytes.end < region.end
            && let Some(above) = self.unlist(bytes.end)
        {
            bytes.end = above.end;
        }
        if bytes.start > region.base
            && let Some((below, _)) = self.around(bytes.start - 1)
        {
            self.by_size.remove(&(region.zone, below.end - below.start, below.start));
            bytes.start = below.start;
        }
        self.list(bytes, region);
    }

    /// The bytes must lie in one hole.
    pub(super) fn remove(&mut self, bytes: &Range<u64>) {
        let (hole, region) = self.around(bytes.start).expect("the bytes are in a hole");
        self.unlist(hole.start);
        for rest in [hole.start..bytes.start, bytes.end..hole.end] {
            if !rest.is_empty() {
                self.list(rest, region);
            }
        }
    }

    /// The hole that contains `address`.
    pub(super) fn around(&self, address: u64) -> Option<(Range<u64>, Region)> {
        let (&start, &(end, region)) = self.by_start.range(..=address).next_back()?;
        (address < end).then_some((start..end, region))
    }

    /// The zone's holes of at least `size` bytes: smallest first, and then lowest.
    pub(super) fn at_least(
        &self,
        zone: Zone,
        size: u64,
    ) -> impl DoubleEndedIterator<Item = (Range<u64>, Region)> {
        let found = self.by_size.range((zone, size, 0)..=(zone, u64::MAX, u64::MAX));
        found.map(|&(_, size, start)| (start..start + size, self.by_start[&start].1))
    }

    /// All of them, by address.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Range<u64>, Region)> {
        self.by_start.iter().map(|(&start, &(end, region))| (start..end, region))
    }

    pub(super) fn orders_agree(&self) -> bool {
        let keys =
            self.iter().map(|(hole, region)| (region.zone, hole.end - hole.start, hole.start));
        keys.collect::<BTreeSet<_>>() == self.by_size
    }

    fn list(&mut self, hole: Range<u64>, region: Region) {
        self.by_start.insert(hole.start, (hole.end, region));
        self.by_size.insert((region.zone, hole.end - hole.start, hole.start));
    }

    fn unlist(&mut self, start: u64) -> Option<Range<u64>> {
        let (end, region) = self.by_start.remove(&start)?;
        self.by_size.remove(&(region.zone, end - start, start));
        Some(start..end)
    }
}
