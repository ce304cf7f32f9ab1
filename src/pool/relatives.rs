//! Backings with different layouts on the same addresses: clones, updates and shared children.
//!
//! Only one of them can be mapped at an address, so they remap in turn.

use std::ops::Range;

use super::decide::{Request, Stop};
use super::escapes::touching;
use super::fence::Fences;
use super::state::{Escape, State};
use super::tenant::TenantKey;
use crate::Error;
use crate::plan::Layout;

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

    fn touches(&self, range: &Range<u64>) -> bool {
        let next = self.0.partition_point(|ours| ours.end <= range.start);
        self.0.get(next).is_some_and(|ours| ours.start < range.end)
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
        let ranges: Vec<_> = ranges.filter(|range| coverage.touches(range)).collect();
        match ranges.first() {
            Some(range) if tenant.pins > 0 => Err(Error::Pinned { address: range.start }),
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
                    let address = self.buffer(escape).address;
                    // A clone's buffer is the original's, so either's AutoFreeOnLaunch frees it.
                    let ours =
                        tenant.layout.escapes().binary_search_by_key(&address, |b| b.address);
                    if !(request.runs && request.options.auto_free && ours.is_ok()) {
                        return Err(Error::StillLive { address }.into());
                    }
                    eviction.auto_freed.push(escape);
                }
                eviction.mappings.push((other, range.start));
            }
        }
        // An unmap does not wait for running work, and no stream can be made to wait for one.
        if unfinished.have_passed() { Ok(eviction) } else { Err(Stop::Block(unfinished)) }
    }

    pub(super) fn evict(&mut self, eviction: Eviction) {
        for escape in eviction.auto_freed {
            self.tenants[escape.tenant].escapes.free(escape.index);
            self.unsettle(escape.tenant);
        }
        for (tenant, address) in eviction.mappings {
            self.discard_mapping(tenant, address);
        }
    }
}
