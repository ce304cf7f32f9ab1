//! Buffers by the address at which they start.

use rustc_hash::FxHashMap;

use super::build::Record;

#[derive(Clone, Copy, Debug)]
struct Start {
    newest: u32,
    /// How many of the buffers there have no free.
    open: u32,
}

#[derive(Debug)]
pub(super) struct Starts {
    by_address: FxHashMap<u64, Start>,
    /// For each record, the one before it at its address, or itself.
    previous: Vec<u32>,
}

impl Starts {
    pub(super) fn of(records: &[Record]) -> Self {
        let mut starts = Self { by_address: FxHashMap::default(), previous: Vec::new() };
        starts.by_address.reserve(records.len());
        records.iter().for_each(|record| starts.push(record));
        starts
    }

    /// Adds the next record.
    pub(super) fn push(&mut self, record: &Record) {
        let newest = self.previous.len() as u32;
        let start =
            self.by_address.entry(record.buffer.address).or_insert(Start { newest, open: 0 });
        self.previous.push(std::mem::replace(&mut start.newest, newest));
        start.open += u32::from(record.is_open());
    }

    /// Call when a record has become open, or has ceased to be.
    pub(super) fn toggle(&mut self, record: &Record) {
        let start = self.by_address.get_mut(&record.buffer.address).expect("it was pushed");
        start.open = if record.is_open() { start.open + 1 } else { start.open - 1 };
    }

    /// The newest buffer there that has no free, else the newest.
    pub(super) fn find(&self, address: u64, records: &[Record]) -> Option<u32> {
        let start = self.by_address.get(&address)?;
        let before = |&slot: &u32| Some(self.previous[slot as usize]).filter(|&it| it != slot);
        std::iter::successors(Some(start.newest), before).find(|&slot| {
            let record = &records[slot as usize];
            if start.open > 0 { record.is_open() } else { !record.removed }
        })
    }
}
