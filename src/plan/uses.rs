//! Which buffer an address means, and whether a node may use it.

use super::index::RecordIndex;
use super::records::BufferRecord;
use super::{Buffer, Error, NodeId, Plan};

/// The last byte of a range. An empty range stands for the byte at its address.
fn last_byte(address: u64, len: u64) -> u64 {
    address.saturating_add(len.saturating_sub(1))
}

fn holds(record: &BufferRecord, first: u64, last: u64) -> bool {
    record.buffer.address <= first && last < record.buffer.end()
}

impl Plan {
    /// The newest buffer that starts at `address` and has no free node, else the newest that starts there.
    #[inline]
    pub fn buffer_at(&self, address: u64) -> Option<Buffer> {
        Some(self.records[self.records.starting_at(address)?].buffer)
    }

    /// The newest buffer that holds all `len` bytes at `address`, padding not counted.
    pub fn buffer_holding(&self, address: u64, len: u64) -> Option<Buffer> {
        let last = last_byte(address, len);
        let piles = self.records.lookup().over(address).filter(|pile| last <= pile.last);
        let mut piles: Vec<_> = piles.map(|pile| &pile.records).collect();
        // The newest buffer usually answers, and then no other pile is scanned.
        piles.sort_unstable_by(|a, b| b.last().cmp(&a.last()));
        let mut best = None;
        for pile in piles {
            let mut newer = pile.iter().rev().take_while(|&&index| Some(index) > best);
            let found = newer.find(|&&index| holds(&self.records[index], address, last));
            best = found.copied().or(best);
        }
        best.map(|index| self.records[index].buffer)
    }

    /// The buffer that `node` would use through `len` bytes at `address`, or `None` if they touch
    /// no buffer of this plan. It fails unless one buffer holds them all, is allocated before
    /// `node`, and is freed after it or never.
    pub fn check_use(&self, node: NodeId, address: u64, len: u64) -> Result<Option<Buffer>, Error> {
        let user = self.dag.find(node)?;
        let last = last_byte(address, len);
        let record = |index: &RecordIndex| &self.records[*index];
        let precedes = |a, b| a != b && self.dag.reaches(a, b);
        let allocated = |record: &BufferRecord| precedes(record.buffer.node.index, user);
        let late_free = |record: &BufferRecord| record.free().filter(|&free| !precedes(user, free));
        let live = |record: &BufferRecord| allocated(record) && late_free(record).is_none();

        for pile in self.records.lookup().over(address) {
            let begun = pile.records.partition_point(|index| allocated(record(index)));
            let latest = pile.records[..begun].last().map(record);
            if let Some(found) = latest.filter(|found| holds(found, address, last) && live(found)) {
                return Ok(Some(found.buffer));
            }
        }

        // Bisection takes buffers to live in the order they were made, which edits can undo. Look
        // at them all, for one that serves or else the one that the caller most likely meant.
        let near = self
            .records
            .lookup()
            .touching(address, last)
            .flat_map(|pile| &pile.records)
            .map(record);
        let touched =
            near.filter(|near| near.buffer.address <= last && address < near.buffer.end());
        let Some(meant) = touched
            .max_by_key(|it| (live(it), holds(it, address, last), allocated(it), it.buffer.node))
        else {
            return Ok(None);
        };
        let (user, buffer) = (node, meant.buffer);
        if !holds(meant, address, last) {
            Err(Error::OutOfBounds { user, address, len, buffer })
        } else if !allocated(meant) {
            Err(Error::UseBeforeAlloc { user, buffer })
        } else if let Some(free) = late_free(meant) {
            Err(Error::UseAfterFree { user, buffer, free: self.dag.id(free) })
        } else {
            Ok(Some(buffer))
        }
    }
}
