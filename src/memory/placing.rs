//! Giving a new buffer its address: on a spare's reservations or new ones, and maybe in a nook.

use super::GraphMemory;
use super::nook::{Nook, is_small};
use super::supply::{Supply, size_of};
use crate::plan::{Buffer, NodeId, Policy};
use crate::{Error, Result};

/// What a graph has for placing buffers. A clone begins anew.
#[derive(Default)]
pub(super) struct Placing {
    supply: Supply,
    small: SmallBuffers,
}

#[derive(Default)]
enum SmallBuffers {
    #[default]
    NoneYet,
    WithTheRest,
    InNook(Nook),
}

impl<W> GraphMemory<W> {
    /// Adds an alloc to the plan, and reserves addresses for it if it needs more.
    #[inline]
    pub(super) fn place(&mut self, deps: &[NodeId], size: u64) -> Result<Buffer> {
        if self.reserved.is_empty() {
            self.take_spare(size);
        }
        let may_use_nook = !matches!(self.placing.small, SmallBuffers::WithTheRest);
        if may_use_nook
            && is_small(size, self.plan.page_size())
            && let Some(buffer) = self.place_in_nook(deps, size)?
        {
            return Ok(buffer);
        }
        self.plan.add_alloc_from(deps, size, |need| {
            let reservation = self.placing.supply.reserve(&self.device, need)?;
            let extent = (reservation.addresses().start, size_of(&reservation));
            self.reserved.add(reservation, self.device.escapes());
            Ok::<_, Error>(extent)
        })
    }

    #[cold]
    fn take_spare(&mut self, first_size: u64) {
        if let Some(reservations) = self.device.spares().lend(first_size) {
            self.placing.supply.inherit(reservations);
            // Each nook has other addresses, and the spare's mappings would not fit.
            self.placing.small = SmallBuffers::WithTheRest;
        }
    }

    #[cold]
    fn place_in_nook(&mut self, deps: &[NodeId], size: u64) -> Result<Option<Buffer>> {
        if let SmallBuffers::NoneYet = self.placing.small {
            self.placing.small = self.open_nook(size)?;
        }
        let SmallBuffers::InNook(nook) = &mut self.placing.small else { return Ok(None) };
        let Some(address) = nook.find(&self.plan, deps, size) else { return Ok(None) };
        let buffer = self.plan.add_alloc_at(deps, address, size)?;
        nook.note(buffer, self.device.nooks());
        Ok(Some(buffer))
    }

    fn open_nook(&mut self, size: u64) -> Result<SmallBuffers> {
        let (nooks, page_size) = (self.device.nooks(), self.plan.page_size());
        let is_packed = self.plan.policy() == Policy::Packed;
        if !(is_packed && nooks.are_wanted(self.reserved.unshared_escapes(), page_size)) {
            return Ok(SmallBuffers::WithTheRest);
        }
        let reservation = self.device.pool().reserve(page_size)?;
        let page = reservation.addresses().start;
        self.plan.note_reservation(page, page_size)?;
        self.reserved.add(reservation, self.device.escapes());
        Ok(SmallBuffers::InNook(Nook::new(page, page_size, size, nooks)))
    }
}
