//! The arena's buffers, by address.

use std::sync::Arc;

use slotmap::{DefaultKey, SlotMap};

use super::Region;
use super::sorted::SortedMap;
use crate::pool::fences::{Fence, Fences};

#[derive(Default)]
pub(crate) struct EagerBuffer {
    pub(crate) size: u64,
    pub(crate) label: Option<Arc<str>>,
    /// None if it is another process's memory.
    pub(crate) region: Option<Region>,
    /// After the work that the pool was told uses it.
    pub(crate) visits: Fences,
    /// Threads that are enqueueing such work, which `visits` does not yet cover.
    pub(super) visitors: usize,
    /// The id of the stream that allocated it.
    pub(super) stream: Option<u64>,
    /// The arena's count of holes made, when it was placed.
    pub(super) holes_before: u64,
    /// After the last free here, if that never became a hazard.
    pub(super) last_free: Fence,
    /// It is one of the recent frees.
    pub(super) is_freed: bool,
}

impl EagerBuffer {
    pub(crate) fn has_visitors(&self) -> bool {
        self.visitors > 0
    }
}

/// The records stay where they are, so that a change of the order moves little.
#[derive(Default)]
pub(super) struct Buffers {
    by_start: SortedMap<u64, DefaultKey>,
    records: SlotMap<DefaultKey, EagerBuffer>,
}

impl Buffers {
    pub(super) fn insert(&mut self, start: u64, buffer: EagerBuffer) {
        self.by_start.insert(start, self.records.insert(buffer));
    }

    pub(super) fn remove(&mut self, start: u64) -> Option<EagerBuffer> {
        self.records.remove(self.by_start.remove(start)?)
    }

    pub(super) fn get_mut(&mut self, start: u64) -> Option<&mut EagerBuffer> {
        self.records.get_mut(self.by_start.get(start)?)
    }

    /// The last that starts at or below `address`, with its start.
    pub(super) fn at_or_below(&self, address: u64) -> Option<(u64, &EagerBuffer)> {
        self.by_start.at_or_below(address).map(|(start, key)| (start, &self.records[key]))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, &EagerBuffer)> {
        self.by_start.iter().map(|(start, key)| (start, &self.records[key]))
    }
}
