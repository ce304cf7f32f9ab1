//! Handing a backing's addresses, with their mappings, on to another graph.

use std::sync::Arc;

use super::{Backing, BackingKey};
use crate::Result;
use crate::plan::Layout;
use crate::pool::addresses::{LiveBuffers, PeerRanges};
use crate::pool::fences::Fences;
use crate::pool::{BackingOptions, Pool, PoolState, Reservation};

#[allow(dead_code, reason = "the tests also build the pool without its clients")]
impl Backing {
    /// Whether nothing but this backing and these handles has any part in the reservations: no
    /// graph, no other exec and no live buffer.
    pub(crate) fn is_alone_in(&self, reservations: &[Reservation]) -> bool {
        if !reservations.iter().all(Reservation::has_no_clones) {
            return false;
        }
        let state = self.pool.lock();
        let is_alone = |it: &Reservation| state.addresses.is_only(it.addresses().start, self.key);
        state.is_disposable(self.key) && reservations.iter().all(is_alone)
    }

    pub(crate) fn has_live_buffers(&self) -> bool {
        self.pool.lock().backings[self.key].live.any_live()
    }

    /// The fences after its launches, and after all work on its buffers.
    pub(crate) fn work(&self) -> Fences {
        self.pool.lock().backings[self.key].work.all()
    }

    /// Becomes the backing of a layout that differs from its own only in the buffers that escape,
    /// and keeps its mappings. Tells whether it could.
    pub(crate) fn adopt(&mut self, layout: &Layout, options: &BackingOptions) -> bool {
        let is_alike = layout.pieces() == self.layout.pieces()
            && layout.policy() == self.layout.policy()
            && !(self.pinned || options.is_pinned())
            && options.nooks().is_empty();
        let (layout, peers) = (Arc::new(layout.clone()), PeerRanges::new(options.peers().to_vec()));
        let mut state = self.pool.lock();
        let record = &state.backings[self.key];
        let has_same_access = record.peers == peers && record.nooks.is_empty();
        if !(is_alike && has_same_access && state.is_disposable(self.key)) {
            return false;
        }
        let record = &mut state.backings[self.key];
        // Which pieces had escaping buffers is forgotten, so their visits must count for all.
        record.work.fold_visits();
        record.live = LiveBuffers::new(&layout);
        record.layout = layout.clone();
        record.labels = options.labels().clone();
        self.layout = layout;
        true
    }
}

#[allow(dead_code, reason = "the tests also build the pool without its clients")]
impl Pool {
    /// The layouts of the execs in this reservation.
    pub(crate) fn layouts_in(&self, reservation: &Reservation) -> Vec<Arc<Layout>> {
        let state = self.shared().lock();
        let records = state
            .addresses
            .occupants(reservation.addresses().start)
            .iter()
            .map(|&key| &state.backings[key]);
        records.filter(|it| !it.status.is_destroyed()).map(|it| it.layout.clone()).collect()
    }

    /// As [`Self::collect`], if a destroyed backing is left in one of these reservations.
    pub(crate) fn collect_in(&self, reservations: &[Reservation]) -> Result<()> {
        let state = self.shared().lock();
        let mut occupants =
            reservations.iter().flat_map(|it| state.addresses.occupants(it.addresses().start));
        let has_destroyed = occupants.any(|&key| state.backings[key].status.is_destroyed());
        drop(state);
        if has_destroyed { self.collect() } else { Ok(()) }
    }
}

impl PoolState {
    /// Whether the backing has one handle and keeps nothing. Nobody else can then claim it.
    fn is_disposable(&self, key: BackingKey) -> bool {
        let record = &self.backings[key];
        record.status.has_one_handle() && !record.status.is_pinned() && !record.live.any_live()
    }
}
