//! Backings with different layouts on the same addresses: clones, updates and shared children.
//!
//! Only one of them can be mapped at an address, so they remap in turn.

use std::ops::Range;

use super::decide::{Request, Stop};
use super::escapes::touching;
use super::fence::Fences;
use super::peers::touches;
use super::state::{Escape, State};
use super::tenant::TenantKey;
use crate::Error;
use crate::plan::{Buffer, Layout};

/// What must go before a tenant can map its addresses.
#[derive(Default)]
pub(super) struct Eviction {
    mappings: Vec<(TenantKey, u64)>,
    auto_freed: Vec<Escape>,
}

/// The addresses that a layout maps, in order.
pub(super) struct Coverage(Vec<Range<u64>>);

impl Coverage {
    pub(super) fn of(layout: &Layout) -> Self {
        let pieces = layout.pieces().iter();
        let ranges = pieces.flat_map(|piece| piece.addresses.iter().map(|&at| at..at + piece.size));
        let mut ranges: Vec<_> = ranges.collect();
        ranges.sort_unstable_by_key(|range| range.start);
        Self(ranges)
    }

    pub(super) fn ranges(&self) -> &[Range<u64>] {
        &self.0
    }
}

impl State {
    /// The tenants in these reservations, each once.
    pub(super) fn tenants_in(&self, reservations: &[u64]) -> Vec<TenantKey> {
        let lists = reservations.iter().flat_map(|base| &self.regions[base].tenants);
        let mut tenants: Vec<_> = lists.copied().collect();
        tenants.sort_unstable();
        tenants.dedup();
        tenants
    }

    /// The tenant's mappings that are in the way of `coverage`, unless it is pinned there.
    pub(super) fn in_the_way(
        &self,
        key: TenantKey,
        coverage: &Coverage,
    ) -> Result<Vec<Range<u64>>, Error> {
        let tenant = &self.tenants[key];
        let ranges = tenant.mappings.iter().map(|(&at, mapping)| at..at + mapping.size);
        let ranges: Vec<_> = ranges.filter(|range| touches(coverage.ranges(), range)).collect();
        match ranges.first() {
            Some(range) if tenant.anchored => Err(Error::Pinned { address: range.start }),
            _ => Ok(ranges),
        }
    }

    pub(super) fn plan_eviction(
        &self,
        key: TenantKey,
        request: &Request<'_>,
    ) -> Result<Eviction, Stop> {
        let tenant = &self.tenants[key];
        let mut eviction = Eviction::default();
        let mut relatives =
            if tenant.complete { Vec::new() } else { self.tenants_in(&tenant.reservations) };
        relatives.retain(|&other| other != key);
        if relatives.is_empty() {
            return Ok(eviction);
        }
        let (coverage, mut unfinished) = (Coverage::of(&tenant.layout), Fences::default());
        for other in relatives {
            let relative = &self.tenants[other];
            if relative.claimed {
                return Err(Stop::AwaitClaim);
            }
            for range in self.in_the_way(other, &coverage)? {
                let buffers = touching(&relative.layout, &range);
                unfinished.add_all(&relative.launches);
                if !buffers.is_empty() {
                    unfinished.add_all(&relative.visits);
                }
                for index in buffers.filter(|&index| relative.escapes.is_live(index)) {
                    let escape = Escape { tenant: other, index };
                    let Buffer { address, size, .. } = self.buffer(escape);
                    // A clone's buffer is the original's, so either's AutoFreeOnLaunch frees it.
                    let ours =
                        tenant.layout.escapes().binary_search_by_key(&address, |b| b.address);
                    // But not one that this very launch needs: it would be unmapped under the work.
                    let is_needed = request.options.names(address..address + size);
                    if !(request.runs && request.options.auto_free && ours.is_ok()) || is_needed {
                        return Err(Error::StillLive { address }.into());
                    }
                    eviction.auto_freed.push(escape);
                }
                eviction.mappings.push((other, range.start));
            }
        }
        eviction.auto_freed.dedup();
        // AutoFreeOnLaunch frees a buffer after the work on the stream, and any kernel there may use it.
        if !eviction.auto_freed.is_empty() && !request.queue_is_drained {
            return Err(Stop::DrainQueue);
        }
        // An unmap does not wait for running work, and no stream can be made to wait for one.
        if unfinished.have_passed() { Ok(eviction) } else { Err(Stop::Block(unfinished)) }
    }

    /// Frees the relatives' buffers before chunks are chosen, so that their memory can serve the
    /// launch. They stay live if it would not fit even then.
    pub(super) fn auto_free_relatives(
        &mut self,
        key: TenantKey,
        eviction: &Eviction,
        request: &Request<'_>,
        limit: u64,
    ) -> Result<(), Stop> {
        let buffers = &eviction.auto_freed;
        if buffers.is_empty() {
            return Ok(());
        }
        // The launch may have to wait after this, and no other may take its room for good meanwhile.
        if limit != u64::MAX {
            if !request.has_turn {
                return Err(Stop::TakeTurn);
            }
            if self.tenants.values().any(|other| other.claimed && !other.anchored) {
                return Err(Stop::AwaitClaim);
            }
        }
        buffers.iter().for_each(|escape| self.tenants[escape.tenant].escapes.free(escape.index));
        if let Err(error) = self.check_fits(key, limit) {
            buffers.iter().for_each(|escape| self.tenants[escape.tenant].escapes.undo_free());
            return Err(error.into());
        }
        buffers.iter().for_each(|escape| self.unsettle(escape.tenant));
        self.retire();
        Ok(())
    }

    pub(super) fn evict(&mut self, eviction: Eviction) {
        for (tenant, address) in eviction.mappings {
            // A destroyed relative is gone already, if its last buffer was just freed.
            if self.tenants.contains_key(tenant) {
                self.discard_mapping(tenant, address);
            }
        }
    }
}
