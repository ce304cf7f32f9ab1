//! Choosing chunks for the holes in a backing's pieces.
//!
//! `chooser` makes a [`ChunkChoice`] and changes nothing, so a launch that turns out not to fit
//! leaves no trace. `apply` carries one out.

mod apply;
mod chooser;

use std::collections::HashSet;
use std::ops::Range;

use crate::pool::addresses::PieceIndex;
use crate::pool::pages::ChunkKey;

/// Part of a piece that has no chunk.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PieceHole {
    piece: PieceIndex,
    offset: u64,
    size: u64,
    /// It may take chunks that other backings use.
    may_share: bool,
}

/// An idle chunk to release and make again in parts, which its earlier users inherit.
struct ChunkSplit {
    chunk: ChunkKey,
    parts: Vec<PieceHole>,
    /// The bytes that no part takes.
    rest: u64,
}

/// A way to fill every hole.
#[derive(Default)]
pub(crate) struct ChunkChoice {
    /// Holes that get a chunk as it is.
    taken: Vec<(PieceHole, ChunkKey)>,
    splits: Vec<ChunkSplit>,
    /// Holes that need new memory.
    fresh: Vec<PieceHole>,
    /// Idle chunks that make way for it.
    released: Vec<ChunkKey>,
    /// Some of that memory is other backings', which are left with holes.
    leaves_others_short: bool,
    /// What the page store will have committed.
    committed: u64,
}

impl PieceHole {
    pub(crate) fn new(piece: PieceIndex, bytes: Range<u64>, may_share: bool) -> Self {
        Self { piece, offset: bytes.start, size: bytes.end - bytes.start, may_share }
    }

    /// Cuts `size` bytes off the front.
    fn cut(&mut self, size: u64) -> Self {
        let front = Self { size, ..*self };
        self.offset += size;
        self.size -= size;
        front
    }
}

impl ChunkChoice {
    pub(crate) fn committed_bytes(&self) -> u64 {
        self.committed
    }

    /// A pool may be above a limit that was lowered. That stops only a launch that creates memory.
    pub(crate) fn exceeds(&self, limit: u64) -> bool {
        self.committed > limit && !(self.fresh.is_empty() && self.splits.is_empty())
    }

    pub(crate) fn leaves_others_short(&self) -> bool {
        self.leaves_others_short
    }

    pub(crate) fn taken_chunks(&self) -> HashSet<ChunkKey> {
        self.taken.iter().map(|&(_, chunk)| chunk).collect()
    }

    /// The sizes of the holes that get new memory.
    pub(crate) fn fresh_sizes(&self) -> HashSet<u64> {
        self.fresh.iter().map(|hole| hole.size).collect()
    }

    /// Whether one of those could have had another backing's chunk.
    pub(crate) fn could_share_more(&self) -> bool {
        self.fresh.iter().any(|hole| hole.may_share)
    }
}
