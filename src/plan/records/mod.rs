//! A plan's buffers, and the indexes that find them by address.

mod lookup;
mod starts;

use std::ops::Index;
use std::sync::OnceLock;

use super::Buffer;
use super::index::{IndexVec, NodeIndex, RecordIndex};
use lookup::Lookup;
use starts::Starts;

/// What becomes of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// It has no free node, or none yet.
    Escapes,
    FreedBy(NodeIndex),
    /// Its alloc node was removed. The record stays, so that the others keep their indices.
    Removed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BufferRecord {
    pub(super) buffer: Buffer,
    pub(super) fate: Fate,
    pub(super) whole: bool,
}

impl BufferRecord {
    pub(super) fn free(&self) -> Option<NodeIndex> {
        match self.fate {
            Fate::FreedBy(free) => Some(free),
            Fate::Escapes | Fate::Removed => None,
        }
    }
}

type RecordList = IndexVec<RecordIndex, BufferRecord>;

#[derive(Debug, Default)]
pub(super) struct BufferRecords {
    list: RecordList,
    /// Each is built by the first search that needs it, and kept current from then on.
    starts: OnceLock<Starts>,
    lookup: OnceLock<Lookup>,
}

impl BufferRecords {
    pub(super) fn fork(&self) -> Self {
        Self { list: self.list.clone(), ..Self::default() }
    }

    /// How many buffers were ever made.
    pub(super) fn made(&self) -> usize {
        self.list.len()
    }

    /// The records of the buffers that were not removed, oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = &BufferRecord> {
        self.list.values().iter().filter(|record| record.fate != Fate::Removed)
    }

    #[inline]
    pub(super) fn push(&mut self, buffer: Buffer) -> RecordIndex {
        let record = BufferRecord { buffer, fate: Fate::Escapes, whole: false };
        let index = self.list.push(record);
        if let Some(lookup) = self.lookup.get_mut() {
            lookup.insert(index, &buffer);
        }
        if let Some(starts) = self.starts.get_mut() {
            starts.push(&record);
        }
        index
    }

    /// An escaping buffer may be freed or removed, and a freed one may escape again.
    #[inline]
    pub(super) fn set_fate(&mut self, index: RecordIndex, fate: Fate) {
        let record = &mut self.list[index];
        debug_assert!(record.fate != Fate::Removed);
        debug_assert!((record.fate == Fate::Escapes) != (fate == Fate::Escapes));
        record.fate = fate;
        if let Some(starts) = self.starts.get_mut() {
            starts.note_new_fate(record);
        }
        if fate == Fate::Removed
            && let Some(lookup) = self.lookup.get_mut()
        {
            lookup.remove(index, &self.list);
        }
    }

    pub(super) fn mark_whole(&mut self, index: RecordIndex) {
        self.list[index].whole = true;
    }

    /// The newest escaping buffer that starts at `address`, else the newest that starts there.
    #[inline]
    pub(super) fn starting_at(&self, address: u64) -> Option<RecordIndex> {
        self.starts.get_or_init(|| Starts::of(&self.list)).find(address, &self.list)
    }

    pub(super) fn lookup(&self) -> &Lookup {
        self.lookup.get_or_init(|| Lookup::of(&self.list))
    }
}

impl Index<RecordIndex> for BufferRecords {
    type Output = BufferRecord;

    fn index(&self, index: RecordIndex) -> &BufferRecord {
        &self.list[index]
    }
}
