//! Giving a new buffer its address: on a spare's reservations or new ones, and maybe in a nook.
//! In the checking mode it gets new addresses, between guards.

use std::ops::Range;

use super::GraphMemory;
use super::checking::{GUARD_AFTER, GUARD_BEFORE};
use super::nook::{Nook, is_small};
use super::supply::{Supply, size_of};
use crate::plan::{ALIGNMENT, AddressNeed, Buffer, NodeId, Policy, check_alignment, check_size};
use crate::{Error, Result};

/// In the checking mode, a reservation is one piece of memory. Each is twice the last, up to this.
const LARGEST_CHECKED_RESERVATION: u64 = 256 << 20;

/// What a graph has for placing buffers. A clone begins anew.
#[derive(Default)]
pub(super) struct Placing {
    supply: Supply,
    small: SmallBuffers,
    /// In the checking mode: what is left of the newest reservation, and that one's size.
    unused: Range<u64>,
    newest_bytes: u64,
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
    pub(super) fn place(&mut self, deps: &[NodeId], size: u64, alignment: u64) -> Result<Buffer> {
        check_alignment(alignment, self.plan.page_size())?;
        if self.device.checker().is_some() {
            return self.place_between_guards(deps, size, alignment);
        }
        if self.reserved.is_empty() {
            self.take_spare(size);
        }
        let may_use_nook = !matches!(self.placing.small, SmallBuffers::WithTheRest);
        if may_use_nook
            && alignment <= ALIGNMENT
            && is_small(size, self.plan.page_size())
            && let Some(buffer) = self.place_in_nook(deps, size)?
        {
            return Ok(buffer);
        }
        self.plan.add_alloc_from(deps, size, alignment, |need| {
            let reservation = self.placing.supply.reserve(&self.device, need)?;
            let extent = (reservation.addresses().start, size_of(&reservation));
            self.reserved.add(reservation, self.device.escapes());
            Ok::<_, Error>(extent)
        })
    }

    /// No address is used twice, so an address names its buffer for good.
    #[cold]
    fn place_between_guards(
        &mut self,
        deps: &[NodeId],
        size: u64,
        alignment: u64,
    ) -> Result<Buffer> {
        check_size(size)?;
        let address_after =
            |start: u64| (start + GUARD_BEFORE).next_multiple_of(alignment.max(ALIGNMENT));
        if address_after(self.placing.unused.start) + size + GUARD_AFTER > self.placing.unused.end {
            let page_size = self.plan.page_size();
            let least = (address_after(0) + size + GUARD_AFTER).next_multiple_of(page_size);
            let doubled = LARGEST_CHECKED_RESERVATION.min(2 * self.placing.newest_bytes);
            let need = AddressNeed { least, wanted: least.max(doubled / page_size * page_size) };
            let reservation = self.placing.supply.reserve(&self.device, need)?;
            self.plan.note_reservation(reservation.addresses().start, size_of(&reservation))?;
            self.placing.unused = reservation.addresses();
            self.placing.newest_bytes = size_of(&reservation);
            self.reserved.add(reservation, self.device.escapes());
        }
        let address = address_after(self.placing.unused.start);
        let buffer = self.plan.add_alloc_at(deps, address, size)?;
        self.placing.unused.start = address + size + GUARD_AFTER;
        Ok(buffer)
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
