//! A lease's two steps under the lock: the claim, and the commit that ends it.

use super::remap::RemapOrder;
use super::request::{LeasePurpose, Setback};
use super::visit::Visits;
use super::{BackingKey, EscapeId, LeaseRequest};
use crate::Error;
use crate::pool::fences::{Fence, Fences};
use crate::pool::{LaunchOptions, PoolState, Queue};
use crate::sync::{self, Safeguard};

/// The backings that one thread has claimed, and what it must do before it enqueues its work.
pub(super) struct Claim {
    purpose: LeasePurpose,
    promises_outputs: bool,
    visits: Visits,
    /// None if everything is mapped.
    remap: Option<RemapOrder>,
    /// The work to be ordered after.
    earlier: Fences,
    spare_fence: Option<Fence>,
}

impl Claim {
    /// It means nothing until [`PoolState::try_claim`] succeeds. That fills it in place, since it is
    /// large enough for copies of it to show in the cost of a warm launch.
    pub(super) fn new(purpose: LeasePurpose) -> Self {
        Self {
            purpose,
            promises_outputs: false,
            visits: Visits::default(),
            remap: None,
            earlier: Fences::default(),
            spare_fence: None,
        }
    }

    pub(super) fn take_remap(&mut self) -> Option<(BackingKey, RemapOrder)> {
        self.purpose.backing().zip(self.remap.take())
    }

    pub(super) fn earlier(&self) -> &Fences {
        &self.earlier
    }

    pub(super) fn take_spare_fence(&mut self) -> Option<Fence> {
        self.spare_fence.take()
    }

    pub(super) fn ignored_free(&self) -> Option<u64> {
        self.visits.ignored_free()
    }
}

impl PoolState {
    /// Claims all that the request concerns, or nothing.
    pub(super) fn try_claim(
        &mut self,
        request: &LeaseRequest<'_>,
        claim: &mut Claim,
    ) -> Result<(), Setback> {
        self.find_visits(request, &mut claim.visits)?;
        if let Some(key) = request.purpose.backing() {
            self.check_launchable(key, request)?;
            claim.promises_outputs = self.promises_outputs(request);
            if claim.promises_outputs || !self.backings[key].status.is_warm() {
                let order = self.take_chunks(key, request)?;
                // A launch that has polled is cold anyway, so it clears the garbage too.
                let sweeps = request.polled && self.has_garbage();
                if sweeps || !self.backings[key].status.is_mapped() {
                    claim.remap = Some(order);
                }
            }
            let work = &mut self.backings[key].work;
            claim.spare_fence = work.take_spare();
            claim.earlier.extend(work.iter().filter(|fence| !request.queue.follows(fence)));
            self.backings.claim(key);
        }
        for &visited in claim.visits.backings() {
            claim.earlier.add_all(self.backings[visited].work.launches());
            self.backings.claim(visited);
        }
        for bytes in claim.visits.eager_buffers() {
            claim.earlier.extend(self.arena.work_before(bytes));
            self.arena.begin_visit(bytes.start);
        }
        Ok(())
    }

    /// Holds a span in this one step, if its chunks are under it and need no poll. The pool is awake.
    #[cold]
    pub(crate) fn hold_at_once(&mut self, span: BackingKey, queue: Queue) -> bool {
        let request = LeaseRequest::new(LeasePurpose::Hold(span), queue, LaunchOptions::new());
        let mut claim = Claim::new(request.purpose);
        if self.check_turn(&request).and_then(|()| self.try_claim(&request, &mut claim)).is_err() {
            return false;
        }
        assert!(claim.remap.is_none(), "with no poll, only a mapped backing gets its chunks");
        self.commit_hold(span);
        self.end_claim(&claim);
        true
    }

    fn check_launchable(&self, key: BackingKey, request: &LeaseRequest<'_>) -> Result<(), Setback> {
        let record = &self.backings[key];
        if record.status.is_claimed() && sync::is_on(Safeguard::Launch) {
            return Err(Setback::WaitForClaim);
        }
        if request.purpose.is_launch() && !request.options.auto_frees() && record.live.any_live() {
            let index = record.live.iter().next().expect("one is live");
            let address = self.buffer(EscapeId { backing: key, index }).address;
            return Err(Error::StillLive { address }.into());
        }
        Ok(())
    }

    /// Records the claim's work, which `fence` comes after.
    pub(super) fn commit(&mut self, claim: &Claim, fence: &Fence) {
        self.commit_visits(&claim.visits, fence);
        let Some(key) = claim.purpose.backing() else { return };
        self.pages.raise_peak_in_use();
        self.pages.raise_peak_reserved();
        let record = &mut self.backings[key];
        record.work.note_launch(fence);
        record.streams.note_launch(fence.stream_name());
        record.outputs.set_promised(claim.promises_outputs);
        let was_anchored = record.status.is_anchored();
        record.status.note_placed();
        if record.status.is_anchored() && !was_anchored {
            self.update_all_keeping(key);
        }
        if claim.purpose.is_launch() {
            self.make_all_live(key);
        }
    }

    pub(super) fn end_claim(&mut self, claim: &Claim) {
        if let Some(key) = claim.purpose.backing() {
            self.backings.end_claim(key);
        }
        for &visited in claim.visits.backings() {
            self.backings.end_claim(visited);
        }
        for bytes in claim.visits.eager_buffers() {
            self.arena.end_visit(bytes.start);
        }
    }
}
