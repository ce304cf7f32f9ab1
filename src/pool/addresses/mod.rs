//! Virtual addresses: what is reserved, what is mapped there, and which buffers are live.
//!
//! The table of mappings mirrors the driver's, so an address has one mapping at most. Each has an
//! owner, known here only by a name of type `O`. A mapping that its owner gives up is *stale*: it
//! leaves the table at once, and the driver at the next sweep.

mod live;
mod mappings;
mod peers;
mod remap;
mod validate;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(crate) use self::live::{EscapeIndex, LiveBuffers, PieceIndex, bytes_of, escapes_touching};
pub(crate) use self::mappings::Mapping;
pub(crate) use self::peers::PeerRanges;
pub(crate) use self::remap::NewMappings;

/// The record of one reservation. It lasts while it has a handle, an occupant or a stale mapping.
struct ReservationRecord<O> {
    size: u64,
    /// How many [`Reservation`](super::Reservation)s of it exist, clones apart.
    handles: usize,
    /// Those who may map in it. More than one means clones, or graphs with the same child.
    occupants: BTreeSet<O>,
    stale_mappings: usize,
}

#[derive(Default)]
pub(crate) struct AddressSpace<O> {
    /// By base.
    reservations: BTreeMap<u64, ReservationRecord<O>>,
    reserved_bytes: u64,
    /// By address.
    mappings: BTreeMap<u64, Mapping<O>>,
    /// Garbage: mappings to unmap, and reservations to give back.
    stale: Vec<Mapping<O>>,
    abandoned: Vec<Range<u64>>,
}

impl<O: Copy + Ord> AddressSpace<O> {
    /// Records a new reservation, which has one handle.
    pub(crate) fn add_reservation(&mut self, base: u64, size: u64) {
        let occupants = BTreeSet::new();
        let record = ReservationRecord { size, handles: 1, occupants, stale_mappings: 0 };
        self.reservations.insert(base, record);
        self.reserved_bytes += size;
    }

    pub(crate) fn reserved_bytes(&self) -> u64 {
        self.reserved_bytes
    }

    pub(crate) fn reservation_count(&self) -> usize {
        self.reservations.len()
    }

    /// The reservation that contains `address`.
    pub(crate) fn reservation_at(&self, address: u64) -> Option<Range<u64>> {
        let (&base, record) = self.reservations.range(..=address).next_back()?;
        (address - base < record.size).then_some(base..base + record.size)
    }

    pub(crate) fn add_handle(&mut self, base: u64) {
        self.record_mut(base).handles += 1;
    }

    pub(crate) fn remove_handle(&mut self, base: u64) {
        self.record_mut(base).handles -= 1;
        self.abandon_if_unused(base);
    }

    pub(crate) fn occupants(&self, base: u64) -> &BTreeSet<O> {
        &self.reservations[&base].occupants
    }

    /// Whether the reservation has one handle, and no occupant but this.
    pub(crate) fn is_only(&self, base: u64, occupant: O) -> bool {
        let record = &self.reservations[&base];
        record.handles == 1 && record.occupants.iter().all(|&other| other == occupant)
    }

    pub(crate) fn add_occupant(&mut self, base: u64, occupant: O) {
        self.record_mut(base).occupants.insert(occupant);
    }

    pub(crate) fn remove_occupant(&mut self, base: u64, occupant: O) {
        self.record_mut(base).occupants.remove(&occupant);
        self.abandon_if_unused(base);
    }

    pub(crate) fn has_garbage(&self) -> bool {
        !(self.stale.is_empty() && self.abandoned.is_empty())
    }

    /// Hands the abandoned reservations to a sweeper.
    pub(crate) fn take_abandoned(&mut self) -> Vec<Range<u64>> {
        std::mem::take(&mut self.abandoned)
    }

    /// Lists reservations again that the driver would not take back.
    pub(crate) fn return_abandoned(&mut self, reservations: Vec<Range<u64>>) {
        self.abandoned.extend(reservations);
    }

    fn base_of(&self, mapping: &Mapping<O>) -> u64 {
        self.reservation_at(mapping.addresses().start).expect("a mapping is reserved").start
    }

    fn record_mut(&mut self, base: u64) -> &mut ReservationRecord<O> {
        self.reservations.get_mut(&base).expect("a reservation outlasts its users")
    }

    fn abandon_if_unused(&mut self, base: u64) {
        let record = &self.reservations[&base];
        if record.is_unused() {
            // The record goes first: once the driver has the addresses back, it may hand them out again.
            self.abandoned.push(base..base + record.size);
            self.reserved_bytes -= record.size;
            self.reservations.remove(&base);
        }
    }
}

impl<O> ReservationRecord<O> {
    fn is_unused(&self) -> bool {
        self.handles == 0 && self.occupants.is_empty() && self.stale_mappings == 0
    }
}
