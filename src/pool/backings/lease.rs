//! A launch from start to end: claim, map, enqueue, fence.

use super::claim::Claim;
use super::{BackingKey, LeasePurpose, LeaseRequest};
use crate::Result;
use crate::pool::fences::Unrecorded;
use crate::pool::shared::SharedPool;
use crate::pool::turn::Turn;
use crate::pool::{Fence, LaunchOptions, Queue};
use crate::unwind::{Deferred, log};

/// A claim that ends when this is dropped, so that no error or panic leaves one behind.
struct Lease<'a> {
    pool: &'a SharedPool,
    claim: Claim,
    stage: LeaseStage,
}

enum LeaseStage {
    /// Not yet, or not any more.
    Unclaimed,
    /// No work is enqueued.
    Claimed,
    /// Work may have been enqueued, so the lease must end with this fence.
    Enqueued(Unrecorded),
}

impl SharedPool {
    /// Runs `enqueue` with a backing's memory, and the buffers that `options` names, leased to it.
    pub(crate) fn with_lease(
        &self,
        purpose: LeasePurpose,
        queue: Queue,
        options: LaunchOptions<'_>,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<Fence> {
        let (mut lease, mut request) = Lease::new(self, purpose, queue, options);
        let outcome = lease.begin(&mut request).and_then(|()| lease.run(queue, enqueue));
        // A subscriber may call the pool, so the claim ends first.
        drop(lease);
        let outcome = outcome.map_err(|error| self.naming_holders(error));
        outcome.inspect_err(|error| log!(debug, %error, "failure"))
    }

    /// Gets the memory of spans, for work on `queue`. It enqueues nothing, not even a wait.
    /// They have one patience between them.
    pub(crate) fn hold(&self, spans: &[BackingKey], queue: Queue) -> Result<()> {
        let mut patient_since = None;
        for &span in spans {
            let purpose = LeasePurpose::Hold(span);
            let (mut lease, mut request) = Lease::new(self, purpose, queue, LaunchOptions::new());
            request.patient_since = patient_since;
            lease.begin(&mut request)?;
            patient_since = request.patient_since;
            self.lock().commit_hold(span);
        }
        Ok(())
    }

    fn warn_of_ignored_free(&self, address: u64) {
        let has_warned = std::mem::replace(&mut self.lock().warned_of_ignored_free, true);
        if !has_warned {
            log!(
                warn,
                "a launch frees the buffer at {address:#x}, which is not live. If the graph uses it too, results may be wrong; strict frees (GRAPHMEM_FREES=strict) refuse such a launch. This is said once"
            );
        }
    }
}

impl<'a> Lease<'a> {
    #[inline]
    fn new<'r>(
        pool: &'a SharedPool,
        purpose: LeasePurpose,
        queue: Queue,
        options: LaunchOptions<'r>,
    ) -> (Self, LeaseRequest<'r>) {
        let request = LeaseRequest::new(purpose, queue, options);
        (Self { pool, claim: Claim::new(purpose), stage: LeaseStage::Unclaimed }, request)
    }

    /// Claims and maps. If the driver runs out of memory, it tries again under a lower limit.
    fn begin(&mut self, request: &mut LeaseRequest<'_>) -> Result<()> {
        let mut turn = Turn::new(self.pool);
        loop {
            self.pool.claim(request, &mut self.claim, &mut turn)?;
            self.stage = LeaseStage::Claimed;
            // Once the driver has refused, others stand back until the chunks exist, and not just until they are chosen.
            if request.driver_limit.is_none() {
                turn.give_up();
            }
            let Some((key, order)) = self.claim.take_remap() else { return Ok(()) };
            let Err(error) = self.pool.remap(key, &order) else { return Ok(()) };
            self.end();
            self.claim = Claim::new(request.purpose);
            let limit = self.pool.limit_after(error, key, request.driver_limit, &mut turn)?;
            request.driver_limit = Some(limit);
        }
    }

    fn run(&mut self, queue: Queue, enqueue: impl FnOnce() -> Result<()>) -> Result<Fence> {
        let fence = self.pool.events().prepare(queue, self.claim.take_spare_fence())?;
        for earlier in self.claim.earlier().iter() {
            queue.order_after(earlier)?;
        }
        // If `enqueue` panics, some of its work may be running. If it fails, none is.
        self.stage = LeaseStage::Enqueued(fence);
        if let Err(error) = enqueue() {
            self.stage = LeaseStage::Claimed;
            return Err(error);
        }
        let fence = self.end();
        if let Some(address) = self.claim.ignored_free() {
            self.pool.warn_of_ignored_free(address);
        }
        Ok(fence)
    }

    /// Ends the claim, which it must have.
    fn end(&mut self) -> Fence {
        let panics = Deferred::default();
        let fence = match std::mem::replace(&mut self.stage, LeaseStage::Unclaimed) {
            LeaseStage::Enqueued(fence) => Some(fence.record_deferring(&panics)),
            LeaseStage::Claimed | LeaseStage::Unclaimed => None,
        };
        let mut state = self.pool.lock();
        if let Some(fence) = &fence {
            state.commit(&self.claim, fence);
        }
        state.end_claim(&self.claim);
        drop(state);
        self.pool.announce_change();
        // Rust leaks a value that is being returned when a destructor panics.
        drop(panics);
        fence.unwrap_or_default()
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if !matches!(self.stage, LeaseStage::Unclaimed) {
            self.end();
        }
    }
}
