//! From a flat graph's layout to the pool's backing for it.

use std::ops::Range;

use super::nook::NOOKS_PER_PAGE;
use super::spares::Backed;
use super::supply::size_of;
use super::{ExecFlags, Flat, Nodes};
use crate::Result;
use crate::plan::{Layout, Policy};
use crate::pool::{Backing, BackingOptions, Reservation};

/// An exec whose sizes keep changing is spread over its addresses if they are at most this many
/// pages. Mappings are most of the cost of so small a graph.
const MOST_SPREAD_PAGES: u64 = 64;

/// It grows only while the device has this many times its size free.
const SPREAD_HEADROOM: u64 = 8;

/// Why an exec needs memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    Instantiation,
    Update,
}

impl<G: Nodes> Flat<'_, G> {
    pub(super) fn backing(
        &self,
        mut layout: Layout,
        reservations: &[Reservation],
        flags: ExecFlags,
        occasion: Occasion,
    ) -> Result<Backing> {
        let (pool, mut options) =
            (self.device.pool(), self.peer_access.clone().pinned(flags.pinned));
        for bytes in self.nooks(&layout) {
            layout.set_apart(bytes.start - bytes.start % layout.page_size());
            options = options.nook(bytes);
        }
        let spare = self.device.spares().take_lent(|base| self.reservations.contains_key(&base));
        if let Some(spare) = spare.filter(|_| occasion == Occasion::Update && !flags.pinned) {
            return self.back_on(spare, layout, reservations, options);
        }
        // Work on an output that has yet to be made must not find a spare's memory there.
        if occasion == Occasion::Instantiation && !layout.escapes().is_empty() {
            pool.collect_in(reservations)?;
        }
        pool.back(layout, reservations, options)
    }

    /// The bytes that it uses of each page that other graphs could share while its outputs are live.
    fn nooks(&self, layout: &Layout) -> Vec<Range<u64>> {
        let (page_size, mut nooks) = (layout.page_size(), Vec::new());
        if layout.policy() != Policy::Packed || !self.device.pool().can_alias() {
            return nooks;
        }
        for page in self.reservations.values().filter(|it| size_of(it) == page_size) {
            let page = page.addresses();
            let inside = self.plan().buffers().filter(|it| page.contains(&it.address));
            let all = inside.map(|it| it.address..it.address + it.size);
            let used = all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            if layout.escapes().iter().any(|it| page.contains(&it.address)) {
                nooks.extend(used.filter(|it| it.end - it.start <= page_size / NOOKS_PER_PAGE));
            }
        }
        nooks
    }

    /// A backing that keeps the spare's mappings, if the layout is the same or can be made so.
    fn back_on(
        &self,
        mut spare: Backed,
        layout: Layout,
        reservations: &[Reservation],
        options: BackingOptions,
    ) -> Result<Backing> {
        if spare.backing.adopt(&layout, &options) {
            return Ok(spare.backing);
        }
        let Some(spread) = self.spread(&layout, spare.backing.layout()) else {
            return self.device.pool().back(layout, reservations, options);
        };
        if spare.backing.adopt(&spread, &options) {
            return Ok(spare.backing);
        }
        let has_room = self.device.pool().can_spare(SPREAD_HEADROOM * spread.footprint_bytes());
        self.device.pool().back(if has_room { spread } else { layout }, reservations, options)
    }

    /// The layout with memory of its own under every address up to the last that it or `old` uses.
    /// That serves any later graph on those addresses.
    fn spread(&self, layout: &Layout, old: &Layout) -> Option<Layout> {
        let mut extents = Vec::new();
        for addresses in self.reservations.values().map(|it| it.addresses()) {
            let end = layout.end_within(&addresses).max(old.end_within(&addresses));
            extents.extend(end.map(|end| addresses.start..end));
        }
        let spread = layout.spread_over(&extents);
        let is_small = spread.footprint_bytes() <= MOST_SPREAD_PAGES * layout.page_size();
        let is_allowed = layout.policy() == Policy::Packed && self.device.pool().can_spare(0);
        (is_small && is_allowed && self.nooks(layout).is_empty()).then_some(spread)
    }
}
