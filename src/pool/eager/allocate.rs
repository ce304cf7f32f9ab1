//! An eager allocation: finding its place, and ordering its stream after the work that was there.

use super::EagerRequest;
use crate::plan::MAX_BUFFER_BYTES;
use crate::pool::arena::{ALIGNMENT, Place, Search, Zone};
use crate::pool::fences::Fences;
use crate::pool::shared::SharedPool;
use crate::pool::{Pool, PoolState, Queue};
use crate::sync::MutexGuard;
use crate::unwind::log;
use crate::{Error, Result};

/// A place that is out of its hole, and goes back unless it becomes a buffer.
pub(super) struct TakenPlace<'a> {
    pool: &'a SharedPool,
    /// Some, until it is a buffer.
    place: Option<Place>,
}

impl EagerRequest {
    pub(super) fn padded_size(&self) -> u64 {
        self.size.next_multiple_of(ALIGNMENT)
    }

    pub(super) fn search(&self, zone: Zone, queue: Queue) -> Search {
        Search::new(zone, self.padded_size(), self.alignment.max(ALIGNMENT), queue)
    }

    pub(super) fn zone(&self, page_size: u64) -> Zone {
        if self.is_private || !self.peers.is_empty() {
            Zone::Private
        } else if self.size <= page_size / 2 {
            Zone::Small
        } else {
            Zone::Large
        }
    }
}

impl Pool {
    /// Allocates a buffer for the work that follows on `queue`, and returns its address.
    pub(crate) fn allocate(&self, queue: Queue, request: EagerRequest) -> Result<u64> {
        let outcome = self.try_allocate(queue, request);
        let outcome = outcome.map_err(|error| self.shared().naming_holders(error));
        outcome.inspect_err(|error| log!(debug, %error, "failure"))
    }

    fn try_allocate(&self, queue: Queue, request: EagerRequest) -> Result<u64> {
        let pool = self.shared();
        let mut state = pool.lock_awake()?;
        if request.size > MAX_BUFFER_BYTES {
            drop(state);
            let available = pool.room_for_the_arena(request.size)?.min(MAX_BUFFER_BYTES);
            return Err(Error::OutOfMemory { needed: request.size, available });
        }
        let zone = request.zone(state.page_size);
        if request.alignment <= ALIGNMENT
            && let Some((address, buffer)) =
                state.arena.reuse_recent_free(zone, request.size, queue)
        {
            buffer.label = request.label;
            return Ok(address);
        }
        if state.arena.hazards().are_due_for_pruning() {
            drop(pool.poll_hazards(state)?);
            state = pool.lock_awake()?;
        }
        state.arena.prepare_search(queue);
        let Some(place) = state.warm_place(queue, &request) else {
            drop(state);
            return self.grow(queue, &request)?.settle(queue, request);
        };
        if state.arena.hazards().are_followed_by(queue, &place.bytes) {
            state.arena.take_place(&place);
            return Ok(state.add_eager_buffer(place, queue, request));
        }
        TakenPlace::new(pool, state, place).settle(queue, request)
    }
}

impl PoolState {
    /// The request's place, if the arena holds all the memory there, or can have it back at once.
    fn warm_place(&mut self, queue: Queue, request: &EagerRequest) -> Option<Place> {
        let zone = request.zone(self.page_size);
        if zone == Zone::Private {
            return self.freed_private_place(queue, request);
        }
        let mut search = request.search(zone, queue);
        let place = self.arena.find_place_quickly(&mut search, &self.proofs);
        self.arena.hazards_mut().note_passed_over(search.passed_over);
        let place = place?;
        while let Some(address) = self.arena.first_unheld(&place.bytes) {
            // A poll may show a better place, and a thread that grows the arena may be after this span.
            let may_retake = search.passed_over == 0 && !self.arena_is_growing;
            let span = self.arena.span_at(address).filter(|_| may_retake);
            if !span.is_some_and(|span| self.hold_at_once(span, queue)) {
                self.arena.note_unused(place);
                return None;
            }
        }
        Some(place)
    }

    /// The place of a whole buffer of as many pages that has been freed. Its chunk can have no other.
    #[cold]
    fn freed_private_place(&self, queue: Queue, request: &EagerRequest) -> Option<Place> {
        let size = request.size.next_multiple_of(self.page_size);
        let mut search = Search::new(Zone::Private, size, ALIGNMENT, queue);
        let Place { bytes, region } = self.arena.find_place(&mut search, &self.proofs)?;
        let suits = request.peers.is_empty()
            && bytes == (region.base..region.end)
            && self.arena.is_held(&bytes)
            && self.is_span_private(self.arena.span_at(bytes.start)?);
        suits.then(|| Place { bytes: bytes.start..bytes.start + request.padded_size(), region })
    }

    fn add_eager_buffer(&mut self, place: Place, queue: Queue, request: EagerRequest) -> u64 {
        let start = place.bytes.start;
        self.arena.add_buffer(
            start..start + request.size,
            Some(place.region),
            request.label,
            queue,
        );
        start
    }
}

impl<'a> TakenPlace<'a> {
    /// It lets go of the lock, which dropping the result takes.
    pub(super) fn new(
        pool: &'a SharedPool,
        mut state: MutexGuard<'_, PoolState>,
        place: Place,
    ) -> Self {
        state.arena.take_place(&place);
        Self { pool, place: Some(place) }
    }

    pub(super) fn place(&self) -> &Place {
        self.place.as_ref().expect("it is not yet a buffer")
    }

    /// Orders the queue after all earlier work at the place, which is held, and makes the buffer.
    #[cold]
    fn settle(mut self, queue: Queue, request: EagerRequest) -> Result<u64> {
        let (bytes, mut earlier) = (self.place().bytes.clone(), Fences::default());
        earlier.extend(self.pool.lock().arena.hazards().on(&bytes));
        if !earlier.iter().all(|fence| queue.follows(fence)) {
            let unrecorded = self.pool.events().prepare(queue, None)?;
            earlier.iter().try_for_each(|fence| queue.order_after(fence))?;
            // One fence for them all, or a stream with no id would gather one more at each free.
            earlier.replace(unrecorded.record());
        }
        let mut state = self.pool.lock_awake()?;
        state.arena.hazards_mut().replace(bytes, earlier);
        let place = self.place.take().expect("it is not yet a buffer");
        Ok(state.add_eager_buffer(place, queue, request))
    }
}

impl Drop for TakenPlace<'_> {
    fn drop(&mut self) {
        if let Some(place) = self.place.take() {
            self.pool.lock().arena.give_back(place);
        }
    }
}
