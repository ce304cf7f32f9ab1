//! The plan itself: its nodes, its buffers, and the rules for changing them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::addresses::Addresses;
use super::dag::Dag;
use super::lookup::Lookup;
use super::reservations::Reservations;
use super::starts::Starts;
use super::{ADDRESS_LIMIT, ALIGNMENT, Buffer, Error, MAX_BUFFER_BYTES, NodeId, grow};

/// How buffers share physical memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// Any buffers that are never live together share memory, whatever their sizes.
    #[default]
    Packed,
    /// A buffer of a page or more lies on one whole piece of its page-rounded size, which it shares
    /// only with buffers of that rounded size. Smaller buffers share a range as usual.
    ExactSize,
}

/// What a node does. Alloc and free nodes hold the number of their buffer's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Work,
    Empty,
    Alloc(u32),
    Free(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub(super) buffer: Buffer,
    pub(super) free: Option<u32>,
    pub(super) whole: bool,
    pub(super) removed: bool,
}

impl Record {
    /// Whether it is a buffer with no free.
    pub(super) fn is_open(&self) -> bool {
        self.free.is_none() && !self.removed
    }
}

/// A graph of alloc, free, work and empty nodes, with an address for each buffer.
///
/// A call that fails changes nothing. See the [module](super) for an example.
#[derive(Debug)]
pub struct Plan {
    page_size: u64,
    policy: Policy,
    pub(super) dag: Dag,
    pub(super) kinds: Vec<Kind>,
    pub(super) records: Vec<Record>,
    pub(super) reservations: Reservations,
    /// By record.
    pub(super) labels: BTreeMap<u32, Arc<str>>,
    addresses: Addresses,
    /// Each is built by the first search that needs it, and kept current from then on.
    starts: OnceLock<Starts>,
    lookup: OnceLock<Lookup>,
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
            kinds: Vec::new(),
            records: Vec::new(),
            reservations: Reservations::new(page_size),
            labels: BTreeMap::new(),
            addresses: Addresses::new(page_size, policy),
            starts: OnceLock::new(),
            lookup: OnceLock::new(),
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
            kinds: self.kinds.clone(),
            records: self.records.clone(),
            reservations: self.reservations.clone(),
            labels: self.labels.clone(),
            addresses: Addresses::new(self.page_size, self.policy),
            starts: OnceLock::new(),
            lookup: OnceLock::new(),
        }
    }

    /// Adds a node that runs something.
    pub fn add_work(&mut self, deps: &[NodeId]) -> Result<NodeId, Error> {
        self.dag.admit(deps)?;
        Ok(self.push(deps, Kind::Work))
    }

    /// Adds a node that only orders others.
    pub fn add_empty(&mut self, deps: &[NodeId]) -> Result<NodeId, Error> {
        self.dag.admit(deps)?;
        Ok(self.push(deps, Kind::Empty))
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
        mut reserve: impl FnMut(u64) -> Result<u64, E>,
    ) -> Result<Buffer, E> {
        check_size(size)?;
        self.dag.admit(deps)?;
        let reserve = |bytes| {
            let base = reserve(bytes)?;
            self.reservations.add(base, bytes)?;
            Ok::<u64, E>(base)
        };
        let address = self.addresses.take(&self.dag, deps, size, reserve)?;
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
        self.addresses.avoid(address, self.dag.made());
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
        self.dag.admit(deps)?;
        let slot = self.slot(buffer)?;
        let Record { buffer, free, .. } = self.records[slot as usize];
        if let Some(free) = free {
            return Err(Error::DoubleFree { buffer, free: self.dag.id(free) });
        }
        let follows_alloc = |dep: &NodeId| self.dag.reaches(buffer.node.index, dep.index);
        if !deps.contains(&buffer.node) && !deps.iter().any(follows_alloc) {
            return Err(Error::FreeBeforeAlloc { buffer });
        }
        let free = self.push(deps, Kind::Free(slot));
        self.set_free(slot, Some(free.index));
        self.addresses.give_back(buffer, free.index);
        Ok(free)
    }

    /// Asks that the pages of this alloc node's buffer lie in a single mapping, on a piece marked
    /// [`whole`](super::Piece::whole). That costs memory, so mark few.
    pub fn keep_whole(&mut self, buffer: NodeId) -> Result<(), Error> {
        let slot = self.slot(buffer)?;
        let record = &mut self.records[slot as usize];
        if !std::mem::replace(&mut record.whole, true) {
            self.addresses.note_whole(record.buffer.size);
        }
        Ok(())
    }

    pub(crate) fn is_whole(&self, buffer: NodeId) -> bool {
        self.slot(buffer).is_ok_and(|slot| self.records[slot as usize].whole)
    }

    /// Makes `to` depend on `from`, whichever was made first.
    pub fn add_edge(&mut self, from: NodeId, to: NodeId) -> Result<(), Error> {
        self.dag.add_edge(from, to)
    }

    /// Removes an edge. If buffers relied on its order, [`layout`](Self::layout) fails until that is restored.
    pub fn remove_edge(&mut self, from: NodeId, to: NodeId) -> Result<(), Error> {
        self.dag.remove_edge(from, to)?;
        self.addresses.forget(self.dag.made());
        Ok(())
    }

    /// Removes a node and its edges, as [`remove_edge`](Self::remove_edge) would. Removing a free
    /// makes its buffer escape. An alloc can go only once it has no free.
    pub fn remove_node(&mut self, node: NodeId) -> Result<(), Error> {
        let index = self.dag.find(node)?;
        match self.kinds[node.index()] {
            Kind::Alloc(slot) => {
                let record = &mut self.records[slot as usize];
                if let Some(free) = record.free {
                    let (buffer, free) = (record.buffer, self.dag.id(free));
                    return Err(Error::AllocHasFree { buffer, free });
                }
                record.removed = true;
                self.starts.get_mut().into_iter().for_each(|starts| starts.toggle(record));
                if let Some(lookup) = self.lookup.get_mut() {
                    lookup.remove(slot, &self.records);
                }
            }
            Kind::Free(slot) => self.set_free(slot, None),
            Kind::Work | Kind::Empty => {}
        }
        self.dag.remove_node(index);
        self.addresses.forget(self.dag.made());
        Ok(())
    }

    /// Whether `node` is a node of this plan that was not removed.
    pub fn contains(&self, node: NodeId) -> bool {
        self.dag.find(node).is_ok()
    }

    /// Its nodes, in creation order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.dag.live().map(|node| self.dag.id(node))
    }

    /// The nodes that `node` depends on directly.
    pub fn dependencies(&self, node: NodeId) -> Result<&[NodeId], Error> {
        Ok(self.dag.deps(self.dag.find(node)?))
    }

    /// Its nodes, each after its dependencies: in creation order, if that is such an order.
    pub fn topological_order(&self) -> Vec<NodeId> {
        let order = self.dag.topological_order();
        order.into_iter().map(|node| self.dag.id(node)).collect()
    }

    /// Whether a path of one edge or more leads from `a` to `b`.
    pub fn precedes(&self, a: NodeId, b: NodeId) -> Result<bool, Error> {
        let (a, b) = (self.dag.find(a)?, self.dag.find(b)?);
        Ok(a != b && self.dag.reaches(a, b))
    }

    /// Its buffers, in creation order.
    pub fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.live_records().map(|(_, record)| record.buffer)
    }

    /// The buffer of an alloc or a free node.
    pub fn buffer(&self, node: NodeId) -> Option<Buffer> {
        match self.kinds[self.dag.find(node).ok()? as usize] {
            Kind::Alloc(slot) | Kind::Free(slot) => Some(self.records[slot as usize].buffer),
            Kind::Work | Kind::Empty => None,
        }
    }

    /// The node that frees this alloc node's buffer.
    pub fn free_of(&self, alloc: NodeId) -> Option<NodeId> {
        let free = self.records[self.slot(alloc).ok()? as usize].free?;
        Some(self.dag.id(free))
    }

    pub(super) fn live_records(&self) -> impl Iterator<Item = (u32, &Record)> {
        (0..).zip(&self.records).filter(|(_, record)| !record.removed)
    }

    pub(super) fn starts(&self) -> &Starts {
        self.starts.get_or_init(|| Starts::of(&self.records))
    }

    pub(super) fn lookup(&self) -> &Lookup {
        self.lookup.get_or_init(|| {
            let mut lookup = Lookup::default();
            for (slot, record) in self.live_records() {
                lookup.insert(slot, record);
            }
            lookup
        })
    }

    pub(super) fn slot(&self, node: NodeId) -> Result<u32, Error> {
        match self.kinds[self.dag.find(node)? as usize] {
            Kind::Alloc(slot) => Ok(slot),
            _ => Err(Error::NotAnAlloc { node }),
        }
    }

    fn push(&mut self, deps: &[NodeId], kind: Kind) -> NodeId {
        grow::push(&mut self.kinds, kind);
        self.dag.push(deps)
    }

    fn push_alloc(&mut self, deps: &[NodeId], address: u64, size: u64) -> Buffer {
        let slot = self.records.len() as u32;
        let node = self.push(deps, Kind::Alloc(slot));
        let buffer = Buffer { node, address, size };
        let record = Record { buffer, free: None, whole: false, removed: false };
        if let Some(lookup) = self.lookup.get_mut() {
            lookup.insert(slot, &record);
        }
        self.starts.get_mut().into_iter().for_each(|starts| starts.push(&record));
        grow::push(&mut self.records, record);
        buffer
    }

    fn set_free(&mut self, slot: u32, free: Option<u32>) {
        let record = &mut self.records[slot as usize];
        record.free = free;
        self.starts.get_mut().into_iter().for_each(|starts| starts.toggle(record));
    }
}

fn check_size(size: u64) -> Result<(), Error> {
    match size {
        0 => Err(Error::ZeroSize),
        1..=MAX_BUFFER_BYTES => Ok(()),
        _ => Err(Error::TooLarge { size }),
    }
}
