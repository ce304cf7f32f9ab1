//! A client's hold on a range of addresses.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::Pool;
use super::shared::SharedPool;
use crate::plan::Layout;
use crate::{Error, Result};

/// A range of addresses. Clones share it, and it lasts until they, and all backings and live
/// buffers in it, are gone.
#[derive(Clone)]
pub struct Reservation(Arc<ReservationHandle>);

struct ReservationHandle {
    pool: Arc<SharedPool>,
    addresses: Range<u64>,
}

impl Pool {
    /// Reserves at least `size` bytes of addresses, with no memory under them.
    pub fn reserve(&self, size: u64) -> Result<Reservation> {
        let pages = size.checked_next_multiple_of(self.page_size()).filter(|&size| size > 0);
        let size = pages.ok_or_else(|| Error::Invalid {
            what: "reservation",
            reason: format!("{size} bytes"),
        })?;
        let pool = self.shared();
        // A program that builds graphs and launches none would otherwise never give addresses back.
        pool.lock().retire();
        let _ = pool.sweep();
        let base = pool.memory().reserve(size)?;
        if base == 0 || !base.is_multiple_of(self.page_size()) {
            // SAFETY: it was just reserved, and nothing is mapped there.
            let _ = unsafe { pool.memory().unreserve(base, size) };
            let reason = format!("its base, {base:#x}, is 0 or is not a multiple of the page size");
            return Err(Error::Invalid { what: "reservation", reason });
        }
        pool.lock().addresses.add_reservation(base, size);
        Ok(Reservation::new(pool, base..base + size))
    }

    /// The reservation around `address`, which may have only a live buffer left. Whoever names another
    /// graph's buffer keeps this, or a later graph could get the address and have its buffer overwritten.
    pub(crate) fn reservation_at(&self, address: u64) -> Option<Reservation> {
        let mut state = self.shared().lock();
        let addresses = state.addresses.reservation_at(address)?;
        state.addresses.add_handle(addresses.start);
        Some(Reservation::new(self.shared(), addresses))
    }

    /// The bases of those reservations that the layout really lies in, in order.
    pub(super) fn bases_of(
        &self,
        layout: &Layout,
        reservations: &[Reservation],
    ) -> Result<Vec<u64>> {
        if !layout.page_size().is_multiple_of(self.page_size()) {
            let reason = format!(
                "its pages are not whole pages of this pool, which has {}",
                self.page_size()
            );
            return Err(Error::Invalid { what: "layout", reason });
        }
        let is_aliased = layout.mappings() > layout.pieces().len();
        if is_aliased && !self.shared().memory().can_alias() {
            let reason = "it maps memory twice, which this device cannot; use Policy::Unaliased";
            return Err(Error::Invalid { what: "layout", reason: reason.into() });
        }
        if !reservations.iter().all(|it| Arc::ptr_eq(&it.0.pool, self.shared())) {
            return Err(Error::WrongDevice { what: "reservation" });
        }
        let mut homes: Vec<_> = reservations.iter().map(Reservation::addresses).collect();
        homes.sort_unstable_by_key(|range| range.start);
        let mut mappings = Vec::new();
        for piece in layout.pieces() {
            mappings.extend(piece.addresses.iter().map(|&start| start..start + piece.size));
        }
        mappings.sort_unstable_by_key(|range| range.start);

        let mut bases = Vec::new();
        for Range { start, end } in mappings {
            let next = homes.partition_point(|home| home.end < end);
            let Some(home) = homes.get(next).filter(|home| home.start <= start) else {
                let reason = format!("the mapping at {start:#x} lies in none of the reservations");
                return Err(Error::Invalid { what: "layout", reason });
            };
            bases.push(home.start);
        }
        bases.dedup();
        Ok(bases)
    }
}

impl Reservation {
    /// For a handle that the pool has counted.
    fn new(pool: &Arc<SharedPool>, addresses: Range<u64>) -> Self {
        Self(Arc::new(ReservationHandle { pool: pool.clone(), addresses }))
    }

    pub(super) fn has_no_clones(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// The addresses, which are whole pages.
    pub fn addresses(&self) -> Range<u64> {
        self.0.addresses.clone()
    }
}

impl Drop for ReservationHandle {
    fn drop(&mut self) {
        self.pool.lock().addresses.remove_handle(self.addresses.start);
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reservation({:#x?})", self.0.addresses)
    }
}
