//! The plan itself, and adding nodes to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::addresses::Addresses;
use super::dag::Dag;
use super::index::{IndexVec, NodeIndex, RecordIndex};
use super::records::{BufferRecords, Fate};
use super::reservations::KnownReservations;
use super::{
    ADDRESS_LIMIT, ALIGNMENT, AddressNeed, Buffer, Error, MAX_BUFFER_BYTES, NodeId, Policy,
};

/// What a node does, and to which buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NodeRole {
    Work,
    Empty,
    Alloc(RecordIndex),
    Free(RecordIndex),
}

/// A graph of alloc, free, work and empty nodes, with an address for each buffer.
///
/// A call that fails changes nothing. See the [module](super) for an example.
#[derive(Debug)]
pub struct Plan {
    page_size: u64,
    policy: Policy,
    pub(super) dag: Dag,
    pub(super) roles: IndexVec<NodeIndex, NodeRole>,
    pub(super) records: BufferRecords,
    pub(super) reservations: KnownReservations,
    pub(super) labels: BTreeMap<RecordIndex, Arc<str>>,
    pub(super) addresses: Addresses,
}

static_assertions::assert_impl_all!(Plan: Send, Sync);

impl Plan {
    /// An empty plan. `page_size` is the granularity of mappings: a power of two from 512 bytes to 1 GiB.
    pub fn new(page_size: u64, policy: Policy) -> Result<Plan, Error> {
        if !page_size.is_power_of_two() || !(ALIGNMENT..=1 << 30).contains(&page_size) {
            return Err(Error::BadPageSize { page_size });
        }
        Ok(Plan {
            page_size,
            policy,
            dag: Dag::new(),
            roles: IndexVec::default(),
            records: BufferRecords::default(),
            reservations: KnownReservations::new(page_size),
            labels: BTreeMap::new(),
            addresses: Addresses::new(page_size, policy),
        })
    }

    /// The granularity of mappings, in bytes.
    pub fn page_size(&self) -> u64 {
        self.page_size
    }

    /// How its buffers share memory.
    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// A plan with the same nodes, ids and buffers. Its later buffers lie in reservations of its
    /// own, and neither plan accepts the nodes that the other makes from now on.
    pub fn fork(&self) -> Plan {
        Plan {
            page_size: self.page_size,
            policy: self.policy,
            dag: self.dag.fork(),
            roles: self.roles.clone(),
            records: self.records.fork(),
            reservations: self.reservations.clone(),
            labels: self.labels.clone(),
            addresses: Addresses::new(self.page_size, self.policy),
        }
    }

    /// Adds a node that runs something.
    pub fn add_work(&mut self, deps: &[NodeId]) -> Result<NodeId, Error> {
        self.dag.admit(deps)?;
        Ok(self.push(deps, NodeRole::Work))
    }

    /// Adds a node that only orders others.
    pub fn add_empty(&mut self, deps: &[NodeId]) -> Result<NodeId, Error> {
        self.dag.admit(deps)?;
        Ok(self.push(deps, NodeRole::Empty))
    }

    /// Adds an alloc node, and gives its buffer a final address, aligned and padded to 512 bytes.
    ///
    /// When the plan needs more addresses it calls `reserve` with a number of bytes, always whole
    /// pages, and expects the page-aligned base of a new reservation. No buffer or mapping spans
    /// two reservations. [`AddressCounter`](super::AddressCounter) serves where there is no device.
    pub fn add_alloc<E: From<Error>>(
        &mut self,
        deps: &[NodeId],
        size: u64,
        reserve: impl FnMut(u64) -> Result<u64, E>,
    ) -> Result<Buffer, E> {
        self.add_aligned_alloc(deps, size, ALIGNMENT, reserve)
    }

    /// As [`Self::add_alloc`], at a multiple of `alignment`: a power of two up to the page size.
    pub fn add_aligned_alloc<E: From<Error>>(
        &mut self,
        deps: &[NodeId],
        size: u64,
        alignment: u64,
        mut reserve: impl FnMut(u64) -> Result<u64, E>,
    ) -> Result<Buffer, E> {
        self.add_alloc_from(deps, size, alignment, |need| Ok((reserve(need.wanted)?, need.wanted)))
    }

    /// The same, where `reserve` returns a base and any size that meets the need.
    pub(crate) fn add_alloc_from<E: From<Error>>(
        &mut self,
        deps: &[NodeId],
        size: u64,
        alignment: u64,
        mut reserve: impl FnMut(AddressNeed) -> Result<(u64, u64), E>,
    ) -> Result<Buffer, E> {
        check_size(size)?;
        check_alignment(alignment, self.page_size)?;
        self.dag.admit(deps)?;
        let reserve = |need| {
            let (base, bytes) = reserve(need)?;
            self.reservations.add(base, bytes)?;
            Ok::<_, E>(base..base + bytes)
        };
        let address = self.addresses.take_aligned(&self.dag, deps, size, alignment, reserve)?;
        Ok(self.push_alloc(deps, address, size))
    }

    /// Adds an alloc node whose address, a multiple of 512, was fixed elsewhere.
    ///
    /// It may overlap other buffers; [`layout`](Self::layout) verifies that those are ordered. Tell
    /// the plan of its reservation with [`note_reservation`](Self::note_reservation).
    pub fn add_alloc_at(
        &mut self,
        deps: &[NodeId],
        address: u64,
        size: u64,
    ) -> Result<Buffer, Error> {
        check_size(size)?;
        self.dag.admit(deps)?;
        if !address.is_multiple_of(ALIGNMENT)
            || address > ADDRESS_LIMIT - size
            || self.reservations.cuts(address, address + size)
        {
            return Err(Error::BadAddress { address, size });
        }
        self.addresses.avoid(address, self.dag.next_index());
        Ok(self.push_alloc(deps, address, size))
    }

    /// Declares a reservation made elsewhere, so that no mapping crosses its edges. Declaring the
    /// same one again does nothing.
    pub fn note_reservation(&mut self, base: u64, size: u64) -> Result<(), Error> {
        if self.reservations.has(base, size) {
            return Ok(());
        }
        self.reservations.add(base, size)
    }

    /// Adds the node that frees the buffer of the alloc node `buffer`, which must precede it.
    pub fn add_free(&mut self, deps: &[NodeId], buffer: NodeId) -> Result<NodeId, Error> {
        let (record, buffer) = self.admit_free(deps, buffer)?;
        if !self.follows_alloc(deps, buffer) {
            return Err(Error::FreeBeforeAlloc { buffer });
        }
        let free = self.push_free(deps, record);
        self.addresses.give_back(buffer, free.index);
        Ok(free)
    }

    /// As [`Self::add_free`], where the edge from the alloc may come later. A layout fails if it has not.
    pub(crate) fn add_free_in_any_order(
        &mut self,
        deps: &[NodeId],
        buffer: NodeId,
    ) -> Result<NodeId, Error> {
        let (record, buffer) = self.admit_free(deps, buffer)?;
        let is_ordered = self.follows_alloc(deps, buffer);
        let free = self.push_free(deps, record);
        if is_ordered {
            self.addresses.give_back(buffer, free.index);
        } else {
            self.addresses.expect_edge(buffer, free.index);
        }
        Ok(free)
    }

    fn follows_alloc(&self, deps: &[NodeId], buffer: Buffer) -> bool {
        let follows = |dep: &NodeId| self.dag.reaches(buffer.node.index, dep.index);
        deps.contains(&buffer.node) || deps.iter().any(follows)
    }

    fn push_free(&mut self, deps: &[NodeId], record: RecordIndex) -> NodeId {
        let free = self.push(deps, NodeRole::Free(record));
        self.records.set_fate(record, Fate::FreedBy(free.index));
        free
    }

    #[inline]
    fn admit_free(&self, deps: &[NodeId], buffer: NodeId) -> Result<(RecordIndex, Buffer), Error> {
        self.dag.admit(deps)?;
        let record = self.record_of(buffer)?;
        let buffer = self.records[record].buffer;
        if let Some(free) = self.records[record].free() {
            return Err(Error::DoubleFree { buffer, free: self.dag.id(free) });
        }
        Ok((record, buffer))
    }

    /// Asks that the pages of this alloc node's buffer lie in a single mapping, on a piece marked
    /// [`whole`](super::Piece::whole). That costs memory, so mark few.
    pub fn keep_whole(&mut self, buffer: NodeId) -> Result<(), Error> {
        let record = self.record_of(buffer)?;
        if !self.records[record].whole {
            self.records.mark_whole(record);
            self.addresses.note_whole(self.records[record].buffer);
        }
        Ok(())
    }

    fn push(&mut self, deps: &[NodeId], role: NodeRole) -> NodeId {
        let index = self.roles.push(role);
        debug_assert_eq!(index, self.dag.next_index());
        self.dag.push(deps)
    }

    fn push_alloc(&mut self, deps: &[NodeId], address: u64, size: u64) -> Buffer {
        debug_assert!(address.is_multiple_of(ALIGNMENT));
        let buffer = Buffer { node: self.dag.id(self.dag.next_index()), address, size };
        let record = self.records.push(buffer);
        self.push(deps, NodeRole::Alloc(record));
        buffer
    }
}

#[inline]
pub(crate) fn check_alignment(alignment: u64, page_size: u64) -> Result<(), Error> {
    if alignment.is_power_of_two() && alignment <= page_size {
        Ok(())
    } else {
        Err(Error::BadAlignment { alignment, page_size })
    }
}

pub(crate) fn check_size(size: u64) -> Result<(), Error> {
    match size {
        0 => Err(Error::ZeroSize),
        1..=MAX_BUFFER_BYTES => Ok(()),
        _ => Err(Error::TooLarge { size }),
    }
}
