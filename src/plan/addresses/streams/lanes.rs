//! A lane for each stream, and keeping them together near the graph's peak.
//!
//! A lane holds memory for the most that its stream has had live. If streams peak at different
//! times, that adds up to more than the graph needs. The lane with the most idle is then *evicted*:
//! it goes on at new addresses, so that the layout can lend the memory under its old ones.

use std::ops::Range;

use super::lane::Lane;
use super::tails::StreamIndex;
use crate::plan::AddressNeed;
use crate::plan::Buffer;
use crate::plan::addresses::NextAlloc;
use crate::plan::index::{IndexVec, NodeIndex, TypedIndex};
use crate::plan::tuning::{
    CHURNING_ALLOCS, CHURNING_DETOURS, FREE_EVICTIONS, LANE_SLACK_PERMILLE, MOST_LANE_DETOURS,
    THRASHING_ALLOCS,
};

#[derive(Debug)]
pub(super) struct Lanes {
    page_size: u64,
    lanes: IndexVec<StreamIndex, Lane>,
    /// Of the whole graph.
    whole_bytes: u64,
    tally: Tally,
}

/// What the lanes have done since they all last gave up their holes.
#[derive(Debug, Default)]
struct Tally {
    allocs: u64,
    detours: u64,
    /// Each of these may come to need a mapping of its own.
    detoured_pages: u64,
    evictions: u64,
}

impl Lanes {
    pub(super) fn new(page_size: u64) -> Self {
        Self { page_size, lanes: IndexVec::default(), whole_bytes: 0, tally: Tally::default() }
    }

    pub(super) fn take<E>(
        &mut self,
        alloc: NextAlloc,
        stream: StreamIndex,
        reserve: impl FnMut(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        while self.lanes.len() <= stream.get() {
            self.lanes.push(Lane::new(self.page_size));
        }
        let lane = &mut self.lanes[stream];
        if self.whole_bytes > 0 {
            lane.ranges.stop_shelving();
        }
        let detours = lane.ranges.detours();
        let address = lane.take(alloc, reserve)?;
        self.tally.allocs += 1;
        if lane.ranges.detours() > detours {
            self.tally.detours += 1;
            self.tally.detoured_pages += alloc.size / self.page_size;
        }
        Ok(address)
    }

    /// Takes back the addresses of `buffer`, if they came from here. It was freed on `stream`.
    pub(super) fn give_back(&mut self, buffer: Buffer, free: NodeIndex, stream: StreamIndex) {
        if let Some(lane) = self.lane_of(buffer) {
            lane.give_back(buffer, free, stream);
        }
    }

    pub(super) fn note_whole(&mut self, buffer: Buffer) {
        self.whole_bytes = self.whole_bytes.saturating_add(buffer.size);
        if let Some(lane) = self.lane_of(buffer) {
            lane.allowance.note_whole(buffer.size);
        }
    }

    pub(super) fn have_whole_buffers(&self) -> bool {
        self.whole_bytes > 0
    }

    /// Evicts a lane from `node` on, if what is live and what the lanes hold idle is too far above the peak.
    pub(super) fn keep_near(&mut self, peak_bytes: u64, live_bytes: u64, node: NodeIndex) {
        let widening = self.tally.evictions.saturating_sub(FREE_EVICTIONS);
        let slack = (peak_bytes / 1000).saturating_mul(LANE_SLACK_PERMILLE + widening);
        // The memory of a whole buffer can seldom be lent, so an eviction would not save it.
        let limit = peak_bytes.saturating_add(slack).saturating_add(self.whole_bytes);
        let lanes = self.lanes.values_mut();
        if live_bytes + lanes.iter().map(Lane::idle_bytes).sum::<u64>() > limit
            && let Some(idlest) = lanes.iter_mut().max_by_key(|lane| lane.idle_bytes())
        {
            idlest.give_up_holes(node);
            self.tally.evictions += 1;
        }
    }

    /// Whether detours may cost a mapping for each alloc, or too many in all.
    pub(super) fn are_churning(&self) -> bool {
        let Tally { allocs, detours, detoured_pages, .. } = self.tally;
        let are_frequent = detours >= CHURNING_DETOURS.max(allocs / CHURNING_ALLOCS);
        are_frequent && detoured_pages >= allocs || detours >= MOST_LANE_DETOURS
    }

    /// Whether evictions are so frequent that lanes are of no use.
    pub(super) fn are_thrashing(&self) -> bool {
        self.tally.evictions >= FREE_EVICTIONS.max(self.tally.allocs / THRASHING_ALLOCS)
    }

    /// The most pages that each lane has had busy, summed.
    pub(super) fn pages(&self) -> u64 {
        self.lanes.values().iter().map(|lane| lane.ranges.most_busy_pages()).sum()
    }

    pub(super) fn give_up_holes(&mut self, node: NodeIndex) {
        for lane in self.lanes.values_mut() {
            lane.give_up_holes(node);
        }
        self.tally = Tally::default();
    }

    /// As [`Self::give_up_holes`], where no older buffer will be given back.
    pub(super) fn restart(&mut self, node: NodeIndex) {
        for lane in self.lanes.values_mut() {
            lane.forget_live();
        }
        self.give_up_holes(node);
    }

    pub(super) fn own(&self, address: u64) -> bool {
        self.lanes.values().iter().any(|lane| lane.ranges.supply.has(address))
    }

    pub(super) fn abandon_unused(&mut self) {
        for lane in self.lanes.values_mut() {
            lane.ranges.supply.abandon_unused();
        }
    }

    fn lane_of(&mut self, buffer: Buffer) -> Option<&mut Lane> {
        self.lanes.values_mut().iter_mut().find(|lane| lane.ranges.supply.has(buffer.address))
    }
}
