//! Buffers by address, where many have used the same addresses in turn.
//!
//! Each buffer is filed under its *pivot*: the byte in it whose address has the most trailing
//! zeros. An address has one candidate pivot for each power of two. Buffers with the same pivot
//! overlap, so in a sound plan they live one after another, and bisection finds the one for a node.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::build::Record;

/// The buffers that have one pivot, oldest first, and the addresses they cover together.
#[derive(Debug)]
pub(super) struct Pile {
    pub(super) slots: SmallVec<[u32; 4]>,
    pub(super) first: u64,
    pub(super) last: u64,
}

#[derive(Debug, Default)]
pub(super) struct Lookup {
    piles: BTreeMap<u64, Pile>,
    /// The lowest set bit of every pivot.
    levels: u64,
}

/// The first byte of a buffer, its last, and its pivot.
fn extent(record: &Record) -> (u64, u64, u64) {
    let (first, last) = (record.buffer.address, record.buffer.end() - 1);
    let pivot = match first.checked_sub(1) {
        Some(before) => last & (u64::MAX << (before ^ last).ilog2()),
        None => 0,
    };
    (first, last, pivot)
}

impl Lookup {
    pub(super) fn insert(&mut self, slot: u32, record: &Record) {
        let (first, last, pivot) = extent(record);
        self.levels |= pivot & pivot.wrapping_neg();
        let pile = self.piles.entry(pivot).or_insert(Pile { slots: SmallVec::new(), first, last });
        pile.slots.push(slot);
        (pile.first, pile.last) = (pile.first.min(first), pile.last.max(last));
    }

    /// Removes a buffer that has no free.
    pub(super) fn remove(&mut self, slot: u32, records: &[Record]) {
        let (_, _, pivot) = extent(&records[slot as usize]);
        let pile = self.piles.remove(&pivot).into_iter().flat_map(|pile| pile.slots);
        for other in pile.filter(|&other| other != slot) {
            self.insert(other, &records[other as usize]);
        }
    }

    /// The piles in which some buffer has the byte at `address`.
    pub(super) fn over(&self, address: u64) -> impl Iterator<Item = &Pile> {
        let bits = (0..u64::BITS).map(|level| 1u64 << level).filter(|bit| self.levels & bit != 0);
        let pivots = bits.map(move |bit| address & bit.wrapping_neg() | bit).chain([0]);
        let piles = pivots.filter_map(|pivot| self.piles.get(&pivot));
        piles.filter(move |pile| (pile.first..=pile.last).contains(&address))
    }

    /// The piles in which some buffer has a byte from `first` to `last`. A pile may come twice.
    pub(super) fn touching(&self, first: u64, last: u64) -> impl Iterator<Item = &Pile> {
        let inside = self.piles.range(first..=last).map(|(_, pile)| pile);
        self.over(first).chain(inside).chain(self.over(last))
    }
}
