//! Sparing a small exec its remaps when each update changes its sizes.
//!
//! It is *spread*: every address up to the highest that it has used gets memory of its own. That
//! suits any later layout on those addresses, and costs memory, so the plan's own layout stays at
//! hand for a launch that does not fit.

use super::{Flat, Nodes};
use crate::Result;
use crate::plan::{Layout, Policy};
use crate::pool::{Backing, BackingOptions, Reservation};

/// The most pages that an exec is spread over. Mappings are most of the cost of so small a graph.
const MOST_PAGES: u64 = 64;

/// The same for one with outputs, since a live one holds them all.
const MOST_PAGES_WITH_OUTPUTS: u64 = 32;

/// It grows only while the device has this many times its size free.
const HEADROOM: u64 = 8;

impl<G: Nodes> Flat<'_, G> {
    /// A spread backing for `layout` that takes over from the spare, if it should have one.
    pub(super) fn spread_on(
        &self,
        mut spare: Backing,
        layout: &Layout,
        reservations: &[Reservation],
        options: &BackingOptions,
    ) -> Result<Option<Backing>> {
        let (pool, mut extents) = (self.device.pool(), Vec::new());
        for addresses in reservations.iter().map(Reservation::addresses) {
            let end = layout.end_within(&addresses).max(spare.layout().end_within(&addresses));
            extents.extend(end.map(|end| addresses.start..end));
        }
        let spread = layout.spread_over(&extents);
        let most = if layout.escapes().is_empty() { MOST_PAGES } else { MOST_PAGES_WITH_OUTPUTS };
        let is_small = spread.footprint_bytes() <= most * layout.page_size();
        if !(is_small && layout.policy() == Policy::Packed && pool.can_spare(0)) {
            return Ok(None);
        }
        if spare.adopt(&spread, options) {
            return Ok(Some(spare));
        }
        if !pool.can_spare(HEADROOM * spread.footprint_bytes()) {
            return Ok(None);
        }
        pool.back(spread, reservations, options.clone()).map(Some)
    }

    /// Another handle on the backing of an exec that runs the same graph spread, if there is one.
    /// With different layouts the two would remap in turn.
    pub(super) fn spread_twin(
        &self,
        layout: &Layout,
        reservations: &[Reservation],
        options: &BackingOptions,
    ) -> Option<Backing> {
        let pool = self.device.pool();
        let neighbours = pool.layouts_in(reservations.first()?);
        // An exec that has fallen back on the plan's own layout still has its spread one.
        if neighbours.iter().any(|other| **other == *layout) {
            return None;
        }
        let spread = neighbours.iter().find_map(|other| layout.spread_like(other))?;
        if !pool.can_spare(0) {
            return None;
        }
        // It may reach into a reservation that this graph lacks.
        pool.back(spread, reservations, options.clone()).ok()
    }
}
