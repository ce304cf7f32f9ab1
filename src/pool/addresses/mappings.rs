//! The table of mappings, and the stale ones on their way out of the driver.

use std::ops::Range;

use super::AddressSpace;
use crate::pool::pages::ChunkKey;

/// One chunk at one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mapping<O> {
    address: u64,
    size: u64,
    chunk: ChunkKey,
    owner: O,
}

impl<O: Copy> Mapping<O> {
    pub(crate) fn new(address: u64, size: u64, chunk: ChunkKey, owner: O) -> Self {
        Self { address, size, chunk, owner }
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.size
    }

    pub(crate) fn chunk(&self) -> ChunkKey {
        self.chunk
    }

    pub(crate) fn owner(&self) -> O {
        self.owner
    }
}

impl<O: Copy + Ord> AddressSpace<O> {
    /// The mapping that contains `address`.
    pub(crate) fn mapping_at(&self, address: u64) -> Option<&Mapping<O>> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        mapping.addresses().contains(&address).then_some(mapping)
    }

    /// The mappings that touch `range`, in order.
    pub(crate) fn mappings_in(&self, range: Range<u64>) -> impl Iterator<Item = &Mapping<O>> {
        let first = self.mapping_at(range.start).map_or(range.start, Mapping::address);
        self.mappings.range(first..range.end).map(|(_, mapping)| mapping)
    }

    /// Makes the mapping that starts at `address` stale, if `owner` has one. No work may be using it.
    pub(crate) fn discard_mapping(&mut self, address: u64, owner: O) {
        let Some(&mapping) = self.mappings.get(&address).filter(|it| it.owner == owner) else {
            return;
        };
        self.mappings.remove(&address);
        self.record_mut(self.base_of(&mapping)).stale_mappings += 1;
        self.stale.push(mapping);
    }

    /// Nothing may be mapped in a reservation while this holds.
    pub(crate) fn has_stale_mappings(&self, base: u64) -> bool {
        self.reservations[&base].stale_mappings > 0
    }

    /// Hands the stale mappings to a sweeper, who must report on each.
    pub(crate) fn take_stale(&mut self) -> Vec<Mapping<O>> {
        std::mem::take(&mut self.stale)
    }

    pub(crate) fn note_unmapped(&mut self, mapping: &Mapping<O>) {
        let base = self.base_of(mapping);
        self.record_mut(base).stale_mappings -= 1;
        self.abandon_if_unused(base);
    }

    /// Lists mappings again that the driver would not unmap.
    pub(crate) fn return_stale(&mut self, mappings: Vec<Mapping<O>>) {
        self.stale.extend(mappings);
    }
}
