//! The live buffers of other backings that some work uses or frees.

use std::ops::Range;

use smallvec::SmallVec;

use super::request::Setback;
use super::{BackingKey, EscapeId, LeaseRequest};
use crate::Error;
use crate::pool::addresses::escapes_touching;
use crate::pool::{Fence, PoolState};
use crate::sync::{self, Safeguard};

#[derive(Default)]
pub(super) struct Visits {
    /// The backings that have those buffers, each once.
    backings: SmallVec<[BackingKey; 2]>,
    frees: SmallVec<[EscapeId; 2]>,
    /// The eager and imported buffers that it uses.
    eager_buffers: Vec<Range<u64>>,
    /// A buffer that the work frees leniently, and that is not live.
    ignored_free: Option<u64>,
}

impl Visits {
    pub(super) fn backings(&self) -> &[BackingKey] {
        &self.backings
    }

    pub(super) fn eager_buffers(&self) -> &[Range<u64>] {
        &self.eager_buffers
    }

    pub(super) fn ignored_free(&self) -> Option<u64> {
        self.ignored_free
    }

    fn add_backing(&mut self, key: BackingKey) {
        if !self.backings.contains(&key) {
            self.backings.push(key);
        }
    }
}

impl PoolState {
    /// Replaces `visits` with the live buffers that the request names.
    pub(super) fn find_visits(
        &self,
        request: &LeaseRequest<'_>,
        visits: &mut Visits,
    ) -> Result<(), Setback> {
        if request.options.used().is_empty() && request.options.freed().is_empty() {
            return Ok(());
        }
        *visits = Visits::default();
        for range in request.options.used() {
            if self.arena.contains(range.start) {
                visits.eager_buffers.push(self.find_eager_visited(range, request)?);
            } else {
                visits.add_backing(self.find_visited(range, request)?.backing);
            }
        }
        for &address in request.options.freed() {
            let buffer = match self.find_visited(&(address..address.saturating_add(1)), request) {
                Err(Setback::Refuse(Error::NotLive { .. })) if request.options.is_lenient() => {
                    visits.ignored_free = Some(address);
                    continue;
                }
                found => found?,
            };
            if self.buffer(buffer).address != address {
                return Err(Error::UnknownAddress { address }.into());
            }
            visits.add_backing(buffer.backing);
            visits.frees.push(buffer);
        }
        visits.frees.sort_unstable();
        match visits.frees.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(twice) => Err(Error::NotLive { address: self.buffer(twice[0]).address }.into()),
            None => Ok(()),
        }
    }

    fn find_eager_visited(
        &self,
        range: &Range<u64>,
        request: &LeaseRequest<'_>,
    ) -> Result<Range<u64>, Setback> {
        let (start, buffer) = self.arena.find_buffer(range)?;
        if buffer.visits.is_crowded() && !request.polled {
            return Err(Setback::PollAlso(buffer.visits.clone()));
        }
        Ok(start..start + buffer.size)
    }

    fn find_visited(
        &self,
        range: &Range<u64>,
        request: &LeaseRequest<'_>,
    ) -> Result<EscapeId, Setback> {
        // A launch under way there may be about to make the buffer live, or to free it.
        if !self.backings.claimed().is_empty()
            && let Some(reservation) = self.addresses.reservation_at(range.start)
            && self.has_claim_in(reservation.start)
            && sync::is_on(Safeguard::Visit)
        {
            return Err(Setback::WaitForClaim);
        }
        let buffer = self.find_live(range)?;
        if let Some(key) = request.purpose.backing()
            && escapes_touching(&self.backings[key].layout, range).next().is_some()
        {
            let reason = format!(
                "it names its own buffer at {:#x} as another graph's; leave that out of `uses` and `frees`",
                range.start
            );
            return Err(Error::Invalid { what: "launch", reason }.into());
        }
        if self.backings[buffer.backing].work.visits().is_crowded() && !request.polled {
            return Err(Setback::Poll);
        }
        Ok(buffer)
    }

    pub(super) fn commit_visits(&mut self, visits: &Visits, fence: &Fence) {
        for &key in &visits.backings {
            self.backings[key].work.note_visit(fence);
        }
        for bytes in &visits.eager_buffers {
            self.arena.note_visit(bytes.start, fence);
        }
        for &buffer in &visits.frees {
            self.free_buffer(buffer);
        }
        self.note_frees(visits.frees.len());
    }
}
