//! Placing physical memory under a finished graph.
//!
//! 1. `timeline` puts the nodes in one order, and `lives` reads each buffer's life from it.
//! 2. `segments` cuts the addresses into runs of pages that the same buffers use.
//! 3. `place` finds memory for each segment, by the best of `sweep`, `flow` and `gaps`.
//! 4. `pieces` turns the result into as few mappings as it can.

mod blocks;
mod coarsen;
mod flow;
mod gaps;
mod heaviest;
mod held;
mod idle;
mod lives;
mod network;
mod physical;
mod pieces;
mod place;
mod reshape;
mod segments;
mod sweep;
#[cfg(test)]
mod tests;
mod timeline;
mod trail;

use std::sync::OnceLock;

use super::records::Fate;
use super::{Buffer, Error, Plan, Policy};
pub(super) use heaviest::heaviest;
use timeline::Timeline;

/// One piece of physical memory, mapped whole at every one of its addresses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    /// Its size in bytes: whole pages.
    pub size: u64,
    /// Where it is mapped, ascending.
    pub addresses: Vec<u64>,
    /// Whether it must be a single chunk. Otherwise it may be tiled from several.
    pub whole: bool,
}

/// The physical memory that a plan needs, and where to map it.
///
/// Mappings never overlap. Each lies wholly inside or wholly outside the pages of each escaping
/// buffer, except a mapping that has to cross that line to keep a buffer whole, or that of a small
/// exec whose updates keep changing its sizes.
///
/// Two layouts are equal if they have the same pieces, and escapes of the same addresses and sizes.
#[derive(Clone, Debug)]
pub struct Layout {
    page_size: u64,
    policy: Policy,
    pieces: Vec<Piece>,
    escapes: Vec<Buffer>,
    serial_peak_bytes: u64,
    /// It was made by [`Self::spread_over`].
    is_spread: bool,
    /// The mappings by address, found when first needed.
    windows: OnceLock<Vec<physical::Window>>,
}

impl Layout {
    /// The granularity of its pieces and addresses, in bytes.
    pub fn page_size(&self) -> u64 {
        self.page_size
    }

    /// The policy of its plan.
    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// The pieces, in order of their first address.
    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// The buffers that have no free node, in order of address.
    pub fn escapes(&self) -> &[Buffer] {
        &self.escapes
    }

    /// The total size of the pieces.
    pub fn footprint_bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.size).sum()
    }

    /// How many times pieces are mapped, in all.
    pub fn mappings(&self) -> usize {
        self.pieces.iter().map(|piece| piece.addresses.len()).sum()
    }

    /// The *serial* peak: the most bytes, as asked, that are live together when the nodes run one at
    /// a time in [`Plan::topological_order`].
    ///
    /// On a chain that is the peak. Parallel branches may run at once, and the footprint must allow
    /// for that, so on a branching graph this is only a lower bound. To report a graph's peak, or to
    /// judge a footprint, call [`Plan::peak`].
    ///
    /// ```
    /// use graphmem::plan::{AddressCounter, Error, Plan, Policy};
    ///
    /// const MIB: u64 = 1 << 20;
    /// let mut plan = Plan::new(2 * MIB, Policy::Packed)?;
    /// let mut addresses = AddressCounter::new(2 * MIB);
    /// // Eight branches, with no edge between them.
    /// for _ in 0..8 {
    ///     let buffer = plan.add_alloc(&[], 64 * MIB, |bytes| addresses.reserve(bytes))?;
    ///     plan.add_free(&[buffer.node], buffer.node)?;
    /// }
    /// let layout = plan.layout()?;
    /// assert_eq!(layout.peak_live_bytes(), 64 * MIB); // One branch after another.
    /// assert_eq!(plan.peak()?.bytes, 512 * MIB); // All at once.
    /// assert_eq!(layout.footprint_bytes(), 512 * MIB);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn peak_live_bytes(&self) -> u64 {
        self.serial_peak_bytes
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        let extent = |buffer: &Buffer| (buffer.address, buffer.size);
        self.pieces == other.pieces
            && self.escapes.iter().map(extent).eq(other.escapes.iter().map(extent))
    }
}

impl Eq for Layout {}

impl Plan {
    /// Places physical memory under the buffers. The result depends only on the graph, the
    /// reservations, and the buffers' addresses, sizes and whole marks.
    ///
    /// It fails if a free is not ordered after its alloc, or if buffers with addresses in common
    /// are not ordered. Only removals and [`add_alloc_at`](Self::add_alloc_at) can bring that about.
    pub fn layout(&self) -> Result<Layout, Error> {
        let timeline = Timeline::new(self);
        let (lives, serial_peak_bytes) = lives::read(self, &timeline)?;
        let pieces = place::place(self, &timeline, &lives, serial_peak_bytes)?;
        debug_assert!(pieces.iter().map(|piece| piece.size).sum::<u64>() >= serial_peak_bytes);
        let escaping = self.records.iter().filter(|record| record.fate == Fate::Escapes);
        let mut escapes: Vec<Buffer> = escaping.map(|record| record.buffer).collect();
        escapes.sort_unstable_by_key(|buffer| buffer.address);
        Ok(Layout {
            page_size: self.page_size(),
            policy: self.policy(),
            pieces,
            escapes,
            serial_peak_bytes,
            is_spread: false,
            windows: OnceLock::new(),
        })
    }
}
