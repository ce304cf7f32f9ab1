//! Ranges of one size, each of which holds one buffer at a time.
//!
//! Any buffer fits any slot, so there are no detours, and no more slots than buffers live together.
//! A slot has memory only under the pages that were used.

use std::ops::Range;

use crate::plan::AddressNeed;
use crate::plan::Buffer;
use crate::plan::addresses::NextAlloc;
use crate::plan::addresses::exact::ExactRanges;
use crate::plan::index::{NodeIndex, TypedIndex};
use crate::plan::tuning::SLOT_HEADROOM;

#[derive(Debug)]
pub(super) struct Slots {
    pub(super) ranges: ExactRanges,
    /// The addresses in each slot; 0 while none are given out.
    size: u64,
    /// Buffers older than this node may lie in slots of another size.
    opened: NodeIndex,
}

impl Slots {
    pub(super) fn new(page_size: u64) -> Self {
        Self { ranges: ExactRanges::new(page_size), size: 0, opened: NodeIndex::new(0) }
    }

    /// From `node` on, gives out slots for buffers like the `largest` so far.
    pub(super) fn open(&mut self, largest: u64, node: NodeIndex) {
        self.size = SLOT_HEADROOM * largest;
        self.opened = node;
    }

    pub(super) fn close(&mut self) {
        self.size = 0;
        self.ranges.forget();
    }

    pub(super) fn fit(&self, size: u64) -> bool {
        size <= self.size
    }

    pub(super) fn take<E>(
        &mut self,
        alloc: NextAlloc,
        reserve: impl FnOnce(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        self.ranges.take(NextAlloc { size: self.size, ..alloc }, reserve)
    }

    /// Takes back the slot of `buffer`, if it has one.
    pub(super) fn give_back(&mut self, buffer: Buffer, free: NodeIndex) {
        // Until it is closed, every buffer that fits takes a slot.
        if buffer.node.index >= self.opened && self.fit(buffer.size) {
            debug_assert!(self.ranges.supply.has(buffer.address));
            self.ranges.give_back(buffer.address, self.size, free);
        }
    }
}
