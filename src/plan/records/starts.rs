//! Buffers by the address at which they start.

use rustc_hash::FxHashMap;

use super::{BufferRecord, Fate, RecordList};
use crate::plan::index::{IndexVec, RecordIndex};

/// The buffers that start at one address.
#[derive(Clone, Copy, Debug)]
struct Start {
    newest: RecordIndex,
    /// How many of them escape.
    escaping: u32,
}

#[derive(Debug, Default)]
pub(super) struct Starts {
    by_address: FxHashMap<u64, Start>,
    /// For each record, the one before it at its address, or itself.
    previous: IndexVec<RecordIndex, RecordIndex>,
}

impl Starts {
    pub(super) fn of(records: &RecordList) -> Self {
        let mut starts = Self::default();
        starts.by_address.reserve(records.len());
        for record in records.values() {
            starts.push(record);
        }
        starts
    }

    /// Adds the next record.
    #[inline]
    pub(super) fn push(&mut self, record: &BufferRecord) {
        let newest = self.previous.next_index();
        let start =
            self.by_address.entry(record.buffer.address).or_insert(Start { newest, escaping: 0 });
        self.previous.push(start.newest);
        start.newest = newest;
        start.escaping += u32::from(record.fate == Fate::Escapes);
    }

    /// Call when a buffer has begun to escape, or has ceased to.
    #[inline]
    pub(super) fn note_new_fate(&mut self, record: &BufferRecord) {
        let start = self.by_address.get_mut(&record.buffer.address).expect("it was pushed");
        match record.fate {
            Fate::Escapes => start.escaping += 1,
            Fate::FreedBy(_) | Fate::Removed => start.escaping -= 1,
        }
    }

    /// The newest buffer there that escapes, else the newest.
    #[inline]
    pub(super) fn find(&self, address: u64, records: &RecordList) -> Option<RecordIndex> {
        let start = self.by_address.get(&address)?;
        if records[start.newest].fate == Fate::Escapes {
            return Some(start.newest);
        }
        let before = |&index: &RecordIndex| Some(self.previous[index]).filter(|&it| it != index);
        std::iter::successors(Some(start.newest), before).find(|&index| match records[index].fate {
            Fate::Escapes => true,
            Fate::FreedBy(_) => start.escaping == 0,
            Fate::Removed => false,
        })
    }
}
