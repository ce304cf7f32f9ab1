//! Addresses for a graph that runs on a few streams.
//!
//! Such a graph is several chains. Each stream gets a *lane*: addresses of its own, which it reuses
//! with the care of a chain. Where lanes would take too many mappings, all share [`Slots`].

mod demand;
mod lane;
mod lanes;
mod slots;
mod tails;
mod watch;

use std::ops::Range;

use super::NextAlloc;
use super::regime::{Regime, Trend};
use crate::plan::AddressNeed;
use crate::plan::Buffer;
use crate::plan::dag::Dag;
use crate::plan::index::{NodeIndex, TypedIndex};
use crate::plan::tuning::{SLOTS_CLOSE_PERCENT, SLOTS_OPEN_PERCENT, WARM_UP, WARM_UP_GROWTH};
use lanes::Lanes;
use slots::Slots;
pub(super) use tails::StreamIndex;
use watch::Watch;

/// Where the next buffer gets its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Elsewhere,
    Lanes,
    Slots,
}

#[derive(Debug)]
pub(super) struct Streams {
    page_size: u64,
    /// `None` before a graph branches, and from when it proves unsuited until it branches again.
    watch: Option<Watch>,
    source: Source,
    lanes: Lanes,
    slots: Slots,
    /// How many allocs to watch before giving out addresses.
    warm_up: u64,
}

impl Streams {
    pub(super) fn new(page_size: u64) -> Self {
        Self {
            page_size,
            watch: None,
            source: Source::Elsewhere,
            lanes: Lanes::new(page_size),
            slots: Slots::new(page_size),
            warm_up: WARM_UP,
        }
    }

    /// Whether buffers get their addresses from here.
    pub(super) fn is_serving(&self) -> bool {
        self.source != Source::Elsewhere
    }

    pub(super) fn is_watching(&self) -> bool {
        self.watch.is_some()
    }

    /// Starts to follow the streams of the nodes after `alloc`.
    pub(super) fn watch_after(&mut self, alloc: NodeIndex) {
        self.watch = Some(Watch::after(alloc, self.page_size));
    }

    /// `None` if the graph does not suit lanes. Then call [`Self::give_up`].
    pub(super) fn stream_of(&mut self, alloc: NextAlloc) -> Option<StreamIndex> {
        self.watch.as_mut()?.stream_of(alloc).filter(|_| !self.lanes.are_thrashing())
    }

    pub(super) fn take<E>(
        &mut self,
        alloc: NextAlloc,
        stream: StreamIndex,
        reserve: impl FnMut(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        if self.slots.fit(alloc.size) {
            self.slots.take(alloc, reserve)
        } else {
            self.lanes.take(alloc, stream, reserve)
        }
    }

    /// Counts an alloc, wherever it got its address, and chooses the source for the next.
    pub(super) fn note_alloc(&mut self, alloc: NextAlloc, stream: StreamIndex, trend: Trend) {
        let Some(watch) = &mut self.watch else { return };
        watch.note_alloc(alloc, stream);
        if !trend.is_long_series() {
            watch.branching_allocs += 1;
        } else if self.lanes.have_whole_buffers() {
            // A move to lanes would strand the pieces of whole buffers, and a long series needs none.
            watch.branching_allocs = 0;
        }
        let next = alloc.node().next();
        match self.source {
            Source::Elsewhere => {
                // Whole pages have an exact layout, for as long as they get new addresses.
                let is_exact = watch.is_whole_pages() && trend.regime() != Regime::Crowded;
                if watch.branching_allocs >= self.warm_up && watch.has_busy_streams() && !is_exact {
                    self.source = Source::Lanes;
                }
            }
            Source::Lanes => {
                if watch.slots_take_at_most(SLOTS_OPEN_PERCENT)
                    && (self.lanes.are_churning() || self.lanes.pages() > watch.slot_pages())
                {
                    self.lanes.give_up_holes(next);
                    self.slots.open(watch.largest(), next);
                    self.source = Source::Slots;
                } else {
                    self.lanes.keep_near(watch.peak_bytes(), watch.live_bytes(), next);
                }
            }
            Source::Slots => {
                if !watch.slots_take_at_most(SLOTS_CLOSE_PERCENT) {
                    self.slots.close();
                    self.source = Source::Lanes;
                }
            }
        }
    }

    /// Counts a free, and takes its buffer's addresses back if they came from here.
    #[inline]
    pub(super) fn give_back(&mut self, dag: &Dag, buffer: Buffer, free: NodeIndex) {
        if let Some(stream) = self.watch.as_mut().and_then(|it| it.note_free(dag, buffer, free)) {
            self.lanes.give_back(buffer, free, stream);
            self.slots.give_back(buffer, free);
        }
    }

    pub(super) fn note_whole(&mut self, buffer: Buffer) {
        self.lanes.note_whole(buffer);
    }

    /// Stops watching. If lanes were in use, it will be longer before they are tried again.
    pub(super) fn give_up(&mut self, node: NodeIndex) {
        if self.is_serving() {
            self.warm_up = self.warm_up.saturating_mul(WARM_UP_GROWTH);
        }
        self.forget_before(node);
    }

    /// Stops relying on any order among the nodes before `node`.
    pub(super) fn forget_before(&mut self, node: NodeIndex) {
        self.watch = None;
        self.source = Source::Elsewhere;
        self.lanes.restart(node);
        self.slots.close();
    }

    pub(super) fn owns(&self, address: u64) -> bool {
        self.lanes.own(address) || self.slots.ranges.supply.has(address)
    }

    pub(super) fn abandon_unused(&mut self) {
        self.lanes.abandon_unused();
        self.slots.ranges.supply.abandon_unused();
    }
}
