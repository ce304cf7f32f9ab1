//! Chains of allocs and frees, with addresses from a pool.

use std::ops::Range;

use graphmem::Result;
use graphmem::plan::{Buffer, NodeId, Plan, Policy};

use super::PAGE;
use crate::pool::{Backing, BackingOptions, Pool, Reservation};

pub(crate) struct Chain {
    pub(crate) plan: Plan,
    pub(crate) reservations: Vec<Reservation>,
    /// The bytes of each output that has a nook.
    pub(crate) nooks: Vec<Range<u64>>,
    pool: Pool,
    last: Option<NodeId>,
}

impl Chain {
    pub(crate) fn new(pool: &Pool, policy: Policy) -> Self {
        let plan = Plan::new(PAGE, policy).unwrap();
        Self { plan, reservations: Vec::new(), nooks: Vec::new(), pool: pool.clone(), last: None }
    }

    /// A relative: the same buffers at the same addresses, to be added to.
    pub(crate) fn fork(&self) -> Self {
        let (reservations, pool) = (self.reservations.clone(), self.pool.clone());
        Self {
            plan: self.plan.fork(),
            reservations,
            nooks: self.nooks.clone(),
            pool,
            last: self.last,
        }
    }

    pub(crate) fn alloc(&mut self, bytes: u64) -> Result<Buffer> {
        let buffer = self.plan.add_alloc(self.last.as_slice(), bytes, |bytes| -> Result<u64> {
            self.reservations.push(self.pool.reserve(bytes)?);
            Ok(self.reservations[self.reservations.len() - 1].addresses().start)
        })?;
        self.last = Some(buffer.node);
        Ok(buffer)
    }

    pub(crate) fn free(&mut self, buffer: Buffer) {
        self.last = Some(self.plan.add_free(self.last.as_slice(), buffer.node).unwrap());
    }

    /// Adds a buffer that is freed at once.
    pub(crate) fn scratch(mut self, pages: u64) -> Self {
        let buffer = self.alloc(pages * PAGE).unwrap();
        self.free(buffer);
        self
    }

    /// Adds a buffer that escapes.
    pub(crate) fn output(mut self, pages: u64) -> Self {
        self.alloc(pages * PAGE).unwrap();
        self
    }

    /// Adds an output at these offsets of a page that has nothing else. Never free it in the graph.
    pub(crate) fn alloc_in_nook(&mut self, offsets: Range<u64>) -> Result<()> {
        let reservation = self.pool.reserve(PAGE)?;
        let page = reservation.addresses().start;
        self.plan.note_reservation(page, PAGE)?;
        self.plan.add_alloc_at(&[], page + offsets.start, offsets.end - offsets.start)?;
        self.reservations.push(reservation);
        self.nooks.push(page + offsets.start..page + offsets.end);
        Ok(())
    }

    pub(crate) fn nook(mut self, offsets: Range<u64>) -> Self {
        self.alloc_in_nook(offsets).unwrap();
        self
    }

    pub(crate) fn back_with(&self, options: BackingOptions) -> Result<Backing> {
        let options = self.nooks.iter().cloned().fold(options, BackingOptions::nook);
        self.pool.back(self.plan.layout()?, &self.reservations, options)
    }

    pub(crate) fn back(&self) -> Backing {
        self.back_with(BackingOptions::new()).unwrap()
    }

    pub(crate) fn pin(&self) -> Backing {
        self.back_with(BackingOptions::new().pinned(true)).unwrap()
    }
}
