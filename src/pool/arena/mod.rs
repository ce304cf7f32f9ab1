//! The arena's books: where eager buffers lie, and which work must precede the reuse of an address.
//!
//! Nothing here takes memory or calls a driver. The arena gets memory in *spans*: runs of pages that
//! the rest of the pool knows as backings, and that are known here only by a name of type `B`.
//!
//! | Part | Is |
//! |---|---|
//! | Region | One of the arena's reservations |
//! | Hole | Addresses with no buffer. An allocation takes the best fit, whatever memory lies there |
//! | Hazard | Addresses that earlier work may still be using, with the fences after that work |
//! | Span | Pages that get and give up their memory together. It is *held* while it has that memory |
//!
//! A free leaves its spans held, so the next allocation there visits none of them. Spans that lie
//! wholly in a hole are let go only when somebody asks for memory.

mod backlog;
mod buffers;
mod hazards;
mod holes;
mod recent;
mod search;
mod sorted;
mod spans;
mod validate;

use std::ops::Range;
use std::sync::Arc;

use self::buffers::Buffers;
pub(crate) use self::buffers::EagerBuffer;
use self::hazards::Hazards;
use self::holes::Holes;
use self::recent::RecentFree;
pub(crate) use self::search::Search;
use self::sorted::SortedMap;
use self::spans::Spans;
use super::fences::{Fence, Queue};
use crate::{Error, Result};

/// Eager buffers are aligned and padded to this, as a graph's are.
pub(crate) const ALIGNMENT: u64 = 512;

/// Which buffers a region is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Zone {
    /// Those of up to half a page. Among larger ones, each would break up a hole for its lifetime.
    Small,
    Large,
    /// One buffer, with which the region goes.
    Private,
}

/// One of the arena's reservations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) base: u64,
    pub(crate) end: u64,
    pub(crate) zone: Zone,
    /// It is one span, in one mapping.
    pub(crate) is_whole: bool,
}

/// Addresses for one buffer.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) bytes: Range<u64>,
    pub(crate) region: Region,
}

#[derive(Default)]
pub(crate) struct Arena<B> {
    /// By base.
    regions: SortedMap<u64, Region>,
    buffers: Buffers,
    /// Oldest first.
    recent_frees: Vec<RecentFree>,
    holes: Holes,
    holes_made: u64,
    hazards: Hazards,
    spans: Spans<B>,
    /// Those of all buffers.
    visitors: usize,
    /// The sizes of the live buffers, imports aside, and the most that those have been.
    live_bytes: u64,
    peak_live_bytes: u64,
}

impl<B: Copy> Arena<B> {
    pub(crate) fn add_region(&mut self, region: Region) {
        self.regions.insert(region.base, region);
        self.holes.insert(region.base..region.end, region);
    }

    /// Whether `address` is in one of its regions, or in an imported buffer.
    pub(crate) fn contains(&self, address: u64) -> bool {
        let region = self.regions.at_or_below(address);
        region.is_some_and(|(_, region)| address < region.end) || self.buffer_at(address).is_some()
    }

    /// Takes a place out of its hole. It must become a buffer, or be given back.
    pub(crate) fn take_place(&mut self, place: &Place) {
        self.holes.remove(&place.bytes);
    }

    pub(crate) fn give_back(&mut self, place: Place) {
        self.holes.insert(place.bytes.clone(), place.region);
        self.holes_made += 1;
        self.spans.note_new_hole(place.bytes);
    }

    pub(crate) fn add_buffer(
        &mut self,
        bytes: Range<u64>,
        region: Option<Region>,
        label: Option<Arc<str>>,
        queue: Queue,
    ) {
        let buffer = EagerBuffer {
            size: bytes.end - bytes.start,
            label,
            region,
            stream: queue.id(),
            holes_before: self.holes_made,
            ..EagerBuffer::default()
        };
        if region.is_some() {
            self.count_live(buffer.size);
        }
        self.buffers.insert(bytes.start, buffer);
    }

    fn count_live(&mut self, size: u64) {
        self.live_bytes += size;
        self.peak_live_bytes = self.peak_live_bytes.max(self.live_bytes);
    }

    pub(crate) fn live_bytes(&self) -> u64 {
        self.live_bytes
    }

    pub(crate) fn peak_live_bytes(&self) -> u64 {
        self.peak_live_bytes
    }

    pub(crate) fn reset_peak_live_bytes(&mut self) {
        self.peak_live_bytes = self.live_bytes;
    }

    /// The buffer that contains `address`, with its start.
    pub(crate) fn buffer_at(&self, address: u64) -> Option<(u64, &EagerBuffer)> {
        let (start, buffer) = self.buffers.at_or_below(address)?;
        (address - start < buffer.size && !buffer.is_freed).then_some((start, buffer))
    }

    /// The buffer that contains all of `bytes`, which start in the arena.
    pub(crate) fn find_buffer(&self, bytes: &Range<u64>) -> Result<(u64, &EagerBuffer)> {
        let address = bytes.start;
        let (start, buffer) = self.buffer_at(address).ok_or(Error::NotLive { address })?;
        if bytes.end > start + buffer.size {
            let (len, size) = (bytes.end - address, buffer.size);
            return Err(Error::OutOfBounds { address, len, start, size });
        }
        Ok((start, buffer))
    }

    pub(crate) fn buffers(&self) -> impl Iterator<Item = (u64, &EagerBuffer)> {
        self.buffers.iter().filter(|(_, buffer)| !buffer.is_freed)
    }

    /// As [`Self::free`], and its addresses are a hole at once.
    pub(crate) fn remove_buffer(&mut self, start: u64, fence: Fence) {
        let buffer = self.buffers.remove(start).expect("the buffer was found");
        let Some(region) = buffer.region else { return };
        if !buffer.is_freed {
            self.live_bytes -= buffer.size;
        }
        let bytes = start..start + buffer.size.next_multiple_of(ALIGNMENT);
        for visit in buffer.visits.iter() {
            self.hazards.add(&bytes, visit.clone());
        }
        self.hazards.add(&bytes, buffer.last_free);
        self.hazards.add(&bytes, fence);
        self.give_back(Place { bytes, region });
    }

    /// The fences after the work of earlier buffers where this one lies.
    pub(crate) fn work_before(&self, buffer: &Range<u64>) -> impl Iterator<Item = &Fence> {
        let (_, record) = self.buffer_at(buffer.start).expect("the buffer was found");
        self.hazards.on(buffer).chain([&record.last_free])
    }

    pub(crate) fn hazards(&self) -> &Hazards {
        &self.hazards
    }

    pub(crate) fn hazards_mut(&mut self) -> &mut Hazards {
        &mut self.hazards
    }

    pub(crate) fn begin_visit(&mut self, start: u64) {
        self.visited(start).visitors += 1;
        self.visitors += 1;
    }

    pub(crate) fn note_visit(&mut self, start: u64, fence: &Fence) {
        self.visited(start).visits.add(fence);
    }

    pub(crate) fn end_visit(&mut self, start: u64) {
        self.visited(start).visitors -= 1;
        self.visitors -= 1;
    }

    pub(crate) fn has_visitors(&self) -> bool {
        self.visitors > 0
    }

    fn visited(&mut self, start: u64) -> &mut EagerBuffer {
        self.buffers.get_mut(start).expect("a buffer outlasts its visitors")
    }
}
