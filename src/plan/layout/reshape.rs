//! Layouts that take more memory than their plan needs, for the sake of other graphs.
//!
//! Each only undoes sharing between addresses, so it is as sound as the layout that it came from.

use std::ops::Range;
use std::sync::OnceLock;

use super::{Layout, Piece};

impl Layout {
    /// Gives the mapping that `address` lies in a piece to itself.
    pub(crate) fn set_apart(&mut self, address: u64) {
        let Some(mapping) = self.mapped_ranges().find(|it| it.contains(&address)) else { return };
        let address = mapping.start;
        let piece = self.pieces.iter_mut().find(|piece| piece.addresses.contains(&address));
        let Some(piece) = piece.filter(|piece| piece.addresses.len() > 1) else { return };
        piece.addresses.retain(|&other| other != address);
        let apart = Piece { size: piece.size, addresses: vec![address], whole: piece.whole };
        self.pieces.push(apart);
        self.pieces.sort_unstable_by_key(|piece| piece.addresses[0]);
        self.windows = OnceLock::new();
    }

    /// Maps its only piece at one more address. It is public for the pool, and no stable interface.
    #[doc(hidden)]
    pub fn add_alias(&mut self, address: u64) {
        let addresses = &mut self.pieces[0].addresses;
        addresses.insert(addresses.partition_point(|&other| other < address), address);
        self.windows = OnceLock::new();
    }

    /// Where its last mapping in `range` ends.
    pub(crate) fn end_within(&self, range: &Range<u64>) -> Option<u64> {
        self.mapped_ranges().filter(|it| range.contains(&it.start)).map(|it| it.end).max()
    }

    /// The same buffers on one piece for each extent. The extents ascend, and cover every mapping.
    pub(crate) fn spread_over(&self, extents: &[Range<u64>]) -> Self {
        let whole = self.pieces.iter().any(|piece| piece.whole);
        let piece = |extent: &Range<u64>| Piece {
            size: extent.end - extent.start,
            addresses: vec![extent.start],
            whole,
        };
        let pieces = extents.iter().map(piece).collect();
        Self {
            pieces,
            escapes: self.escapes.clone(),
            is_spread: true,
            windows: OnceLock::new(),
            ..*self
        }
    }

    pub(crate) fn keep_all_whole(&mut self) {
        self.pieces.iter_mut().for_each(|piece| piece.whole = true);
    }

    /// Its spread form that equals `other`, if it has one.
    pub(crate) fn spread_like(&self, other: &Self) -> Option<Self> {
        if !other.is_spread {
            return None;
        }
        let extents: Vec<_> = other.mapped_ranges().collect();
        let is_covered = |it: Range<u64>| {
            extents.iter().any(|extent| extent.start <= it.start && it.end <= extent.end)
        };
        let spread = self.mapped_ranges().all(is_covered).then(|| self.spread_over(&extents));
        spread.filter(|spread| spread == other)
    }

    fn mapped_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.pieces
            .iter()
            .flat_map(|piece| piece.addresses.iter().map(|&start| start..start + piece.size))
    }
}
