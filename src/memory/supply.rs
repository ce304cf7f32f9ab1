//! Where a graph's reservations come from.

use super::DeviceMemory;
use crate::Result;
use crate::pool::Reservation;

/// Once a pool has this many reservations, graphs take no more addresses than they have shown a
/// need for. Until then each takes 64 pages or more, so that few need a second.
const MANY_RESERVATIONS: usize = 64;

/// A frugal graph reserves this many times its first buffer, and then all that it has so far. A
/// reservation that is refused shrinks by the same factor.
const FACTOR: u64 = 4;

/// One graph's source of addresses. A clone begins anew.
#[derive(Default)]
pub(super) struct Supply {
    /// Those of a [spare](super::spares) that it has yet to use, largest first.
    inherited: Vec<Reservation>,
    bytes: u64,
}

impl Supply {
    pub(super) fn inherit(&mut self, mut reservations: Vec<Reservation>) {
        reservations.sort_unstable_by_key(|it| std::cmp::Reverse(size_of(it)));
        self.inherited = reservations;
    }

    /// A reservation for a buffer of `size` bytes, where the plan would like `wanted`.
    pub(super) fn reserve(
        &mut self,
        device: &DeviceMemory,
        size: u64,
        wanted: u64,
    ) -> Result<Reservation> {
        let least = size.next_multiple_of(device.pool().page_size());
        self.inherited.retain(|it| size_of(it) >= least);
        let reservation = match self.inherited.pop() {
            Some(reservation) => reservation,
            None => self.reserve_anew(device, least, wanted)?,
        };
        self.bytes += size_of(&reservation);
        Ok(reservation)
    }

    fn reserve_anew(&self, device: &DeviceMemory, least: u64, wanted: u64) -> Result<Reservation> {
        let (pool, mut bytes) = (device.pool(), wanted);
        if pool.reservation_count() >= MANY_RESERVATIONS {
            bytes = bytes.min(FACTOR.saturating_mul(least.max(self.bytes)));
        }
        loop {
            match pool.reserve(bytes) {
                Err(error) if error.is_out_of_memory() && bytes > least => {
                    bytes = least.max(bytes / FACTOR);
                }
                outcome => return outcome,
            }
        }
    }
}

pub(super) fn size_of(reservation: &Reservation) -> u64 {
    let addresses = reservation.addresses();
    addresses.end - addresses.start
}
