//! The one step under the lock in which a launch gets all its chunks, or learns what to wait for.

use super::choice::ChunkChoice;
use super::commons::Share;
use super::homes::{Housing, Neighbours};
use super::remap::RemapOrder;
use super::request::Setback;
use super::steal::{Obstacle, Pressure, StolenTiles};
use super::{BackingKey, LeaseRequest, PieceId};
use crate::Error;
use crate::plan::Policy;
use crate::pool::PoolState;
use crate::pool::fences::Fences;
use crate::pool::pages::ChunkKey;

impl PoolState {
    /// Makes the backing the holder of a chunk for every byte.
    pub(super) fn take_chunks(
        &mut self,
        key: BackingKey,
        request: &LeaseRequest<'_>,
    ) -> Result<RemapOrder, Setback> {
        let is_span = self.backings[key].is_span();
        let can_retake =
            |state: &Self| !state.promises_outputs(request) && state.can_retake(key, request);
        // The arena's empty spans give way to a graph at once, and to another span only at the limit.
        if can_retake(self) || (!is_span && self.let_go_of_empty_spans() && can_retake(self)) {
            self.hold_all(key);
            return Ok(RemapOrder::default());
        }
        if !request.polled {
            return Err(Setback::Poll);
        }
        let eviction = self.plan_eviction(key, request)?;
        let limit = self.pages.budget().min(request.driver_limit.unwrap_or(u64::MAX));
        self.auto_free_relatives(key, &eviction, request, limit)?;
        let mut housing = self.housing(key, request.queue);
        let pressure = if housing.takes_turns() { Pressure::Wandering } else { Pressure::None };
        let (mut stolen, mut choice) = self.choose(key, request, limit, pressure, housing)?;
        // A home that is built of other graphs' memory would have those take it back at their next launch.
        if choice.exceeds(limit) || (housing.takes_turns() && choice.leaves_others_short()) {
            if self.let_go_of_empty_spans() {
                // It waits for nothing, but counts as a loss, so that this cannot go on for ever.
                return Err(Setback::WaitForWork(Fences::default()));
            }
            self.check_fits(key, limit)?;
            housing = housing.at_the_limit();
            (stolen, choice) = self.choose(key, request, limit, Pressure::AtLimit, housing)?;
            if choice.exceeds(limit) {
                return Err(self.wait_for_memory(key));
            }
        }
        if request.patient {
            self.check_patience(key, request, &choice)?;
        }

        // Nothing can stop it from here on.
        self.evict(eviction);
        let mut stolen_bytes = 0;
        for (piece, chunk) in stolen {
            stolen_bytes += self.pages.size(chunk);
            self.note_rivalry(key, chunk);
            self.remove_tile(piece, chunk);
        }
        let uncreated = self.apply_choice(key, choice);
        self.note_housing(key, housing, stolen_bytes > 0);
        self.hold_all(key);
        self.shed_surplus();
        Ok(RemapOrder::new(uncreated, stolen_bytes))
    }

    /// Whether the backing can have its own chunks back with no poll: the path of graphs in rotation.
    fn can_retake(&self, key: BackingKey, request: &LeaseRequest<'_>) -> bool {
        let record = &self.backings[key];
        if !record.status.is_mapped() {
            return false;
        }
        let (mut held, is_pinned) = (self.pages.held_bytes(), record.status.is_pinned());
        let stays_put = record.stays_put_on(request.queue);
        for piece in record.pieces() {
            for tile in record.tiling.of(piece) {
                if self.pages.holder(tile.chunk()).is_none() {
                    held += tile.size();
                }
                match self.obstacle(tile.chunk(), key, is_pinned, request.queue) {
                    Obstacle::None => {}
                    Obstacle::OtherStream if stays_put => {}
                    _ => return false,
                }
            }
        }
        // A new peak must not count work that has in fact finished.
        request.polled || held <= self.pages.peak_in_use()
    }

    /// Takes every tile's chunk, with the fences of whoever held it.
    fn hold_all(&mut self, key: BackingKey) {
        let mut inherited = Fences::default();
        for index in self.backings[key].pieces() {
            let record = &mut self.backings[key];
            if record.kept.contains(index) {
                continue;
            }
            record.to_retire.insert(index);
            if record.nooks.contains(index) {
                self.set_nook_share(PieceId { backing: key, index }, Share::Leased);
                continue;
            }
            for position in 0..record.tiling.of(index).len() {
                let chunk = self.backings[key].tiling.of(index)[position].chunk();
                let last = self.pages.lease(chunk, PieceId { backing: key, index });
                if let Some(last) = last.filter(|last| last.backing != key) {
                    let last_holder = &mut self.backings[last.backing];
                    last_holder.status.note_lost_chunk();
                    inherited.extend(last_holder.fences_on(last.index));
                }
            }
        }
        self.backings[key].work.inherit(&inherited);
    }

    /// At the limit or at home, a launch is ordered after other streams' work where it would otherwise grow the pool.
    fn choose(
        &mut self,
        key: BackingKey,
        request: &LeaseRequest<'_>,
        limit: u64,
        pressure: Pressure,
        housing: Housing,
    ) -> Result<(StolenTiles, ChunkChoice), Setback> {
        let (stolen, holes) = self.review_tiles(key, request, pressure, housing)?;
        let can_follow = |&chunk: &ChunkKey| match self.obstacle(chunk, key, false, request.queue) {
            Obstacle::None => true,
            Obstacle::OtherStream => {
                pressure == Pressure::AtLimit
                    || housing.neighbours(chunk, key, &self.pages, &self.backings)
                        == Neighbours::Housemates
            }
            Obstacle::MustEnd(_) | Obstacle::Claimed | Obstacle::Kept | Obstacle::Unwanted => false,
        };
        let mut busy = Vec::new();
        if !holes.is_empty() {
            busy.extend(self.takeable_from_others(key).map(|(chunk, _)| chunk).filter(can_follow));
        }
        Ok((stolen, self.choose_chunks(key, holes, &busy, limit, pressure, housing)))
    }

    fn leased_to_others(&self, key: BackingKey) -> impl Iterator<Item = (ChunkKey, PieceId)> {
        self.pages.leased().filter(move |(_, holder)| holder.backing != key)
    }

    fn takeable_from_others(&self, key: BackingKey) -> impl Iterator<Item = (ChunkKey, PieceId)> {
        self.leased_to_others(key).filter(|&(chunk, _)| !self.commons.contains(chunk))
    }

    /// Refuses a launch that would not fit even if all work ended.
    pub(super) fn check_fits(&self, key: BackingKey, limit: u64) -> Result<(), Error> {
        let available = limit.saturating_sub(self.kept_by_others(key));
        let needed = self.backings[key].layout.footprint_bytes();
        if needed > available { Err(Error::OutOfMemory { needed, available }) } else { Ok(()) }
    }

    /// What a launch waits for when it fits the limit, but not beside the work that is running.
    fn wait_for_memory(&self, key: BackingKey) -> Setback {
        let mut unfinished = None::<Fences>;
        for (_, PieceId { backing, index }) in self.leased_to_others(key) {
            let holder = &self.backings[backing];
            if holder.status.is_claimed() {
                // With a fence, that work may be one to be ordered after, and then nothing need wait.
                return Setback::WaitForRivals;
            }
            unfinished.get_or_insert_default().extend(holder.fences_on(index));
        }
        if let Some(unfinished) = unfinished {
            return Setback::WaitForWork(unfinished);
        }
        let is_contested = !self.backings.claimed().is_empty();
        assert!(is_contested, "idle memory can always be made again in other sizes");
        Setback::WaitForRivals
    }

    /// Waits if the choice grows the pool while earlier work on the stream holds chunks that would
    /// do, were they idle and so free to be split or pinned. Only a new backing waits for a graph.
    fn check_patience(
        &self,
        key: BackingKey,
        request: &LeaseRequest<'_>,
        choice: &ChunkChoice,
    ) -> Result<(), Setback> {
        if choice.committed_bytes() <= self.pages.committed_bytes() {
            return Ok(());
        }
        let packed = self.backings[key].layout.policy() != Policy::ExactSize;
        let (sizes, taken) = (choice.fresh_sizes(), choice.taken_chunks());
        let may_share = choice.could_share_more();
        let (is_new, is_span) = (self.backings[key].status.is_new(), self.backings[key].is_span());
        let mut earlier = Fences::default();
        for (chunk, PieceId { backing, index }) in self.takeable_from_others(key) {
            let holder = &self.backings[backing];
            let would_do = (packed || sizes.contains(&self.pages.size(chunk)))
                && (may_share || holder.status.is_destroyed())
                && (is_new || holder.is_span())
                && !(is_span && self.backings.any_span(self.pages.users(chunk)))
                && !taken.contains(&chunk);
            if would_do
                && !holder.status.is_claimed()
                && holder.fences_on(index).all(|fence| request.queue.seems_to_follow(fence))
            {
                earlier.extend(holder.fences_on(index));
            }
        }
        if earlier.have_passed() { Ok(()) } else { Err(Setback::WaitPatiently(earlier)) }
    }
}
