//! From a flat graph's layout to the pool's backing for it.

use std::ops::Range;
use std::sync::OnceLock;

use super::nook::NOOKS_PER_PAGE;
use super::spares::Spare;
use super::supply::size_of;
use super::{ExecFlags, Flat, Nodes};
use crate::plan::{Layout, Policy};
use crate::pool::{Backing, BackingOptions, Fences, Pool, Reservation};
use crate::unwind::log;
use crate::{Error, Result};

/// Why an exec needs memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    Instantiation,
    Update,
    /// Of an exec that has been updated while an output was live, so it is never spread.
    UpdateKeepingOutputs,
}

/// An exec's backing, with its addresses.
pub(super) struct ExecBacking {
    preferred: Backing,
    /// Only if the preferred one is spread.
    fallback: Option<Fallback>,
    reservations: Vec<Reservation>,
    first_size: u64,
}

/// The plan's own layout, which gets a backing once a launch has run out of memory.
struct Fallback {
    pool: Pool,
    layout: Layout,
    options: BackingOptions,
    backing: OnceLock<Backing>,
}

impl<G: Nodes> Flat<'_, G> {
    pub(super) fn backing(
        &self,
        mut layout: Layout,
        flags: ExecFlags,
        occasion: Occasion,
    ) -> Result<ExecBacking> {
        let pool = self.device.pool();
        let reservations: Vec<_> = self.reservations.values().map(|&it| it.clone()).collect();
        let first_size = self.plan().buffers().next().map_or(0, |buffer| buffer.size);
        let (mut options, nooks) =
            (self.peer_access.clone().pinned(flags.pinned), self.nooks(&layout));
        for (buffer, label) in self.plan().labelled_buffers() {
            options = options.label(buffer, self.plan().free_of(buffer.node).is_none(), label);
        }
        let may_spread = nooks.is_empty() && !flags.pinned && self.device.checker().is_none();
        for bytes in nooks {
            layout.set_apart(bytes.start);
            options = options.nook(bytes);
        }
        let layout = self.for_registration(layout, flags.pinned);

        let lent = self.device.spares().take_lent(|base| self.reservations.contains_key(&base));
        let mut spare = lent.filter(|_| occasion != Occasion::Instantiation);
        if let Some(preferred) = spare.take_if(|spare| spare.adopt(&layout, &options)) {
            return Ok(ExecBacking { preferred, fallback: None, reservations, first_size });
        }
        // Work on an output that has yet to be made must not find a spare's memory there.
        if occasion == Occasion::Instantiation && !layout.escapes().is_empty() {
            pool.collect_in(&reservations)?;
        }
        let spread = match spare {
            Some(spare) if may_spread && occasion == Occasion::Update => {
                self.spread_on(spare, &layout, &reservations, &options)?
            }
            None if may_spread => self.spread_twin(&layout, &reservations, &options),
            _ => None,
        };
        let (preferred, fallback) = match spread {
            Some(spread) => (
                spread,
                Some(Fallback { pool: pool.clone(), layout, options, backing: OnceLock::new() }),
            ),
            None => (pool.back(layout, &reservations, options)?, None),
        };
        Ok(ExecBacking { preferred, fallback, reservations, first_size })
    }

    /// A network card knows memory by one address, so a pinned exec's whole buffers get mappings that
    /// have no alias, if the memory is to spare. Execs of one graph must have one layout, so a later
    /// one does as the first did.
    fn for_registration(&self, layout: Layout, is_pinned: bool) -> Layout {
        let may_register = !self.exportable.is_empty() && self.device.facts().has_rdma_chunks;
        let Some(first) = self.reservations.values().next().filter(|_| may_register) else {
            return layout;
        };
        let (pool, mut apart) = (self.device.pool(), layout.clone());
        for &address in &self.exportable {
            apart.set_apart(address);
        }
        let others = pool.layouts_in(first);
        let is_taken = |it: &Layout| others.iter().any(|other| **other == *it);
        if is_taken(&apart) {
            return apart;
        }
        if !is_pinned || apart == layout {
            return layout;
        }
        if is_taken(&layout) || !pool.can_spare(apart.footprint_bytes()) {
            log!(
                warn,
                "a pinned graph's whole buffers share memory with others, and so may not be capable of RDMA"
            );
            return layout;
        }
        apart
    }

    /// The bytes that it uses of each page that other graphs could share while its outputs are live.
    fn nooks(&self, layout: &Layout) -> Vec<Range<u64>> {
        let (page_size, mut nooks) = (layout.page_size(), Vec::new());
        let may_share = self.device.pool().can_alias() && self.device.checker().is_none();
        if layout.policy() != Policy::Packed || !may_share {
            return nooks;
        }
        for page in self.reservations.values().filter(|it| size_of(it) == page_size) {
            let page = page.addresses();
            if self.exportable.iter().any(|address| page.contains(address)) {
                continue;
            }
            let inside = self.plan().buffers().filter(|it| page.contains(&it.address));
            let all = inside.map(|it| it.address..it.address + it.size);
            let used = all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            if layout.escapes().iter().any(|it| page.contains(&it.address)) {
                nooks.extend(used.filter(|it| it.end - it.start <= page_size / NOOKS_PER_PAGE));
            }
        }
        nooks
    }
}

impl ExecBacking {
    /// The one that launches use now.
    pub(super) fn current(&self) -> &Backing {
        self.fallback.as_ref().and_then(|it| it.backing.get()).unwrap_or(&self.preferred)
    }

    /// Has `lease` run `work` on the backing. If a spread one does not fit, the plan's own takes over for good.
    pub(super) fn leasing<T>(
        &self,
        work: impl FnOnce() -> Result<()>,
        lease: impl Fn(&Backing, &mut dyn FnMut() -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        let (mut work, backing) = (Some(work), self.current());
        let outcome = lease(backing, &mut || work.take().expect("a lease runs it once")());
        let has_run_out = work.is_some() && outcome.as_ref().is_err_and(Error::is_out_of_memory);
        let is_spread = std::ptr::eq(backing, &self.preferred);
        let Some(fallback) = self.fallback.as_ref().filter(|_| has_run_out && is_spread) else {
            return outcome;
        };
        let Fallback { pool, layout, options, backing } = fallback;
        let tight = pool.back(layout.clone(), &self.reservations, options.clone())?;
        lease(backing.get_or_init(|| tight), &mut || work.take().expect("a lease runs it once")())
    }

    /// The fences after every launch that has returned.
    pub(super) fn launches(&self) -> Fences {
        let mut fences = self.preferred.launches();
        if let Some(tight) = self.fallback.as_ref().and_then(|it| it.backing.get()) {
            fences.add_all(&tight.launches());
        }
        fences
    }

    /// What is left of it for a later graph, once `successor` has replaced it.
    pub(super) fn into_spare(self, successor: &Self) -> Option<Spare> {
        let Self { preferred, fallback, reservations, first_size } = self;
        let is_in_use = |it: &Reservation| {
            successor.reservations.iter().any(|theirs| theirs.addresses() == it.addresses())
        };
        if reservations.is_empty() || reservations.iter().any(is_in_use) {
            return None;
        }
        let backing = fallback.and_then(|it| it.backing.into_inner()).unwrap_or(preferred);
        Some(Spare { backing, reservations, first_size })
    }
}
