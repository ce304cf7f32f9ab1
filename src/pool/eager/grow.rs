//! An eager allocation that needs more memory than the arena holds.

use std::ops::Range;

use super::EagerRequest;
use super::allocate::TakenPlace;
use crate::pool::arena::{Place, Region, Zone};
use crate::pool::backings::span_layout;
use crate::pool::shared::SharedPool;
use crate::pool::{Pool, PoolState, Queue};
use crate::{Error, Result, hip_code};

/// A live buffer keeps every span that it touches, and each span costs a mapping. So a span has at
/// most this many pages, and at most this part of the budget.
const MOST_PAGES_IN_A_SPAN: u64 = 16;
const SPANS_IN_A_BUDGET: u64 = 256;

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
        let (gaps, span_size) =
            (state.arena.pages_with_no_span(place, page_size), state.span_size());
        drop(state);
        if !gaps.is_empty() {
            pool.check_room_for_the_arena(needed)?;
        }
        for gap in gaps {
            self.add_spans(gap, place.region, span_size)?;
        }
        let spans = pool.lock().arena.spans_to_hold(place);
        let Err(error) = spans.into_iter().try_for_each(|(_, span)| pool.hold(span, self.queue))
        else {
            return Ok(taken);
        };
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
        state.arena.merge_recent_frees();
        let place = match (zone, aim) {
            (Zone::Private, _) => None,
            (_, Aim::LeastMemory) => state.arena.find_thriftiest_place(size, page_size),
            (_, Aim::BestFit) => {
                let mut search = state.arena.find_place(zone, size, self.queue, &state.proofs);
                if search.has_passed_over {
                    state = pool.poll_hazards(state)?;
                    search = state.arena.find_place(zone, size, self.queue, &state.proofs);
                }
                search.place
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
        let mut state = pool.lock();
        state.addresses.add_handle(base);
        state.arena.add_region(region);
        Ok(TakenPlace::new(pool, state, Place { bytes: base..base + size, region }))
    }

    fn region_size(&self, zone: Zone, is_whole: bool, aim: Aim) -> Result<u64> {
        let (pool, size) = (self.pool.shared(), self.request.padded_size());
        let span_size = pool.lock().span_size();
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

    fn add_spans(&self, pages: Range<u64>, region: Region, span_size: u64) -> Result<()> {
        let step = if region.is_whole { pages.end - pages.start } else { span_size };
        for start in pages.clone().step_by(step as usize) {
            let span = start..pages.end.min(start + step);
            let layout = span_layout(span, region.is_whole, self.pool.page_size())?;
            self.pool.shared().lock().add_span(layout, region, &self.request.peers);
        }
        Ok(())
    }
}

impl Drop for Growth<'_> {
    fn drop(&mut self) {
        self.pool.shared().lock().arena_is_growing = false;
        self.pool.shared().announce_change();
    }
}

impl PoolState {
    fn span_size(&self) -> u64 {
        let pages = self.pages.budget() / SPANS_IN_A_BUDGET / self.page_size;
        pages.clamp(1, MOST_PAGES_IN_A_SPAN) * self.page_size
    }
}

impl SharedPool {
    /// The most that the pool could hold now.
    fn most_bytes(&self) -> Result<u64> {
        // Another thread may create or release a chunk meanwhile, and this must not come out too low.
        let held = |state: &PoolState| {
            state.pages.reserved_with_overhead() + state.pages.uncreated_bytes()
        };
        let before = held(&self.lock());
        let free = self.memory().free_bytes()?;
        let state = self.lock();
        Ok(state.pages.budget().min(free.saturating_add(before.max(held(&state)))))
    }

    /// How many more bytes the arena could hold once all work had ended. It is exact below `needed`.
    pub(super) fn room_for_the_arena(&self, needed: u64) -> Result<u64> {
        let most = self.most_bytes()?;
        let mut state = self.lock();
        if most.saturating_sub(state.kept_for_sure()) < needed {
            state.let_go_of_empty_spans();
        }
        Ok(most.saturating_sub(state.kept_for_sure()))
    }

    /// Refuses at once what would fill the device, span by span, and then fail.
    fn check_room_for_the_arena(&self, needed: u64) -> Result<()> {
        let available = self.room_for_the_arena(needed)?;
        if needed > available { Err(Error::OutOfMemory { needed, available }) } else { Ok(()) }
    }
}
