//! Buffers by address, where many have used the same addresses in turn.
//!
//! Each buffer is filed under its *pivot*: the byte in it whose address has the most trailing
//! zeros. An address has one candidate pivot for each power of two. Buffers with the same pivot
//! overlap, so in a sound plan they live one after another, and bisection finds the one for a node.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{Fate, RecordList};
use crate::plan::Buffer;
use crate::plan::index::RecordIndex;

/// The buffers that have one pivot, oldest first, and the addresses they cover together.
#[derive(Debug)]
pub(in crate::plan) struct Pile {
    pub(in crate::plan) records: SmallVec<[RecordIndex; 4]>,
    first: u64,
    pub(in crate::plan) last: u64,
}

#[derive(Debug, Default)]
pub(in crate::plan) struct Lookup {
    piles: BTreeMap<u64, Pile>,
    /// The lowest set bit of every pivot.
    levels: u64,
}

/// The first byte of a buffer, its last, and its pivot.
fn extent(buffer: &Buffer) -> (u64, u64, u64) {
    let (first, last) = (buffer.address, buffer.end() - 1);
    let pivot = match first.checked_sub(1) {
        Some(before) => last & (u64::MAX << (before ^ last).ilog2()),
        None => 0,
    };
    (first, last, pivot)
}

impl Lookup {
    pub(super) fn of(records: &RecordList) -> Self {
        let mut lookup = Self::default();
        for (index, record) in records.iter().filter(|(_, record)| record.fate != Fate::Removed) {
            lookup.insert(index, &record.buffer);
        }
        lookup
    }

    pub(super) fn insert(&mut self, index: RecordIndex, buffer: &Buffer) {
        let (first, last, pivot) = extent(buffer);
        self.levels |= pivot & pivot.wrapping_neg();
        let pile =
            self.piles.entry(pivot).or_insert(Pile { records: SmallVec::new(), first, last });
        debug_assert!(pile.records.last() < Some(&index), "a pile is oldest first");
        pile.records.push(index);
        pile.first = pile.first.min(first);
        pile.last = pile.last.max(last);
    }

    /// Its pile is made anew, since the rest may cover fewer addresses.
    pub(super) fn remove(&mut self, index: RecordIndex, records: &RecordList) {
        let (_, _, pivot) = extent(&records[index].buffer);
        let pile = self.piles.remove(&pivot).expect("it was inserted");
        for other in pile.records.into_iter().filter(|&other| other != index) {
            self.insert(other, &records[other].buffer);
        }
    }

    /// The piles in which some buffer has the byte at `address`.
    pub(in crate::plan) fn over(&self, address: u64) -> impl Iterator<Item = &Pile> {
        let without_lowest = |&levels: &u64| Some(levels & levels.wrapping_sub(1));
        let rests = std::iter::successors(Some(self.levels), without_lowest);
        let bits = rests.take_while(|&rest| rest != 0).map(|rest| rest & rest.wrapping_neg());
        let pivots = bits.map(move |bit| address & bit.wrapping_neg() | bit).chain([0]);
        let piles = pivots.filter_map(|pivot| self.piles.get(&pivot));
        piles.filter(move |pile| (pile.first..=pile.last).contains(&address))
    }

    /// The piles in which some buffer has a byte from `first` to `last`. A pile may come twice.
    pub(in crate::plan) fn touching(&self, first: u64, last: u64) -> impl Iterator<Item = &Pile> {
        let inside = self.piles.range(first..=last).map(|(_, pile)| pile);
        self.over(first).chain(inside).chain(self.over(last))
    }
}
