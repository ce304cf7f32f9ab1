//! A launch from start to end: claim, map, enqueue, fence.

use std::cell::Cell;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::LaunchOptions;
use super::chunk::ChunkKey;
use super::decide::{Request, Stop};
use super::escapes::touching;
use super::fence::{Fence, Fences, Queue, Unrecorded};
use super::pressure::Turn;
use super::state::{Escape, Shared, State};
use super::tenant::TenantKey;
use crate::sync::MutexGuard;
use crate::unwind::{Deferred, log};
use crate::{Error, Result};

/// How often a launch may wait for memory and lose it again before others must stand back.
const BLOCKS_BEFORE_TURN: u32 = 2;
pub(super) const LINGER_POLL: Duration = Duration::from_micros(100);

/// What a launch has claimed.
#[derive(Default)]
pub(super) struct Claims {
    /// None for work that is not a graph, such as a free.
    tenant: Option<TenantKey>,
    /// The tenants whose live buffers the work uses or frees.
    hosts: SmallVec<[TenantKey; 2]>,
    frees: SmallVec<[Escape; 2]>,
    /// A buffer that it frees leniently, and that is not live.
    ignored_free: Option<u64>,
    /// The work that the launch must follow.
    after: Fences,
    spare_fence: Option<Fence>,
    /// The chunks to create, if anything needs mapping.
    unborn: Option<Vec<ChunkKey>>,
}

/// Claims that end when this is dropped, so that no error or panic leaves one behind.
struct Lease<'a> {
    pool: &'a Shared,
    claims: Claims,
    runs: bool,
    /// Set while work may have been enqueued.
    fence: Option<Unrecorded>,
    ended: bool,
}

/// Runs `enqueue` with the tenant's memory, and the buffers that `options` names, leased to it.
pub(super) fn with_lease(
    pool: &Shared,
    tenant: Option<TenantKey>,
    (queue, options, runs): (Queue, LaunchOptions<'_>, bool),
    enqueue: impl FnOnce() -> Result<()>,
) -> Result<Fence> {
    let request = Request {
        queue,
        options,
        runs,
        driver_limit: u64::MAX,
        polled: false,
        patient: true,
        queue_is_drained: false,
        has_turn: false,
        stolen: Cell::new(0),
    };
    serve(pool, tenant, request, enqueue).inspect_err(|error| log!(debug, %error, "failure"))
}

fn serve(
    pool: &Shared,
    tenant: Option<TenantKey>,
    mut request: Request<'_>,
    enqueue: impl FnOnce() -> Result<()>,
) -> Result<Fence> {
    let (queue, runs, mut turn) = (request.queue, request.runs, None);
    let mut lease = loop {
        let claims = pool.claim(tenant, &mut request, &mut turn)?;
        // Once the driver has refused, others stand back until the chunks exist, and not just until they are chosen.
        drop(turn.take_if(|_| request.driver_limit == u64::MAX));
        let mut lease = Lease { pool, claims, runs, fence: None, ended: false };
        let (Some(key), Some(unborn)) = (tenant, lease.claims.unborn.take()) else { break lease };
        if let bytes @ 1.. = request.stolen.take() {
            log!(debug, bytes, "steal");
        }
        let Err(error) = pool.remap(key, &unborn) else { break lease };
        drop(lease);
        request.driver_limit = pool.limit_after(key, error, request.driver_limit, &mut turn)?;
    };
    drop(turn);
    let fence = pool.events.prepare(queue, lease.claims.spare_fence.take())?;
    std::mem::take(&mut lease.claims.after).iter().try_for_each(|earlier| queue.wait(earlier))?;
    // If `enqueue` panics, some of its work may be running, so the lease must end with a fence.
    lease.fence = Some(fence);
    enqueue().inspect_err(|_| lease.fence = None)?;
    let fence = lease.end();
    if let Some(address) = lease.claims.ignored_free
        && !std::mem::replace(&mut pool.state.lock().warned_of_ignored_free, true)
    {
        log!(
            warn,
            "a launch frees the buffer at {address:#x}, which is not live. If the graph uses it too, results may be wrong; strict frees (GRAPHMEM_FREES=strict) refuse such a launch. This is said once"
        );
    }
    Ok(fence)
}

impl Lease<'_> {
    fn end(&mut self) -> Fence {
        self.ended = true;
        let panics = Deferred::default();
        let fence = self.fence.take().map(|fence| fence.record_deferring(&panics));
        let mut state = self.pool.state.lock();
        if let Some(fence) = &fence {
            state.commit(&self.claims, fence, self.runs);
        }
        for &key in self.claims.tenant.iter().chain(&self.claims.hosts) {
            state.tenants[key].claimed = false;
            state.unsettle(key);
        }
        drop(state);
        self.pool.changed.notify_all();
        // Rust leaks a value that is being returned when a destructor panics.
        drop(panics);
        fence.unwrap_or_default()
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if !self.ended {
            self.end();
        }
    }
}

impl Shared {
    /// Tries to claim until it works or cannot. Every wait here happens with nothing claimed.
    fn claim<'a>(
        &'a self,
        tenant: Option<TenantKey>,
        request: &mut Request<'_>,
        turn: &mut Option<Turn<'a>>,
    ) -> Result<Claims> {
        let (mut blocks, mut lingering_since) = (0, None);
        let mut state = self.state.lock();
        request.polled = false;
        request.patient &= !state.options.patience.is_zero();
        loop {
            request.has_turn = turn.is_some();
            let competes = tenant.is_some_and(|key| state.competes(key));
            let stop = if state.turn_taken && turn.is_none() && competes {
                Stop::AwaitClaim
            } else {
                match state.try_claim(tenant, request) {
                    Ok(claims) => return Ok(claims),
                    Err(stop) => stop,
                }
            };
            if matches!(stop, Stop::Block(_) | Stop::Contend) {
                blocks += 1;
                if blocks > BLOCKS_BEFORE_TURN {
                    self.try_turn(&mut state, turn);
                }
            }
            match stop {
                Stop::Refuse(error) => return Err(error),
                Stop::AwaitClaim | Stop::Contend => {
                    state = self.changed.wait(state);
                    request.polled = false;
                    continue;
                }
                Stop::TakeTurn => {
                    self.try_turn(&mut state, turn);
                    if turn.is_none() {
                        state = self.changed.wait(state);
                        request.polled = false;
                    }
                    continue;
                }
                Stop::Poll => drop(state),
                Stop::Block(fences) => {
                    drop(state);
                    fences.wait()?;
                }
                Stop::DrainQueue => {
                    drop(state);
                    self.events.prepare(request.queue, None)?.record().wait()?;
                    request.queue_is_drained = true;
                }
                Stop::Linger(fences) => {
                    request.patient = linger(state, &fences, &mut lingering_since)?
                }
            }
            state = self.retire()?;
            request.polled = true;
        }
    }
}

/// Waits for the fences until the pool's patience runs out, and tells whether any is left.
fn linger(
    state: MutexGuard<'_, State>,
    fences: &Fences,
    since: &mut Option<Instant>,
) -> Result<bool> {
    let patience = state.options.patience;
    drop(state);
    let began = *since.get_or_insert_with(Instant::now);
    while !fences.poll()? && began.elapsed() < patience {
        std::thread::sleep(LINGER_POLL);
    }
    Ok(began.elapsed() < patience)
}

impl State {
    fn try_claim(
        &mut self,
        tenant: Option<TenantKey>,
        request: &Request<'_>,
    ) -> Result<Claims, Stop> {
        let mut claims = Claims { tenant, ..Claims::default() };
        self.find_hosts(request, &mut claims)?;
        if let Some(key) = tenant {
            let tenant = &self.tenants[key];
            if tenant.claimed {
                return Err(Stop::AwaitClaim);
            }
            if request.runs && !request.options.auto_free && tenant.escapes.any_live() {
                let index = tenant.escapes.live().next().expect("one is live");
                let address = self.buffer(Escape { tenant: key, index }).address;
                return Err(Error::StillLive { address }.into());
            }
            if !tenant.warm {
                let unborn = self.take_chunks(key, request)?;
                let sweeps = request.polled && self.garbage.is_listed();
                claims.unborn = (sweeps || !self.tenants[key].complete).then_some(unborn);
            }
            let tenant = &mut self.tenants[key];
            claims.spare_fence = tenant.spare_fence.take();
            let fences = tenant.launches.iter().chain(tenant.visits.iter());
            fences
                .filter(|fence| !request.queue.follows(fence))
                .for_each(|fence| claims.after.add(fence));
        }
        for &key in tenant.iter().chain(&claims.hosts) {
            self.tenants[key].claimed = true;
        }
        Ok(claims)
    }

    /// Finds the live buffers that the work uses or frees.
    fn find_hosts(&self, request: &Request<'_>, claims: &mut Claims) -> Result<(), Stop> {
        let uses = request.options.uses.iter().map(|range| (range.clone(), false));
        let frees = request.options.frees.iter().map(|&at| (at..at.saturating_add(1), true));
        for (range, frees) in uses.chain(frees) {
            // A launch under way there may be about to make the buffer live, or to free it.
            let mut neighbours =
                self.region(range.start).into_iter().flat_map(|(_, region)| &region.tenants);
            if neighbours.any(|&key| self.tenants[key].claimed) {
                return Err(Stop::AwaitClaim);
            }
            let escape = match self.find_live(&range) {
                Err(Error::NotLive { address }) if frees && request.options.lenient_frees => {
                    claims.ignored_free = Some(address);
                    continue;
                }
                found => found?,
            };
            if claims
                .tenant
                .is_some_and(|key| !touching(&self.tenants[key].layout, &range).is_empty())
            {
                let reason = format!(
                    "it names its own buffer at {:#x} as another graph's; leave that out of `uses` and `frees`",
                    range.start
                );
                return Err(Error::Invalid { what: "launch", reason }.into());
            }
            let host = &self.tenants[escape.tenant];
            if host.visits.is_crowded() && !request.polled {
                return Err(Stop::Poll);
            }
            if frees && self.buffer(escape).address != range.start {
                return Err(Error::UnknownAddress { address: range.start }.into());
            }
            claims.frees.extend(frees.then_some(escape));
            if !claims.hosts.contains(&escape.tenant) {
                claims.hosts.push(escape.tenant);
                claims.after.add_all(&host.launches);
            }
        }
        claims.frees.sort_unstable();
        match claims.frees.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(twice) => Err(Error::NotLive { address: self.buffer(twice[0]).address }.into()),
            None => Ok(()),
        }
    }

    fn commit(&mut self, claims: &Claims, fence: &Fence, runs: bool) {
        claims.hosts.iter().for_each(|&host| self.tenants[host].visits.add(fence));
        claims
            .frees
            .iter()
            .for_each(|escape| self.tenants[escape.tenant].escapes.free(escape.index));
        let Some(key) = claims.tenant else { return };
        self.peak_in_use = self.peak_in_use.max(self.chunks.in_use());
        self.raise_peak_reserved();
        let tenant = &mut self.tenants[key];
        // The queue waited for all the old fences, so the new one stands for them.
        tenant.spare_fence = tenant.launches.replace(fence.clone());
        tenant.visits = Fences::default();
        (tenant.placed, tenant.warm, tenant.anchored) = (true, true, tenant.pins > 0);
        if runs {
            tenant.escapes.make_all_live();
        }
    }
}
