//! Where a graph's reservations come from.

use super::DeviceMemory;
use crate::Result;
use crate::plan::AddressNeed;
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
    /// Those of a [spare](super::spares) that it has yet to use, smallest first.
    inherited: Vec<Reservation>,
    bytes: u64,
}

impl Supply {
    pub(super) fn inherit(&mut self, mut reservations: Vec<Reservation>) {
        reservations.sort_by_key(size_of);
        self.inherited = reservations;
    }

    pub(super) fn reserve(
        &mut self,
        device: &DeviceMemory,
        need: AddressNeed,
    ) -> Result<Reservation> {
        // A graph like the spare's asks for the same sizes, and so gets the same addresses.
        let same = self.inherited.iter().position(|it| size_of(it) == need.wanted);
        let enough = self.inherited.iter().position(|it| size_of(it) >= need.least);
        let reservation = match same.or(enough) {
            Some(index) => self.inherited.remove(index),
            None => self.reserve_anew(device, need)?,
        };
        self.bytes += size_of(&reservation);
        Ok(reservation)
    }

    fn reserve_anew(&self, device: &DeviceMemory, need: AddressNeed) -> Result<Reservation> {
        let AddressNeed { least, wanted } = need;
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
