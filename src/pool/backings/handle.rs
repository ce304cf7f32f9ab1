//! A layout's hold on the pool.

use std::fmt;
use std::sync::Arc;

use super::commons::Nooks;
use super::status::Activity;
use super::{BackingKey, BackingRecord, LeasePurpose, PieceId, Role};
use crate::plan::Layout;
use crate::pool::addresses::PeerRanges;
use crate::pool::fences::Fences;
use crate::pool::shared::SharedPool;
use crate::pool::{BackingOptions, Fence, LaunchOptions, Pool, PoolState, Queue, Reservation};
use crate::{Error, Result};

/// The memory of one layout. It takes no chunks until it is launched or uploaded.
///
/// Backings of equal layouts are one and the same to the pool, and their launches never overlap.
/// Unless it is the pool's last user, dropping one neither blocks nor calls the driver: its chunks
/// return when its work has ended, and its live buffers stay until they are freed.
pub struct Backing {
    pub(super) pool: Arc<SharedPool>,
    pub(super) key: BackingKey,
    pub(super) layout: Arc<Layout>,
    pub(super) pinned: bool,
}

impl Pool {
    /// Makes a backing for a layout whose addresses all lie in `reservations`.
    pub fn back(
        &self,
        layout: Layout,
        reservations: &[Reservation],
        options: BackingOptions,
    ) -> Result<Backing> {
        let bases = self.bases_of(&layout, reservations)?;
        let (layout, pinned) = (Arc::new(layout), options.is_pinned());
        let nooks = Nooks::new(&layout, options.nooks());
        let peers = PeerRanges::new(options.peers().to_vec());
        let mut record = BackingRecord::new(layout.clone(), bases, peers, nooks);
        record.labels = options.labels().clone();
        if options.is_for_a_heap() {
            record.role = Role::Heap;
        }
        let key = self.shared().lock().add_handle(record, pinned)?;
        Ok(Backing { pool: self.shared().clone(), key, layout, pinned })
    }
}

impl Backing {
    /// The layout that this backs.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Leases the memory to one launch, and calls `enqueue` to put its work on `queue`.
    ///
    /// Work enqueued there may use every buffer of the layout, between its alloc and its free.
    /// Escaping buffers are live from then on, until [`Pool::free`] or a later launch frees them.
    /// If `enqueue` fails it must have enqueued nothing, and the launch changes nothing. It must not
    /// launch from this pool itself: that launch might have to wait for this one.
    ///
    /// It waits only where ordering a stream will not do: to remap memory that unfinished work is using.
    ///
    /// With `auto_free`, a live buffer that another layout has at one of these addresses must go
    /// before anything is mapped, so the launch waits for all earlier work on `queue`. That buffer
    /// stays freed if the driver or `enqueue` then fails.
    pub fn launch(
        &self,
        queue: Queue,
        options: LaunchOptions<'_>,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<Fence> {
        self.pool.with_lease(LeasePurpose::Launch(self.key), queue, options, enqueue)
    }

    /// Maps the memory as a launch on `queue` would, and calls `prepare` while it is leased. No buffer
    /// becomes live. `options` should be the launches' own, though it frees nothing.
    pub fn upload(
        &self,
        queue: Queue,
        options: LaunchOptions<'_>,
        prepare: impl FnOnce() -> Result<()>,
    ) -> Result<Fence> {
        self.pool.with_lease(LeasePurpose::Upload(self.key), queue, options.frees(&[]), prepare)
    }

    /// As [`Self::upload`], for an exec's. While a relative's buffer is live at its addresses, only
    /// a launch may take them, so the work is left to that. A pinned backing promises its pages, and is refused.
    pub(crate) fn upload_or_leave(
        &self,
        queue: Queue,
        options: LaunchOptions<'_>,
        prepare: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match self.upload(queue, options, prepare) {
            Err(Error::StillLive { .. }) if !self.pinned => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// The fences after every launch that has returned.
    pub(crate) fn launches(&self) -> Fences {
        self.pool.lock().backings[self.key].work.launches().clone()
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        self.pool.lock().remove_handle(self.key, self.pinned);
    }
}

impl fmt::Debug for Backing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backing({} bytes)", self.layout.footprint_bytes())
    }
}

impl PoolState {
    /// Adds a handle to the record that equals this one, or else to this one.
    fn add_handle(&mut self, record: BackingRecord, pinned: bool) -> Result<BackingKey> {
        let twin = self.twin_of(&record);
        if record.reservations.iter().any(|&base| !self.addresses.occupants(base).is_empty()) {
            for mapping in self.in_the_way(&record.layout, twin) {
                self.check_evictable(&mapping)?;
            }
        }
        let key = twin.unwrap_or_else(|| self.backings.insert(record));
        for &base in &self.backings[key].reservations {
            self.addresses.add_occupant(base, key);
        }
        self.backings[key].status.add_handle(pinned);
        Ok(key)
    }

    /// Equal layouts lie in the same reservations, so any one of those has the twin.
    fn twin_of(&self, new: &BackingRecord) -> Option<BackingKey> {
        self.addresses.occupants(*new.reservations.first()?).iter().copied().find(|&key| {
            let known = &self.backings[key];
            known.layout == new.layout
                && known.layout.policy() == new.layout.policy()
                && known.peers == new.peers
                && known.nooks == new.nooks
        })
    }

    pub(super) fn remove_handle(&mut self, key: BackingKey, pinned: bool) {
        let status = &mut self.backings[key].status;
        let was_anchored = status.is_anchored();
        status.remove_handle(pinned);
        if was_anchored && !status.is_anchored() {
            self.update_all_keeping(key);
        }
        let record = &mut self.backings[key];
        if record.status.is_destroyed() {
            for index in record.pieces() {
                if !record.keeps(index) {
                    record.to_retire.insert(index);
                }
            }
        }
        if record.status.is_new() && record.status.activity() == Activity::Settled {
            // At once, or a program that instantiates and never launches would pile up records.
            for index in record.to_retire.to_vec() {
                self.retire_piece(PieceId { backing: key, index });
            }
            self.remove_if_over(key);
        } else {
            self.backings.unsettle(key);
        }
    }
}
