//! Chains of allocs and frees, with addresses from a pool.

use graphmem::Result;
use graphmem::plan::{Buffer, NodeId, Plan, Policy};

use super::PAGE;
use crate::pool::{Backing, BackingOptions, Pool, Reservation};

pub(crate) struct Chain {
    pub(crate) plan: Plan,
    pub(crate) reservations: Vec<Reservation>,
    pool: Pool,
    last: Option<NodeId>,
}

impl Chain {
    pub(crate) fn new(pool: &Pool, policy: Policy) -> Self {
        let plan = Plan::new(PAGE, policy).unwrap();
        Self { plan, reservations: Vec::new(), pool: pool.clone(), last: None }
    }

    /// A relative: the same buffers at the same addresses, to be added to.
    pub(crate) fn fork(&self) -> Self {
        let (reservations, pool) = (self.reservations.clone(), self.pool.clone());
        Self { plan: self.plan.fork(), reservations, pool, last: self.last }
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

    pub(crate) fn back_with(&self, options: BackingOptions) -> Result<Backing> {
        self.pool.back(self.plan.layout()?, &self.reservations, options)
    }

    pub(crate) fn back(&self) -> Backing {
        self.back_with(BackingOptions::new()).unwrap()
    }

    pub(crate) fn pin(&self) -> Backing {
        self.back_with(BackingOptions::new().pinned(true)).unwrap()
    }
}
