//! Common pages, which many backings hold at once.
//!
//! A *nook* is a piece of one page of which its graph uses only some bytes. Nooks whose bytes do not
//! overlap can lie on one chunk, and need no order among them: nothing is stolen or inherited there.
//! No other piece gets such a chunk, though it is released like any other when it is idle.
//!
//! The page store knows one holder for a chunk. For a common page that is any of the members that
//! keep it, or else any that has it on lease.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{BackingKey, PieceId};
use crate::plan::{Layout, Piece};
use crate::pool::PoolState;
use crate::pool::addresses::PieceIndex;
use crate::pool::pages::{ChunkKey, Hold};

/// A nook looks for room in this many pages, newest first, so that a launch's cost is bounded.
const PAGES_TRIED: usize = 64;

/// A backing's nooks, each with its bytes as offsets in the page.
#[derive(PartialEq, Eq)]
pub(super) struct Nooks(Vec<(PieceIndex, Range<u64>)>);

#[derive(Default)]
pub(super) struct CommonPage {
    /// Where each member's bytes end, by where they start.
    pub(super) taken: BTreeMap<u64, u64>,
    pub(super) keepers: BTreeSet<PieceId>,
    pub(super) lessees: BTreeSet<PieceId>,
}

#[derive(Default)]
pub(crate) struct CommonPages {
    pub(super) pages: BTreeMap<ChunkKey, CommonPage>,
    /// Those that others may join, oldest first. A launch that fails dooms the chunks that it made,
    /// so a page is listed only once a launch has mapped it.
    pub(super) open: Vec<ChunkKey>,
}

/// What a member has of its page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Share {
    Idle,
    Leased,
    Kept,
}

impl Nooks {
    pub(super) fn new(layout: &Layout, nooks: &[Range<u64>]) -> Self {
        let locate = |bytes: &Range<u64>| {
            let page = bytes.start - bytes.start % layout.page_size();
            let is_it = |it: &Piece| it.addresses == [page] && it.size == layout.page_size();
            let index = layout.pieces().iter().position(is_it).expect("a nook's page is a piece");
            (PieceIndex(index), bytes.start - page..bytes.end - page)
        };
        Self(nooks.iter().map(locate).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn bytes_of(&self, piece: PieceIndex) -> Option<&Range<u64>> {
        self.0.iter().find(|(index, _)| *index == piece).map(|(_, bytes)| bytes)
    }

    pub(super) fn contains(&self, piece: PieceIndex) -> bool {
        self.bytes_of(piece).is_some()
    }
}

impl CommonPage {
    fn has_room_for(&self, bytes: &Range<u64>) -> bool {
        self.taken.range(..bytes.end).next_back().is_none_or(|(_, &end)| end <= bytes.start)
    }

    pub(super) fn hold(&self) -> Hold<PieceId> {
        match (self.keepers.first(), self.lessees.first()) {
            (Some(&keeper), _) => Hold::Kept(keeper),
            (None, Some(&lessee)) => Hold::Leased(lessee),
            (None, None) => Hold::Idle,
        }
    }
}

impl CommonPages {
    pub(super) fn contains(&self, chunk: ChunkKey) -> bool {
        self.pages.contains_key(&chunk)
    }
}

impl PoolState {
    /// The common page of each of the backing's nooks that has one, or could join one.
    pub(super) fn common_pages_for(&self, key: BackingKey) -> Vec<(PieceIndex, ChunkKey)> {
        let record = &self.backings[key];
        let mut found = Vec::new();
        for &(index, _) in &record.nooks.0 {
            found.extend(record.tiling.of(index).first().map(|tile| (index, tile.chunk())));
        }
        for (index, bytes) in record.nooks.0.iter().filter(|it| record.tiling.of(it.0).is_empty()) {
            let newest = self.commons.open.iter().rev().take(PAGES_TRIED).copied();
            let unused = newest.filter(|chunk| found.iter().all(|(_, other)| other != chunk));
            let roomy = unused.filter(|chunk| self.commons.pages[chunk].has_room_for(bytes));
            // One that is kept anyway costs nothing.
            let best = roomy.min_by_key(|chunk| self.commons.pages[chunk].keepers.is_empty());
            found.extend(best.map(|chunk| (*index, chunk)));
        }
        found
    }

    /// The bytes of the common pages that the backing can use and that only others keep.
    pub(super) fn kept_in_common(&self, key: BackingKey) -> u64 {
        let mut bytes = 0;
        for (index, chunk) in self.common_pages_for(key) {
            let keepers = &self.commons.pages[&chunk].keepers;
            if !keepers.is_empty() && !keepers.contains(&PieceId { backing: key, index }) {
                bytes += self.pages.size(chunk);
            }
        }
        bytes
    }

    /// The piece has been given a tile of the chunk. If it is a nook, it becomes a member.
    pub(super) fn join_common_page(&mut self, piece: PieceId, chunk: ChunkKey) {
        if let Some(bytes) = self.backings[piece.backing].nooks.bytes_of(piece.index) {
            self.commons.pages.entry(chunk).or_default().taken.insert(bytes.start, bytes.end);
        }
    }

    /// The piece has lost its tile of the chunk. With its last member gone, that is a plain one.
    pub(super) fn leave_common_page(&mut self, piece: PieceId, chunk: ChunkKey) {
        let Some(bytes) = self.backings[piece.backing].nooks.bytes_of(piece.index) else { return };
        let page = self.commons.pages.get_mut(&chunk).expect("a nook lies on a common page");
        page.taken.remove(&bytes.start);
        let is_empty = page.taken.is_empty();
        self.set_share(piece, chunk, Share::Idle);
        if is_empty {
            self.commons.pages.remove(&chunk);
            self.commons.open.retain(|&other| other != chunk);
        }
    }

    /// Lets others join the pages that the backing has just mapped.
    pub(super) fn open_common_pages(&mut self, key: BackingKey) {
        for (_, chunk) in self.common_pages_for(key) {
            if !self.commons.open.contains(&chunk) {
                self.commons.open.push(chunk);
            }
        }
    }

    /// Changes what a nook has of its page, if it has one.
    pub(super) fn set_nook_share(&mut self, nook: PieceId, share: Share) {
        if let Some(tile) = self.backings[nook.backing].tiling.of(nook.index).first() {
            self.set_share(nook, tile.chunk(), share);
        }
    }

    fn set_share(&mut self, piece: PieceId, chunk: ChunkKey, share: Share) {
        let page = self.commons.pages.get_mut(&chunk).expect("a nook lies on a common page");
        page.keepers.remove(&piece);
        page.lessees.remove(&piece);
        match share {
            Share::Idle => false,
            Share::Leased => page.lessees.insert(piece),
            Share::Kept => page.keepers.insert(piece),
        };
        self.pages.set_hold(chunk, page.hold());
    }
}
