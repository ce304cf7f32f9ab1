//! What is mapped in one reservation, and where its buffers lie.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct Mapping {
    pub(super) end: u64,
    pub(super) is_placeholder: bool,
}

#[derive(Default)]
pub(super) struct Region {
    pub(super) addresses: Range<u64>,
    pub(super) mappings: BTreeMap<u64, Mapping>,
    /// The pages of its buffers, by first address. Those that overlap are merged.
    extents: BTreeMap<u64, u64>,
    /// Instantiations under way, which need its placeholders.
    pub(super) holds: usize,
    /// A buffer was added, or placeholders were asked for, since the last instantiation.
    pub(super) is_open: bool,
}

impl Region {
    pub(super) fn new(addresses: Range<u64>) -> Self {
        Self { addresses, ..Self::default() }
    }

    /// Notes a buffer's pages, and returns the extent that they now belong to.
    pub(super) fn declare(&mut self, mut pages: Range<u64>) -> Range<u64> {
        while let Some((&start, &end)) = self.extents.range(..pages.end).next_back()
            && end > pages.start
        {
            self.extents.remove(&start);
            pages = pages.start.min(start)..pages.end.max(end);
        }
        self.extents.insert(pages.start, pages.end);
        pages
    }

    pub(super) fn forget_buffers(&mut self) {
        self.extents.clear();
    }

    pub(super) fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.extents.range(..=address).next_back()?;
        (address < end).then_some(start..end)
    }

    pub(super) fn extents(&self) -> Vec<Range<u64>> {
        self.extents.iter().map(|(&start, &end)| start..end).collect()
    }

    /// The mappings that touch `pages`, last first.
    pub(super) fn touching(&self, pages: &Range<u64>) -> impl Iterator<Item = (u64, Mapping)> {
        let earlier = self.mappings.range(..pages.end).rev();
        earlier
            .map(|(&start, &mapping)| (start, mapping))
            .take_while(|(_, it)| it.end > pages.start)
    }

    /// The placeholders that touch `pages`.
    pub(super) fn placeholders(&self, pages: &Range<u64>) -> Vec<Range<u64>> {
        let found = self.touching(pages).filter(|(_, mapping)| mapping.is_placeholder);
        found.map(|(start, mapping)| start..mapping.end).collect()
    }

    /// The unmapped range that starts at the first unmapped page of `pages`. It may reach past them.
    pub(super) fn first_hole(&self, pages: &Range<u64>) -> Option<Range<u64>> {
        let before = self.mappings.range(..=pages.start).next_back();
        let mut start = before.map_or(pages.start, |(_, mapping)| mapping.end.max(pages.start));
        for (&next, mapping) in self.mappings.range(start..) {
            if start >= pages.end || next > start {
                return (start < pages.end).then_some(start..next);
            }
            start = mapping.end;
        }
        (start < pages.end).then_some(start..self.addresses.end)
    }
}
