//! The steal rule: what a launch does about its own chunks that another backing has taken.

use super::choice::PieceHole;
use super::homes::Housing;
use super::request::Setback;
use super::tiling::gaps;
use super::{BackingKey, BackingRecord, LeaseRequest, PieceId};
use crate::pool::addresses::PieceIndex;
use crate::pool::pages::ChunkKey;
use crate::pool::{PoolState, Queue};
use crate::sync::{self, Safeguard};

/// What stands between a launch and a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// Nothing: it is idle, or its work is earlier on the launch's stream.
    None,
    /// Work on another stream, which the launch could be ordered after.
    OtherStream,
    /// This backing's work, which must end first because one side is pinned.
    MustEnd(BackingKey),
    /// Work that has no fence yet.
    Claimed,
    /// A live buffer or a pinned graph.
    Kept,
    /// The launch's own wish: it is moving to a home, or promising its outputs their memory.
    Unwanted,
}

/// What speaks against mapping other memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pressure {
    None,
    /// The graph has [a home](super::homes) or needs one, since the next launch would remap again.
    Wandering,
    /// A choice that ignored the limit went over it.
    AtLimit,
}

/// The launch's own earlier work on a piece.
#[derive(Clone, Copy)]
enum OwnWork {
    Finished,
    /// It may still be running on the piece's mappings.
    Unfinished,
}

enum StealVerdict {
    /// Hold the chunk again, and order the launch after its holder's work.
    Retake,
    /// Leave the chunk to its holder, and map other memory in its place.
    GiveUp,
    WaitForClaim,
    WaitForHolder(BackingKey),
    WaitForOwnWork,
}

/// Decides about one chunk under a launch's addresses.
///
/// A stolen chunk is given up, so that the two graphs run side by side. There are two exceptions.
/// Memory cannot be unmapped under running work, so a graph that is still running stays on its
/// chunk. And under pressure it stays wherever a stream can be ordered after the thief. Only where
/// the graph must stay and no order will do does the thread wait.
fn steal_rule(obstacle: Obstacle, own_work: OwnWork, pressure: Pressure) -> StealVerdict {
    match (obstacle, own_work) {
        (Obstacle::None, _) => StealVerdict::Retake,
        (Obstacle::OtherStream, _) if pressure != Pressure::None => StealVerdict::Retake,
        (Obstacle::Claimed, _) if pressure == Pressure::Wandering => StealVerdict::WaitForClaim,
        (_, OwnWork::Finished) => StealVerdict::GiveUp,
        (Obstacle::OtherStream, OwnWork::Unfinished) => StealVerdict::Retake,
        (Obstacle::Claimed, OwnWork::Unfinished) => StealVerdict::WaitForClaim,
        (Obstacle::MustEnd(holder), OwnWork::Unfinished) => StealVerdict::WaitForHolder(holder),
        (Obstacle::Kept | Obstacle::Unwanted, OwnWork::Unfinished) => StealVerdict::WaitForOwnWork,
    }
}

/// The tiles that a launch gives up.
pub(super) type StolenTiles = Vec<(PieceId, ChunkKey)>;

impl BackingRecord {
    /// Work on a piece that has retired has ended, whatever has visited other buffers since.
    pub(super) fn may_be_working_on(&self, piece: PieceIndex) -> bool {
        self.to_retire.contains(piece) && !self.has_finished_on(piece)
    }
}

impl PoolState {
    /// What stands between `taker`, on `queue`, and a chunk that it may or may not pin.
    pub(super) fn obstacle(
        &self,
        chunk: ChunkKey,
        taker: BackingKey,
        taker_pins: bool,
        queue: Queue,
    ) -> Obstacle {
        if self.commons.contains(chunk) {
            // Only its members ask, and none stands in another's way.
            return Obstacle::None;
        }
        let holder = self.pages.holder(chunk).filter(|holder| holder.backing != taker);
        let Some(PieceId { backing, index }) = holder else { return Obstacle::None };
        let holder = &self.backings[backing];
        if holder.status.is_claimed() && sync::is_on(Safeguard::Steal) {
            Obstacle::Claimed
        } else if holder.keeps(index) {
            Obstacle::Kept
        } else if holder.has_finished_on(index) {
            Obstacle::None
        } else if taker_pins || holder.status.is_pinned() {
            Obstacle::MustEnd(backing)
        } else if holder.fences_on(index).all(|fence| queue.seems_to_follow(fence)) {
            Obstacle::None
        } else {
            Obstacle::OtherStream
        }
    }

    /// Applies the steal rule to every tile of the backing, and changes nothing. Returns the tiles
    /// to give up, and the holes that there will then be.
    pub(super) fn review_tiles(
        &self,
        key: BackingKey,
        request: &LeaseRequest<'_>,
        pressure: Pressure,
        mut housing: Housing,
    ) -> Result<(StolenTiles, Vec<PieceHole>), Setback> {
        let record = &self.backings[key];
        let (mut stolen, mut holes, mut retaken) = (Vec::new(), Vec::new(), Vec::new());
        let is_pinned = record.status.is_pinned();
        let promises = self.promises_outputs(request) && pressure != Pressure::AtLimit;
        for index in record.pieces() {
            let piece = PieceId { backing: key, index };
            let own_work = if record.may_be_working_on(index) {
                OwnWork::Unfinished
            } else {
                OwnWork::Finished
            };
            retaken.clear();
            for &tile in record.tiling.of(index) {
                let mut obstacle = self.obstacle(tile.chunk(), key, is_pinned, request.queue);
                if (promises && self.is_too_shared_to_promise(piece, tile.chunk()))
                    || !self.pack_for_move(piece, tile.chunk(), obstacle, &mut housing)
                {
                    obstacle = Obstacle::Unwanted;
                }
                match steal_rule(obstacle, own_work, pressure) {
                    StealVerdict::Retake => retaken.push(tile),
                    StealVerdict::GiveUp => stolen.push((piece, tile.chunk())),
                    StealVerdict::WaitForClaim => return Err(Setback::WaitForClaim),
                    StealVerdict::WaitForHolder(holder) => {
                        return Err(Setback::WaitForWork(self.backings[holder].work.all()));
                    }
                    StealVerdict::WaitForOwnWork => {
                        return Err(Setback::WaitForWork(record.work.all()));
                    }
                }
            }
            let may_share = self.can_alias
                && !record.nooks.contains(index)
                && (pressure == Pressure::AtLimit || !self.is_for_good(piece, request));
            for gap in gaps(&retaken, record.piece(index).size) {
                holes.push(PieceHole::new(index, gap, may_share));
            }
        }
        Ok((stolen, holes))
    }
}
