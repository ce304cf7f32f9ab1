//! What the nodes since a graph branched say about its streams and their needs.

use super::demand::Demand;
use super::tails::{StreamIndex, Tails};
use crate::plan::Buffer;
use crate::plan::addresses::{NextAlloc, is_whole_pages};
use crate::plan::dag::Dag;
use crate::plan::index::{NodeIndex, TypedIndex};
use crate::plan::tuning::BUFFERS_FOR_TWO_LANES;

#[derive(Debug)]
pub(super) struct Watch {
    page_size: u64,
    /// The buffers of this node and earlier ones are not counted.
    after: NodeIndex,
    tails: Tails,
    bytes: Demand,
    buffers: Demand,
    /// If the nodes run in the order they were made.
    live_bytes: u64,
    largest: u64,
    is_whole_pages: bool,
    /// The allocs that were not part of a long series.
    pub(super) branching_allocs: u64,
}

impl Watch {
    pub(super) fn after(alloc: NodeIndex, page_size: u64) -> Self {
        Self {
            page_size,
            after: alloc,
            tails: Tails::new(alloc),
            bytes: Demand::default(),
            buffers: Demand::default(),
            live_bytes: 0,
            largest: 0,
            is_whole_pages: true,
            branching_allocs: 0,
        }
    }

    /// `None` if there are too many streams.
    pub(super) fn stream_of(&mut self, alloc: NextAlloc) -> Option<StreamIndex> {
        self.tails.advance(alloc.dag, alloc.node())?;
        self.tails.stream_after(alloc.dag, alloc.deps)
    }

    pub(super) fn note_alloc(&mut self, alloc: NextAlloc, stream: StreamIndex) {
        self.tails.push_alloc(stream, alloc.deps);
        self.bytes.take(alloc, stream, alloc.size);
        self.buffers.take(alloc, stream, 1);
        self.live_bytes += alloc.size;
        self.largest = self.largest.max(alloc.size);
        self.is_whole_pages &= is_whole_pages(alloc.size, self.page_size);
    }

    /// Returns the stream of the free, if its buffer was counted and there are not too many streams.
    pub(super) fn note_free(
        &mut self,
        dag: &Dag,
        buffer: Buffer,
        free: NodeIndex,
    ) -> Option<StreamIndex> {
        if buffer.node.index <= self.after {
            return None;
        }
        self.tails.advance(dag, free.next())?;
        // A free that got its edge late may no longer be last. Any stream will do, since whoever
        // takes its addresses asks about order.
        let stream = self.tails.ending_with(free).unwrap_or_default();
        self.tails.note_free(buffer.node.index);
        self.bytes.give_back(stream, free, buffer.size);
        self.buffers.give_back(stream, free, 1);
        self.live_bytes -= buffer.size;
        Some(stream)
    }

    pub(super) fn peak_bytes(&self) -> u64 {
        self.bytes.peak()
    }

    pub(super) fn live_bytes(&self) -> u64 {
        self.live_bytes
    }

    pub(super) fn largest(&self) -> u64 {
        self.largest
    }

    /// Whether every buffer has been.
    pub(super) fn is_whole_pages(&self) -> bool {
        self.is_whole_pages
    }

    /// Whether streams hold enough buffers at once to be worth a lane each.
    pub(super) fn has_busy_streams(&self) -> bool {
        2 * self.buffers.peak() >= BUFFERS_FOR_TWO_LANES * self.tails.count() as u64
    }

    /// The most pages that slots would have taken.
    pub(super) fn slot_pages(&self) -> u64 {
        self.buffers.peak() * self.largest.div_ceil(self.page_size)
    }

    pub(super) fn slots_take_at_most(&self, percent_of_peak: u64) -> bool {
        let most = (self.peak_bytes() / 100).saturating_mul(percent_of_peak);
        self.slot_pages() <= most / self.page_size
    }
}
