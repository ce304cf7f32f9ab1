//! Chunks that outlast a launch, because a live buffer lies on them, or they are pinned or exported.
//!
//! Whatever changes [`BackingRecord::keeps`] goes through here, so that the page store always knows
//! which chunks are kept.

use super::commons::Share;
use super::piece_set::PieceSet;
use super::{BackingKey, BackingRecord, EscapeId, PieceId};
use crate::pool::PoolState;
use crate::pool::addresses::PieceIndex;

/// The pieces whose chunks the page store has as kept.
pub(super) struct KeptPieces {
    pieces: PieceSet,
    bytes: u64,
}

impl KeptPieces {
    pub(super) fn new(pieces: usize) -> Self {
        Self { pieces: PieceSet::new(pieces), bytes: 0 }
    }

    pub(super) fn contains(&self, piece: PieceIndex) -> bool {
        self.pieces.contains(piece)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl BackingRecord {
    /// Whether it keeps what it does whatever a launch under way turns out to do. That may be about
    /// to free a buffer, but never unpins.
    fn is_sure_to_keep(&self) -> bool {
        self.status.is_anchored() || !self.status.is_claimed()
    }
}

impl PoolState {
    pub(super) fn free_buffer(&mut self, buffer: EscapeId) {
        self.backings[buffer.backing].live.free(buffer.index);
        self.update_keeping_under(buffer);
    }

    /// Takes back the backing's latest free, and tells whether there was one.
    pub(super) fn undo_free(&mut self, backing: BackingKey) -> bool {
        let Some(index) = self.backings[backing].live.revive_latest() else { return false };
        self.update_keeping_under(EscapeId { backing, index });
        true
    }

    /// What a launch does to its escaping buffers. The backing holds all its chunks.
    pub(super) fn make_all_live(&mut self, backing: BackingKey) {
        let live = &mut self.backings[backing].live;
        if live.has_launched() {
            while self.undo_free(backing) {}
        } else {
            live.note_first_launch();
            self.note_first_launch(backing);
            self.update_all_keeping(backing);
        }
    }

    pub(super) fn update_all_keeping(&mut self, backing: BackingKey) {
        for index in self.backings[backing].pieces() {
            self.update_keeping(PieceId { backing, index });
        }
    }

    fn update_keeping_under(&mut self, EscapeId { backing, index: buffer }: EscapeId) {
        for position in 0..self.backings[backing].live.pieces_under(buffer).len() {
            let index = self.backings[backing].live.pieces_under(buffer)[position];
            self.update_keeping(PieceId { backing, index });
        }
    }

    /// A piece that is no longer kept has its chunks on lease, until the work on them ends.
    pub(super) fn update_keeping(&mut self, piece: PieceId) {
        let (record, index) = (&mut self.backings[piece.backing], piece.index);
        let (keeps, size) = (record.keeps(index), record.piece(index).size);
        if keeps == record.kept.contains(index) {
            return;
        }
        if keeps {
            record.kept.pieces.insert(index);
            record.kept.bytes += size;
            record.to_retire.remove(index);
        } else {
            record.kept.pieces.remove(index);
            record.kept.bytes -= size;
            record.to_retire.insert(index);
        }
        if record.nooks.contains(index) {
            return self.set_nook_share(piece, if keeps { Share::Kept } else { Share::Leased });
        }
        for tile in record.tiling.of(index) {
            if keeps {
                self.pages.keep(tile.chunk(), piece);
            } else {
                self.pages.lease(tile.chunk(), piece);
            }
        }
    }

    /// The bytes that others than this backing would hold even if all work ended.
    pub(super) fn kept_by_others(&self, key: BackingKey) -> u64 {
        let own_bytes = self.backings[key].kept.bytes + self.kept_in_common(key);
        // A common page may be in more than one of these.
        self.pages.kept_bytes().saturating_sub(own_bytes + self.unsure_bytes(Some(key)))
    }

    /// The bytes that would be held even if all work ended.
    pub(crate) fn kept_for_sure(&self) -> u64 {
        self.pages.kept_bytes().saturating_sub(self.unsure_bytes(None))
    }

    /// The kept bytes that launches under way may be about to give up.
    fn unsure_bytes(&self, except: Option<BackingKey>) -> u64 {
        let claimed = self.backings.claimed().iter().filter(|&&key| Some(key) != except);
        let unsure = claimed.map(|&key| &self.backings[key]).filter(|it| !it.is_sure_to_keep());
        unsure.map(|record| record.kept.bytes).sum()
    }
}
