//! A layout's hold on the pool.

use std::fmt;
use std::sync::Arc;

use super::escapes::Escapes;
use super::lease::with_lease;
use super::peers::Peers;
use super::relatives::Coverage;
use super::state::Shared;
use super::tenant::{Tenant, TenantKey};
use super::{BackingOptions, Fence, Fences, LaunchOptions, Pool, Queue, Reservation};
use crate::plan::Layout;
use crate::{Error, Result};

/// The memory of one layout. It takes no chunks until it is launched or uploaded.
///
/// Backings of equal layouts are one and the same to the pool, and their launches never overlap.
/// Unless it is the pool's last user, dropping one neither blocks nor calls the driver: its chunks
/// return when its work has ended, and its live buffers stay until they are freed.
pub struct Backing {
    pool: Arc<Shared>,
    key: TenantKey,
    layout: Arc<Layout>,
    pinned: bool,
}

impl Pool {
    /// Makes a backing for a layout whose addresses all lie in `reservations`.
    pub fn back(
        &self,
        layout: Layout,
        reservations: &[Reservation],
        options: BackingOptions,
    ) -> Result<Backing> {
        let coverage = Coverage::of(&layout);
        let bases = self.bases_of(&layout, &coverage, reservations)?;
        let (escapes, layout) = (Escapes::new(&layout), Arc::new(layout));
        let peers = Peers::new(options.peers);

        let mut state = self.0.state.lock();
        let relatives = state.tenants_in(&bases);
        let twin = relatives.iter().copied().find(|&key| {
            let tenant = &state.tenants[key];
            tenant.layout == layout
                && tenant.layout.policy() == layout.policy()
                && tenant.peers == peers
        });
        for &other in
            relatives.iter().filter(|&&other| Some(other) != twin && state.tenants[other].anchored)
        {
            state.in_the_way(other, &coverage)?;
        }
        let key = twin.unwrap_or_else(|| {
            let key =
                state.tenants.insert(Tenant::new(layout.clone(), escapes, bases.clone(), peers));
            bases.iter().for_each(|&base| state.region_mut(base).1.tenants.push(key));
            key
        });
        let tenant = &mut state.tenants[key];
        tenant.handles += 1;
        tenant.pins += usize::from(options.pinned);
        Ok(Backing { pool: self.0.clone(), key, layout, pinned: options.pinned })
    }

    /// The reservations that the layout really lies in.
    fn bases_of(
        &self,
        layout: &Layout,
        coverage: &Coverage,
        reservations: &[Reservation],
    ) -> Result<Vec<u64>> {
        if !layout.page_size().is_multiple_of(self.page_size()) {
            let reason = format!(
                "its pages are not whole pages of this pool, which has {}",
                self.page_size()
            );
            return Err(Error::Invalid { what: "layout", reason });
        }
        if !reservations.iter().all(|reservation| reservation.is_of(self)) {
            return Err(Error::WrongDevice { what: "reservation" });
        }
        let mut sorted: Vec<_> = reservations.iter().map(Reservation::addresses).collect();
        sorted.sort_unstable_by_key(|range| range.start);
        let mut bases = Vec::new();
        for mapping in coverage.ranges() {
            let next = sorted.partition_point(|range| range.end < mapping.end);
            let home = sorted.get(next).filter(|range| range.start <= mapping.start);
            let reason =
                || format!("the mapping at {:#x} lies in none of the reservations", mapping.start);
            bases.push(
                home.ok_or_else(|| Error::Invalid { what: "layout", reason: reason() })?.start,
            );
        }
        bases.dedup();
        Ok(bases)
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
    /// It blocks only where no stream can wait: to remap memory that unfinished work is using.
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
        with_lease(&self.pool, Some(self.key), (queue, options, true), enqueue)
    }

    /// Maps the memory as a launch on `queue` would, and calls `prepare` while it is leased. No buffer
    /// becomes live. `options` should be the launches' own, though it frees nothing.
    pub fn upload(
        &self,
        queue: Queue,
        options: LaunchOptions<'_>,
        prepare: impl FnOnce() -> Result<()>,
    ) -> Result<Fence> {
        with_lease(&self.pool, Some(self.key), (queue, options.frees(&[]), false), prepare)
    }

    /// As [`Self::upload`], for an exec's. While a relative's buffer is live at its addresses, only
    /// a launch may take them, so the work is left to that. A pinned backing promises its pages, and is refused.
    #[allow(dead_code, reason = "only the graph layer needs it, and loom builds the pool alone")]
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
    #[allow(dead_code, reason = "only the graph layer needs it, and loom builds the pool alone")]
    pub(crate) fn launches(&self) -> Fences {
        self.pool.state.lock().tenants[self.key].launches.clone()
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        let tenant = &mut state.tenants[self.key];
        tenant.handles -= 1;
        tenant.pins -= usize::from(self.pinned);
        tenant.anchored &= tenant.pins > 0;
        // A program that instantiates and never launches would otherwise pile up tenants.
        if tenant.placed || tenant.unsettled || !state.settle(self.key) {
            state.unsettle(self.key);
        }
    }
}

impl fmt::Debug for Backing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backing({} bytes)", self.layout.footprint_bytes())
    }
}
