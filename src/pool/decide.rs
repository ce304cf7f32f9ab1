//! The one step under the lock in which a launch gets all its chunks, or learns what to wait for.

use std::cell::Cell;
use std::collections::HashSet;

use super::LaunchOptions;
use super::chunk::{ChunkKey, User};
use super::fence::{Fences, Queue};
use super::select::{Hole, Offer, Selection};
use super::state::State;
use super::tenant::TenantKey;
use crate::Error;
use crate::plan::Policy;

/// One launch's wishes, and what it has tried so far.
pub(super) struct Request<'a> {
    pub(super) queue: Queue,
    pub(super) options: LaunchOptions<'a>,
    /// False for an upload, which makes no buffer live.
    pub(super) runs: bool,
    /// The most that the driver turned out to give.
    pub(super) driver_limit: u64,
    /// Fences were polled just before this step.
    pub(super) polled: bool,
    pub(super) patient: bool,
    /// All the work that was on its queue when it began has ended.
    pub(super) queue_is_drained: bool,
    /// No other launch can take memory before it.
    pub(super) has_turn: bool,
    /// The bytes that it found in others' use and gave up, to report once the lock is released.
    pub(super) stolen: Cell<u64>,
}

/// Why a launch cannot go ahead yet. It holds nothing while it deals with this.
pub(super) enum Stop {
    Refuse(Error),
    /// The answer may depend on fences that nobody has polled.
    Poll,
    AwaitClaim,
    /// As `AwaitClaim`, but for memory that other launches may keep taking first.
    Contend,
    /// Only this work's end lets it go on.
    Block(Fences),
    /// Only the end of all earlier work on its queue lets it go on, even work that the pool never saw.
    DrainQueue,
    /// It needs the turn.
    TakeTurn,
    /// This work's end would spare new memory.
    Linger(Fences),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refuse(error)
    }
}

/// What stands between a launch and a chunk.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Obstacle {
    /// Nothing: it is idle, or its work is earlier on the launch's stream.
    None,
    /// Work on another stream, which this stream could wait for.
    Elsewhere,
    /// Work that must end first, because one side keeps the chunk beyond its launch.
    MustEnd(TenantKey),
    /// Work that has no fence yet.
    Claimed,
    /// A live buffer, or a pinned graph.
    Kept,
}

/// What a launch will do with the tiles that it has.
#[derive(Default)]
struct Review {
    kept: Vec<ChunkKey>,
    stolen: Vec<(User, ChunkKey)>,
    holes: Vec<Hole>,
}

impl State {
    /// Makes the tenant the holder of a chunk for every byte. Returns those that it must create.
    pub(super) fn take_chunks(
        &mut self,
        key: TenantKey,
        request: &Request<'_>,
    ) -> Result<Vec<ChunkKey>, Stop> {
        if self.can_retake(key, request) {
            self.hold_all(key);
            return Ok(Vec::new());
        }
        if !request.polled {
            return Err(Stop::Poll);
        }
        let eviction = self.plan_eviction(key, request)?;
        let limit = self.options.budget.min(request.driver_limit);
        self.auto_free_relatives(key, &eviction, request, limit)?;
        let (mut review, mut selection) = self.choose(key, request, limit, false)?;
        if selection.exceeds(limit) {
            self.check_fits(key, limit)?;
            (review, selection) = self.choose(key, request, limit, true)?;
            if selection.exceeds(limit) {
                return Err(self.await_memory(key));
            }
        }
        if request.patient && !self.tenants[key].placed {
            self.check_patience(key, request, &selection)?;
        }

        request.stolen.set(review.stolen.iter().map(|&(_, key)| self.chunks.all[key].size).sum());
        self.evict(eviction);
        review.stolen.into_iter().for_each(|(user, chunk)| _ = self.remove_tile(user, chunk));
        let unborn = self.apply(key, selection);
        self.hold_all(key);
        self.shed_excess();
        Ok(unborn)
    }

    fn obstacle(&self, chunk: ChunkKey, taker: TenantKey, keeps: bool, queue: Queue) -> Obstacle {
        let holder = self.chunks.all[chunk].holder.filter(|holder| holder.tenant != taker);
        let Some(User { tenant: key, piece }) = holder else { return Obstacle::None };
        let holder = &self.tenants[key];
        if holder.claimed {
            Obstacle::Claimed
        } else if holder.keeps(piece) {
            Obstacle::Kept
        } else if holder.is_idle(piece) {
            Obstacle::None
        } else if keeps || holder.would_keep(piece) {
            Obstacle::MustEnd(key)
        } else if holder.fences(piece).all(|fence| queue.follows(fence)) {
            Obstacle::None
        } else {
            Obstacle::Elsewhere
        }
    }

    /// Whether the tenant can have its own chunks back with no poll: the path of graphs in rotation.
    fn can_retake(&self, key: TenantKey, request: &Request<'_>) -> bool {
        let (tenant, mut held) = (&self.tenants[key], self.chunks.held());
        let all_free = tenant.complete
            && tenant.tiles.iter().enumerate().all(|(piece, tiles)| {
                tiles.iter().all(|tile| {
                    held +=
                        if self.chunks.all[tile.chunk].holder.is_none() { tile.size } else { 0 };
                    self.obstacle(tile.chunk, key, tenant.would_keep(piece), request.queue)
                        == Obstacle::None
                })
            });
        // A new peak must not count work that has in fact finished.
        all_free && (request.polled || held <= self.peak_in_use)
    }

    /// Takes every tile's chunk, with the fences of whoever held it.
    fn hold_all(&mut self, key: TenantKey) {
        let mut inherited = Fences::default();
        for piece in 0..self.tenants[key].tiles.len() {
            for index in 0..self.tenants[key].tiles[piece].len() {
                let chunk = self.tenants[key].tiles[piece][index].chunk;
                if let Some(from) = self.chunks.all[chunk].holder.filter(|from| from.tenant != key)
                {
                    let holder = &mut self.tenants[from.tenant];
                    holder.warm = false;
                    holder.fences(from.piece).for_each(|fence| inherited.add(fence));
                }
                self.chunks.update(chunk, |chunk| chunk.holder = Some(User { tenant: key, piece }));
            }
        }
        self.tenants[key].launches.add_all(&inherited);
    }

    /// Under pressure, a launch queues behind other streams' work where it would otherwise grow the pool.
    fn choose(
        &mut self,
        key: TenantKey,
        request: &Request<'_>,
        limit: u64,
        pressed: bool,
    ) -> Result<(Review, Selection), Stop> {
        let mut review = self.review(key, request, pressed)?;
        let holes = std::mem::take(&mut review.holes);
        let mut busy = Vec::new();
        if !holes.is_empty() {
            let held = self.chunks.all.iter().filter(|(_, chunk)| {
                chunk.holder.is_some() && chunk.users.iter().all(|user| user.tenant != key)
            });
            busy.extend(held.map(|(chunk, _)| chunk).filter(|&chunk| {
                let obstacle = self.obstacle(chunk, key, false, request.queue);
                obstacle == Obstacle::None || (pressed && obstacle == Obstacle::Elsewhere)
            }));
        }
        let selection = self.select(key, holes, &Offer { own: &review.kept, busy: &busy, limit });
        Ok((review, selection))
    }

    fn review(&self, key: TenantKey, request: &Request<'_>, pressed: bool) -> Result<Review, Stop> {
        let (tenant, mut review) = (&self.tenants[key], Review::default());
        for (piece, tiles) in tenant.tiles.iter().enumerate() {
            let keeps = tenant.would_keep(piece);
            // What is likely to be kept for good would only push the chunk's other users off it.
            let may_share = pressed || !(keeps && (request.options.auto_free || tenant.pins > 0));
            // A chunk leaves an escaping buffer only when idle, whatever work has visited others since.
            let idle = tenant.escapes.lies_on(piece) || tenant.is_idle(piece);
            let mut covered = 0;
            let mut cover = |from: u64, to: u64| {
                if covered < from {
                    review.holes.push(Hole {
                        piece,
                        offset: covered,
                        size: from - covered,
                        may_share,
                    });
                }
                covered = to;
            };
            for tile in tiles {
                let obstacle = self.obstacle(tile.chunk, key, keeps, request.queue);
                match obstacle {
                    Obstacle::None => {}
                    _ if idle && (!pressed || obstacle != Obstacle::Elsewhere) => {
                        review.stolen.push((User { tenant: key, piece }, tile.chunk));
                        continue;
                    }
                    // Its own last launch may still be running on these mappings, so they stay.
                    Obstacle::Elsewhere => {}
                    Obstacle::Claimed => return Err(Stop::AwaitClaim),
                    Obstacle::MustEnd(holder) => {
                        return Err(Stop::Block(self.tenants[holder].all_fences()));
                    }
                    Obstacle::Kept => return Err(Stop::Block(tenant.all_fences())),
                }
                review.kept.push(tile.chunk);
                cover(tile.offset, tile.offset + tile.size);
            }
            let size = tenant.layout.pieces()[piece].size;
            cover(size, size);
        }
        Ok(review)
    }

    /// The chunks that other tenants hold, with their holders.
    fn held_by_others(&self, key: TenantKey) -> impl Iterator<Item = (ChunkKey, u64, User)> {
        let held =
            self.chunks.all.iter().filter_map(|(id, chunk)| Some((id, chunk.size, chunk.holder?)));
        held.filter(move |(_, _, holder)| holder.tenant != key)
    }

    /// The bytes that other tenants would hold even if all work ended.
    pub(super) fn kept_by_others(&self, key: TenantKey) -> u64 {
        let kept = self.held_by_others(key).filter(|&(_, _, holder)| {
            let tenant = &self.tenants[holder.tenant];
            // A launch under way may be about to free a buffer, but never unpins.
            tenant.anchored || (!tenant.claimed && tenant.keeps(holder.piece))
        });
        kept.map(|(_, size, _)| size).sum()
    }

    /// Refuses a launch that would not fit even if all work ended.
    pub(super) fn check_fits(&self, key: TenantKey, limit: u64) -> Result<(), Error> {
        let available = limit.saturating_sub(self.kept_by_others(key));
        let needed = self.tenants[key].layout.footprint_bytes();
        if needed > available { Err(Error::OutOfMemory { needed, available }) } else { Ok(()) }
    }

    /// What a launch waits for when it fits the limit, but not beside the work that is running.
    fn await_memory(&self, key: TenantKey) -> Stop {
        let (mut unfinished, mut claimed, mut retirable) = (Fences::default(), false, false);
        for (_, _, User { tenant, piece }) in self.held_by_others(key) {
            let holder = &self.tenants[tenant];
            match (holder.claimed, holder.keeps(piece)) {
                // With a fence, that work may be one to queue behind, and then nothing need block.
                (true, false) => return Stop::Contend,
                (true, true) => claimed = true,
                (false, false) => {
                    retirable = true;
                    holder.fences(piece).for_each(|fence| unfinished.add(fence));
                }
                (false, true) => {}
            }
        }
        assert!(retirable || claimed, "idle memory can always be made again in other sizes");
        if retirable { Stop::Block(unfinished) } else { Stop::Contend }
    }

    /// Lingers if the selection grows the pool while earlier work on the stream holds chunks that
    /// would do, were they idle and so free to be split or kept.
    fn check_patience(
        &self,
        key: TenantKey,
        request: &Request<'_>,
        selection: &Selection,
    ) -> Result<(), Stop> {
        if selection.committed <= self.chunks.committed {
            return Ok(());
        }
        let packed = self.tenants[key].layout.policy() == Policy::Packed;
        let sizes: HashSet<u64> = selection.fresh.iter().map(|hole| hole.size).collect();
        let may_share = selection.fresh.iter().any(|hole| hole.may_share);
        let taken: HashSet<ChunkKey> = selection.takes().collect();
        let mut earlier = Fences::default();
        for (chunk, size, User { tenant, piece }) in self.held_by_others(key) {
            let holder = &self.tenants[tenant];
            let suits = (packed || sizes.contains(&size)) && (may_share || holder.handles == 0);
            let ends = !holder.claimed && !holder.keeps(piece);
            if suits
                && ends
                && !taken.contains(&chunk)
                && holder.fences(piece).all(|f| request.queue.follows(f))
            {
                holder.fences(piece).for_each(|fence| earlier.add(fence));
            }
        }
        if earlier.have_passed() { Ok(()) } else { Err(Stop::Linger(earlier)) }
    }
}
