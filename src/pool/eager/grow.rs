//! An eager allocation that needs more memory than the arena holds.

use std::ops::Range;

use super::EagerRequest;
use super::allocate::TakenPlace;
use crate::pool::arena::{Place, Region, Search, Zone};
use crate::pool::backings::span_layout;
use crate::pool::shared::SharedPool;
use crate::pool::{Pool, PoolState, Queue};
use crate::{Error, Result, hip_code};

/// A live buffer keeps every span that it touches, and each span costs a mapping. So a span has at
/// most this many pages, and at most this part of what the pool could hold.
const MOST_PAGES_IN_A_SPAN: u64 = 16;
const SPANS_IN_A_FULL_POOL: u64 = 256;

const PAGES_IN_A_SMALL_REGION: u64 = 512;

/// A region for large buffers is twice what the pool could hold, since holes need addresses too.
const LARGEST_REGION_BYTES: u64 = 1 << 40;

/// The right to grow the arena, which ends when this is dropped.
struct Growth<'a> {
    pool: &'a Pool,
    queue: Queue,
    request: &'a EagerRequest,
}

/// What a place is chosen for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Aim {
    /// The same requests should get the same places again, and wait for no other stream.
    BestFit,
    /// Memory has run out.
    LeastMemory,
}

impl Pool {
    /// Finds the request a place, and holds the memory there.
    #[cold]
    pub(super) fn grow<'a>(
        &'a self,
        queue: Queue,
        request: &EagerRequest,
    ) -> Result<TakenPlace<'a>> {
        let pool = self.shared();
        let mut state = pool.lock();
        while state.arena_is_growing {
            state = pool.wait_for_change(state);
        }
        state.arena_is_growing = true;
        drop(state);
        let growth = Growth { pool: self, queue, request };

        let has_run_out = |error: &Error| error.hip_code() == hip_code::OUT_OF_MEMORY;
        match growth.attempt(pool, Aim::BestFit) {
            Err(error) if has_run_out(&error) => {
                // An empty span may be much larger than what a buffer needs of it.
                pool.lock().forget_empty_spans();
                pool.release_overhead();
                growth.attempt(pool, Aim::LeastMemory)
            }
            outcome => outcome,
        }
    }
}

impl Growth<'_> {
    fn attempt<'p>(&self, pool: &'p SharedPool, aim: Aim) -> Result<TakenPlace<'p>> {
        let taken = self.take_place(pool, aim)?;
        let (place, page_size) = (taken.place(), self.pool.page_size());
        let state = pool.lock();
        let needed = state.arena.bytes_to_hold(place, page_size);
        let gaps = state.arena.pages_with_no_span(place, page_size);
        drop(state);
        if !gaps.is_empty() {
            pool.check_room_for_the_arena(needed)?;
        }
        for gap in gaps {
            self.add_spans(gap, place.region)?;
        }
        let spans = pool.lock().arena.spans_to_hold(place);
        let spans: Vec<_> = spans.into_iter().map(|(_, span)| span).collect();
        let Err(error) = pool.hold(&spans, self.queue) else { return Ok(taken) };
        drop(taken);
        if error.hip_code() == hip_code::OUT_OF_MEMORY {
            // The figures of one span would mislead.
            pool.check_room_for_the_arena(needed)?;
        }
        Err(error)
    }

    fn take_place<'p>(&self, pool: &'p SharedPool, aim: Aim) -> Result<TakenPlace<'p>> {
        let (size, page_size) = (self.request.padded_size(), self.pool.page_size());
        let zone = self.request.zone(page_size);
        let mut state = pool.lock_awake()?;
        state.arena.prepare_search(self.queue);
        let place = match (zone, aim) {
            (Zone::Private, _) => None,
            (_, Aim::LeastMemory) => {
                state.arena.find_thriftiest_place(&self.request.search(zone, self.queue), page_size)
            }
            (_, Aim::BestFit) => {
                let mut search = self.request.search(zone, self.queue);
                let mut place = state.unstuck_place(&mut search);
                if search.passed_over > 0 || !search.shunned.is_empty() {
                    state = pool.poll_hazards(state)?;
                    // Others may have freed buffers meanwhile.
                    state.arena.prepare_search(self.queue);
                    place = state.unstuck_place(&mut self.request.search(zone, self.queue));
                }
                place
            }
        };
        if let Some(place) = place {
            return Ok(TakenPlace::new(pool, state, place));
        }
        drop(state);

        pool.check_room_for_the_arena(size.next_multiple_of(page_size))?;
        let is_whole = zone == Zone::Private || self.request.needs_one_mapping;
        let reservation = self.pool.reserve(self.region_size(zone, is_whole, aim)?)?;
        let Range { start: base, end } = reservation.addresses();
        let region = Region { base, end, zone, is_whole };
        let mut state = if is_whole { pool.poll_and_retire()? } else { pool.lock() };
        if is_whole {
            state.forget_outgrown_spans(end - base);
        }
        state.addresses.add_handle(base);
        state.arena.add_region(region);
        Ok(TakenPlace::new(pool, state, Place { bytes: base..base + size, region }))
    }

    fn region_size(&self, zone: Zone, is_whole: bool, aim: Aim) -> Result<u64> {
        let (pool, size) = (self.pool.shared(), self.request.padded_size());
        let span_size = self.span_size()?;
        let roomy = match zone {
            _ if aim == Aim::LeastMemory => size,
            Zone::Large if is_whole && size <= span_size / 2 => span_size,
            _ if is_whole => size,
            Zone::Small => PAGES_IN_A_SMALL_REGION * self.pool.page_size(),
            Zone::Large | Zone::Private => {
                pool.most_bytes()?.saturating_mul(2).min(LARGEST_REGION_BYTES)
            }
        };
        Ok(roomy.max(size))
    }

    fn add_spans(&self, pages: Range<u64>, region: Region) -> Result<()> {
        let step = if region.is_whole { pages.end - pages.start } else { self.span_size()? };
        for start in pages.clone().step_by(step as usize) {
            let span = start..pages.end.min(start + step);
            let layout = span_layout(span, region.is_whole, self.pool.page_size())?;
            self.pool.shared().lock().add_span(layout, region, self.request);
        }
        Ok(())
    }

    fn span_size(&self) -> Result<u64> {
        let page_size = self.pool.page_size();
        let pages = self.pool.shared().most_bytes()? / SPANS_IN_A_FULL_POOL / page_size;
        Ok(pages.clamp(1, MOST_PAGES_IN_A_SPAN) * page_size)
    }
}

impl Drop for Growth<'_> {
    fn drop(&mut self) {
        self.pool.shared().lock().arena_is_growing = false;
        self.pool.shared().announce_change();
    }
}

impl PoolState {
    /// The best fit whose spans can be held with no wait. Unlike a graph, a buffer can go elsewhere.
    fn unstuck_place(&self, search: &mut Search) -> Option<Place> {
        loop {
            let place = self.arena.find_place(search, &self.proofs)?;
            let mut spans = self.arena.spans_to_hold(&place);
            spans.retain(|&(_, span)| self.is_span_stuck(span, search.queue));
            if spans.is_empty() {
                return Some(place);
            }
            search.shunned.extend(spans.into_iter().map(|(pages, _)| pages));
        }
    }
}
