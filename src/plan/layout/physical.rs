//! From a buffer's addresses to the physical memory under them.

use std::ops::Range;

use super::Layout;
use crate::plan::Buffer;

/// One mapping, and where its piece begins with all pieces laid end to end.
#[derive(Clone, Debug)]
pub(super) struct Window {
    addresses: Range<u64>,
    offset: u64,
}

impl Layout {
    /// The physical memory under a buffer, in the order of its addresses. Each range counts bytes
    /// from the start of the first piece, with the pieces laid end to end.
    pub fn offsets(&self, buffer: Buffer) -> impl Iterator<Item = Range<u64>> {
        let (start, end) = (buffer.address, buffer.address.saturating_add(buffer.size));
        let windows = self.windows.get_or_init(|| self.find_windows());
        let first = windows.partition_point(|window| window.addresses.end <= start);
        let under = windows[first..].iter().take_while(move |window| window.addresses.start < end);
        under.map(move |Window { addresses, offset }| {
            let at = |address: u64| offset + (address - addresses.start);
            at(start.max(addresses.start))..at(end.min(addresses.end))
        })
    }

    pub(in crate::plan) fn bytes_in_common(&self, a: Buffer, b: Buffer) -> u64 {
        let mut ranges: Vec<_> = self.offsets(a).chain(self.offsets(b)).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        // A buffer never overlaps itself, so a byte that is covered twice is in both.
        let (mut common, mut covered) = (0, 0u64);
        for range in ranges {
            common += covered.min(range.end).saturating_sub(range.start);
            covered = covered.max(range.end);
        }
        common
    }

    fn find_windows(&self) -> Vec<Window> {
        let (mut windows, mut offset) = (Vec::with_capacity(self.mappings()), 0);
        for piece in &self.pieces {
            let window = |&start: &u64| Window { addresses: start..start + piece.size, offset };
            windows.extend(piece.addresses.iter().map(window));
            offset += piece.size;
        }
        windows.sort_unstable_by_key(|window| window.addresses.start);
        windows
    }
}
