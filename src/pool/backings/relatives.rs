//! Backings with different layouts on the same addresses: clones, updates and shared children.
//!
//! Only one of them can be mapped at an address, so they remap in turn.

use super::request::Setback;
use super::{BackingKey, EscapeId, LeaseRequest};
use crate::Error;
use crate::plan::Layout;
use crate::pool::PoolState;
use crate::pool::addresses::{Mapping, bytes_of, escapes_touching};
use crate::pool::fences::Fences;

/// What must go before a backing can map its addresses.
#[derive(Default)]
pub(super) struct Eviction {
    mappings: Vec<Mapping<BackingKey>>,
    auto_freed: Vec<EscapeId>,
}

impl PoolState {
    /// The mappings at the layout's addresses, apart from those of `own`, by owner and address.
    pub(super) fn in_the_way(
        &self,
        layout: &Layout,
        own: Option<BackingKey>,
    ) -> Vec<Mapping<BackingKey>> {
        let mut found = Vec::<Mapping<BackingKey>>::new();
        for piece in layout.pieces() {
            for &start in &piece.addresses {
                let mappings = self.addresses.mappings_in(start..start + piece.size);
                found.extend(mappings.filter(|mapping| Some(mapping.owner()) != own));
            }
        }
        found.sort_unstable_by_key(|mapping| (mapping.owner(), mapping.address()));
        found.dedup();
        found
    }

    /// Refuses to displace a pinned graph, or an exported buffer.
    pub(super) fn check_evictable(&self, mapping: &Mapping<BackingKey>) -> Result<(), Error> {
        if self.backings[mapping.owner()].is_fixed(self.piece_of(mapping).index) {
            return Err(Error::Pinned { address: mapping.address() });
        }
        Ok(())
    }

    /// Whether a launch under way concerns a backing in this reservation.
    pub(crate) fn has_claim_in(&self, reservation: u64) -> bool {
        self.backings.claimed().iter().any(|&key| self.backings[key].lies_in(reservation))
    }

    pub(super) fn plan_eviction(
        &self,
        key: BackingKey,
        request: &LeaseRequest<'_>,
    ) -> Result<Eviction, Setback> {
        let record = &self.backings[key];
        let is_shared = |&base: &u64| self.addresses.occupants(base).len() > 1;
        if record.status.is_mapped() || !record.reservations.iter().any(is_shared) {
            return Ok(Eviction::default());
        }
        if record.reservations.iter().any(|&base| self.has_claim_in(base)) {
            return Err(Setback::WaitForClaim);
        }
        let mappings = self.in_the_way(&record.layout, Some(key));
        let (mut auto_freed, mut unfinished) = (Vec::new(), Fences::default());
        for mapping in &mappings {
            self.check_evictable(mapping)?;
            let relative = &self.backings[mapping.owner()];
            unfinished.add_all(relative.work.launches());
            for index in escapes_touching(&relative.layout, &mapping.addresses()) {
                unfinished.add_all(relative.work.visits());
                if relative.live.is_live(index) {
                    let buffer = EscapeId { backing: mapping.owner(), index };
                    self.check_auto_freed(key, buffer, request)?;
                    auto_freed.push(buffer);
                }
            }
        }
        auto_freed.dedup();
        // AutoFreeOnLaunch frees a buffer after the work on the stream, and any kernel there may use it.
        if !auto_freed.is_empty() && !request.queue_has_finished {
            return Err(Setback::WaitForQueue);
        }
        // An unmap does not wait for running work, and cannot be ordered after it.
        if !unfinished.have_passed() {
            return Err(Setback::WaitForWork(unfinished));
        }
        Ok(Eviction { mappings, auto_freed })
    }

    /// Refuses the launch unless it frees this live buffer of a relative, which is in its way.
    fn check_auto_freed(
        &self,
        key: BackingKey,
        buffer: EscapeId,
        request: &LeaseRequest<'_>,
    ) -> Result<(), Error> {
        let buffer = self.buffer(buffer);
        let auto_frees = request.purpose.is_launch() && request.options.auto_frees();
        // A clone's buffer is the original's, so either's AutoFreeOnLaunch frees it.
        let is_its_own = self.backings[key].escape_at(buffer.address).is_some();
        // But not one that this very launch needs: it would be unmapped under the work.
        let is_needed = request.options.names(bytes_of(&buffer));
        if auto_frees && is_its_own && !is_needed {
            Ok(())
        } else {
            Err(Error::StillLive { address: buffer.address })
        }
    }

    /// Frees the relatives' buffers before chunks are chosen, so that their memory can serve the
    /// launch. They stay live if it would not fit even then.
    pub(super) fn auto_free_relatives(
        &mut self,
        key: BackingKey,
        eviction: &Eviction,
        request: &LeaseRequest<'_>,
        limit: u64,
    ) -> Result<(), Setback> {
        let buffers = &eviction.auto_freed;
        if buffers.is_empty() {
            return Ok(());
        }
        // The launch may have to wait after this, and no other may take its room for good meanwhile.
        if limit != u64::MAX {
            if !request.has_turn {
                return Err(Setback::TakeTurn);
            }
            let claimed = self.backings.claimed();
            if claimed.iter().any(|&other| !self.backings[other].status.is_anchored()) {
                return Err(Setback::WaitForClaim);
            }
        }
        for &buffer in buffers {
            self.free_buffer(buffer);
        }
        if let Err(error) = self.check_fits(key, limit) {
            for buffer in buffers {
                self.undo_free(buffer.backing);
            }
            return Err(error.into());
        }
        for buffer in buffers {
            self.backings.unsettle(buffer.backing);
        }
        self.retire();
        Ok(())
    }

    pub(super) fn evict(&mut self, eviction: Eviction) {
        for mapping in eviction.mappings {
            // A destroyed relative is gone already, if its last buffer was just freed.
            if self.backings.get(mapping.owner()).is_some() {
                self.backings[mapping.owner()].status.note_lost_mapping();
                self.addresses.discard_mapping(mapping.address(), mapping.owner());
            }
        }
    }
}
