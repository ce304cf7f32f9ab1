//! The pool's record of one backing.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::MAX_EXTRA_MAPPINGS;
use super::chunk::ChunkKey;
use super::escapes::Escapes;
use super::fence::{Fence, Fences};
use super::peers::Peers;
use crate::plan::Layout;

slotmap::new_key_type! { pub(super) struct TenantKey; }

/// A chunk that serves part of a piece.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tile {
    pub(super) offset: u64,
    pub(super) size: u64,
    pub(super) chunk: ChunkKey,
}

/// A mapping that the driver has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mapping {
    pub(super) size: u64,
    pub(super) chunk: ChunkKey,
    pub(super) granted: bool,
}

pub(super) struct Tenant {
    pub(super) layout: Arc<Layout>,
    pub(super) peers: Peers,
    /// The bases of the reservations that the layout lies in.
    pub(super) reservations: Vec<u64>,
    /// What should be under each piece, by offset. There may be holes.
    pub(super) tiles: Vec<Vec<Tile>>,
    /// What is under each address. Every mapping is of a tile, but a tile may lack mappings.
    pub(super) mappings: BTreeMap<u64, Mapping>,
    pub(super) escapes: Escapes,

    /// After its launches, and after all earlier work on the chunks that it holds.
    pub(super) launches: Fences,
    /// After other work on its escaped buffers, their frees included.
    pub(super) visits: Fences,
    pub(super) spare_fence: Option<Fence>,

    /// Live [`Backing`](super::Backing) values, and how many of them pin.
    pub(super) handles: usize,
    pub(super) pins: usize,
    pub(super) claimed: bool,
    /// It has had a launch or an upload.
    pub(super) placed: bool,
    /// It has had one since it was pinned, so it holds all its chunks for good.
    pub(super) anchored: bool,
    /// No holes, and every address mapped and granted.
    pub(super) complete: bool,
    /// Complete, and it has held every chunk since its last launch.
    pub(super) warm: bool,
    /// It is listed as having something to retire.
    pub(super) unsettled: bool,
}

impl Tenant {
    pub(super) fn new(
        layout: Arc<Layout>,
        escapes: Escapes,
        reservations: Vec<u64>,
        peers: Peers,
    ) -> Self {
        Self {
            tiles: vec![Vec::new(); layout.pieces().len()],
            layout,
            peers,
            reservations,
            mappings: BTreeMap::new(),
            escapes,
            launches: Fences::default(),
            visits: Fences::default(),
            spare_fence: None,
            handles: 0,
            pins: 0,
            claimed: false,
            placed: false,
            anchored: false,
            complete: false,
            warm: false,
            unsettled: false,
        }
    }

    /// The fences after all work that this tenant put on a piece.
    pub(super) fn fences(&self, piece: usize) -> impl Iterator<Item = &Fence> {
        let visits = self.escapes.lies_on(piece).then(|| self.visits.iter());
        self.launches.iter().chain(visits.into_iter().flatten())
    }

    pub(super) fn all_fences(&self) -> Fences {
        let mut fences = self.launches.clone();
        fences.add_all(&self.visits);
        fences
    }

    pub(super) fn is_idle(&self, piece: usize) -> bool {
        self.fences(piece).all(Fence::has_passed)
    }

    /// Whether the piece's chunks stay with it for a time that no fence ends.
    pub(super) fn keeps(&self, piece: usize) -> bool {
        self.anchored || self.escapes.holds(piece)
    }

    /// Whether a launch would make it keep the piece's chunks.
    pub(super) fn would_keep(&self, piece: usize) -> bool {
        self.pins > 0 || self.escapes.lies_on(piece)
    }

    /// How many more mappings it may take by having its tiles and holes cut smaller.
    pub(super) fn spare_mappings(&self) -> usize {
        let extra = self.layout.pieces().iter().zip(&self.tiles).map(|(piece, tiles)| {
            let ends = [0].into_iter().chain(tiles.iter().map(|tile| tile.offset + tile.size));
            let starts = tiles.iter().map(|tile| tile.offset).chain([piece.size]);
            let holes = ends.zip(starts).filter(|(end, start)| end < start).count();
            (tiles.len() + holes - 1) * piece.addresses.len()
        });
        MAX_EXTRA_MAPPINGS.saturating_sub(extra.sum())
    }

    pub(super) fn add_tile(&mut self, piece: usize, tile: Tile) {
        let tiles = &mut self.tiles[piece];
        tiles.insert(tiles.partition_point(|other| other.offset < tile.offset), tile);
        self.lose_a_mapping();
    }

    pub(super) fn lose_a_mapping(&mut self) {
        self.complete = false;
        self.warm = false;
    }
}
