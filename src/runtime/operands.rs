//! The memory that one piece of work names.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Address, Device, Extent, Storage};
use crate::Result;
use crate::backend::MemoryKind;
use crate::memory::Bounds;
use crate::plan::{Buffer, Plan};
use crate::pool::Reservation;

/// While this exists, so do its allocations, and no later graph gets its buffers' addresses.
#[derive(Default)]
pub(crate) struct Operands {
    pub(crate) storages: SmallVec<[Arc<Storage>; 2]>,
    /// The bytes of graph buffers that the work is known to touch. They must be live when it runs.
    pub(crate) buffers: SmallVec<[Range<u64>; 2]>,
    /// The addresses of those that are other graphs'.
    reservations: Vec<Reservation>,
    /// For a copy, whether each end is on the host, destination first.
    pub(crate) on_host: SmallVec<[bool; 2]>,
}

impl Operands {
    /// Adds `len` bytes at `address`, which must lie in one allocation or buffer.
    /// A graph passes its own plan, whose buffers no other graph can see once they have a free.
    pub(crate) fn add(
        &mut self,
        device: &Device,
        plan: Option<&Plan>,
        address: Address,
        len: u64,
    ) -> Result<Extent> {
        let storage = device.storage(address);
        let extent = if let Some(storage) = &storage {
            storage.extent
        } else if let Some(buffer) = plan.and_then(|plan| own_buffer(plan, address, len)) {
            Extent::of_buffer(Bounds::from(buffer))
        } else {
            self.reservations.extend(device.pool().reservation_at(address.0));
            Extent::of_buffer(device.memory().find_buffer(address.0, len)?)
        };
        extent.check_contains(address, len)?;
        match storage {
            Some(storage) => self.storages.push(storage),
            None => self.buffers.push(address.0..address.0 + len),
        }
        self.on_host.push(extent.class.kind() == MemoryKind::Host);
        Ok(extent)
    }

    /// Adds the allocation that a kernel's argument points into, if there is one. In the checking
    /// mode, one that points into the pool is held to a buffer as a memset is, unless it marks its end.
    pub(crate) fn add_pointer(
        &mut self,
        device: &Device,
        plan: Option<&Plan>,
        pointer: Address,
    ) -> Result<()> {
        if let Some(storage) = device.storage(pointer) {
            self.storages.push(storage);
        } else if device.memory().checker().is_some()
            && device.pool().reservation_at(pointer.0).is_some()
        {
            let last_byte = Address(pointer.0 - 1);
            let into = self.add(device, plan, pointer, 1);
            into.or_else(|error| self.add(device, plan, last_byte, 1).map_err(|_| error))?;
        }
        Ok(())
    }
}

/// The buffer that holds all the bytes, or else the one that they overrun.
fn own_buffer(plan: &Plan, address: Address, len: u64) -> Option<Buffer> {
    plan.buffer_holding(address.0, len).or_else(|| plan.buffer_holding(address.0, 1))
}
