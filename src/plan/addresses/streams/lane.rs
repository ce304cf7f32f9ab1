//! The addresses of one stream. Its allocs are in series, so it can be treated as a chain.

use std::ops::Range;

use std::collections::VecDeque;

use super::tails::StreamIndex;
use crate::plan::AddressNeed;
use crate::plan::Buffer;
use crate::plan::addresses::NextAlloc;
use crate::plan::addresses::allowance::Allowance;
use crate::plan::addresses::packed::{PackedRanges, Reuse};
use crate::plan::index::{NodeIndex, TypedIndex};

#[derive(Debug)]
pub(super) struct Lane {
    page_size: u64,
    pub(super) ranges: PackedRanges,
    pub(super) allowance: Allowance,
    /// For each stream, the frees there of this lane's buffers that no alloc here has yet followed.
    awaited: Vec<VecDeque<(Buffer, NodeIndex)>>,
    /// The addresses of buffers older than this node are never given out again.
    reusable_from: NodeIndex,
    live_bytes: u64,
    /// The most that were live since it last gave up its holes. It holds memory for that many.
    held_bytes: u64,
}

impl Lane {
    pub(super) fn new(page_size: u64) -> Self {
        Self {
            page_size,
            ranges: PackedRanges::new(page_size),
            allowance: Allowance::default(),
            awaited: Vec::new(),
            reusable_from: NodeIndex::new(0),
            live_bytes: 0,
            held_bytes: 0,
        }
    }

    pub(super) fn idle_bytes(&self) -> u64 {
        self.held_bytes - self.live_bytes
    }

    /// The address for an alloc that follows all the others of this lane.
    pub(super) fn take<E>(
        &mut self,
        alloc: NextAlloc,
        reserve: impl FnMut(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        self.admit_frees(alloc);
        let limit = self.allowance.pages(alloc.size, self.ranges.detours(), self.page_size);
        let taken = self.ranges.take(alloc, Reuse::Within(limit), reserve);
        // If this alloc is not made, the next one may not follow the frees that were just admitted.
        let address = taken.inspect_err(|_| self.give_up_holes(alloc.node()))?;
        self.allowance.note_alloc(alloc.size);
        self.live_bytes += alloc.size;
        self.held_bytes = self.held_bytes.max(self.live_bytes);
        Ok(address)
    }

    pub(super) fn give_back(&mut self, buffer: Buffer, free: NodeIndex, stream: StreamIndex) {
        self.live_bytes -= buffer.size;
        if buffer.node.index >= self.reusable_from {
            self.awaited.resize_with(self.awaited.len().max(stream.get() + 1), VecDeque::new);
            self.awaited[stream.get()].push_back((buffer, free));
        }
    }

    /// Leaves behind every address given out before `node`, so that other lanes can have its memory.
    pub(super) fn give_up_holes(&mut self, node: NodeIndex) {
        self.ranges.forget();
        self.allowance = Allowance::default();
        self.awaited.clear();
        self.reusable_from = node;
        self.held_bytes = self.live_bytes;
    }

    /// Stops counting the buffers that are live now. They must not be given back.
    pub(super) fn forget_live(&mut self) {
        self.live_bytes = 0;
    }

    /// Makes holes of the frees that this alloc follows. Every later one here follows them too.
    fn admit_frees(&mut self, alloc: NextAlloc) {
        for frees in &mut self.awaited {
            while let Some((buffer, _)) = frees.pop_front_if(|(_, free)| alloc.follows(*free)) {
                self.allowance.note_free(buffer.size);
                self.ranges.give_back(alloc.dag, buffer, None, u64::MAX);
            }
        }
    }
}
