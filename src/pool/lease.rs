//! A launch from start to end: claim, map, enqueue, fence.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::LaunchOptions;
use super::chunk::ChunkKey;
use super::decide::{Request, Stop};
use super::fence::{Fence, Fences, Queue, Unrecorded};
use super::state::{Escape, Shared, State};
use super::tenant::TenantKey;
use crate::sync::MutexGuard;
use crate::{Error, Result, hip_code};

/// How often a launch may wait for memory and lose it again before others must stand back.
const BLOCKS_BEFORE_TURN: u32 = 2;
const LINGER_POLL: Duration = Duration::from_micros(100);

/// What a launch has claimed.
#[derive(Default)]
pub(super) struct Claims {
    /// None for work that is not a graph, such as a free.
    tenant: Option<TenantKey>,
    /// The tenants whose live buffers the work uses or frees.
    hosts: SmallVec<[TenantKey; 2]>,
    frees: SmallVec<[Escape; 2]>,
    /// The work that the launch must follow.
    after: Fences,
    spare_fence: Option<Fence>,
    /// The chunks to create, if anything needs mapping.
    unborn: Option<Vec<ChunkKey>>,
    in_use: u64,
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
    let mut request =
        Request { queue, options, runs, driver_limit: u64::MAX, polled: false, patient: true };
    let mut lease = loop {
        let claims = pool.claim(tenant, &mut request)?;
        let mut lease = Lease { pool, claims, runs, fence: None, ended: false };
        let (Some(key), Some(unborn)) = (tenant, lease.claims.unborn.take()) else { break lease };
        let Err(error) = pool.remap(key, &unborn) else { break lease };
        drop(lease);
        request.driver_limit = pool.limit_after(error, request.driver_limit)?;
    };
    let fence = pool.events.prepare(queue, lease.claims.spare_fence.take())?;
    std::mem::take(&mut lease.claims.after).iter().try_for_each(|earlier| queue.wait(earlier))?;
    // If `enqueue` panics, some of its work may be running, so the lease must end with a fence.
    lease.fence = Some(fence);
    enqueue().inspect_err(|_| lease.fence = None)?;
    Ok(lease.end())
}

impl Lease<'_> {
    fn end(&mut self) -> Fence {
        self.ended = true;
        let fence = self.fence.take().map(Unrecorded::record);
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

/// The right to go next. It is given up when dropped.
struct Turn<'a>(&'a Shared);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.state.lock().turn_taken = false;
        self.0.changed.notify_all();
    }
}

impl Shared {
    /// Tries to claim until it works or cannot. Every wait here happens with nothing claimed.
    fn claim(&self, tenant: Option<TenantKey>, request: &mut Request<'_>) -> Result<Claims> {
        // Declared before the guard, so that it is dropped after the lock is released.
        let mut turn: Option<Turn<'_>> = None;
        let (mut blocks, mut lingering_since) = (0, None);
        let mut state = self.state.lock();
        request.polled = false;
        request.patient &= !state.options.patience.is_zero();
        loop {
            let competes = tenant.is_some_and(|key| state.competes(key));
            let stop = if state.turn_taken && turn.is_none() && competes {
                Stop::AwaitClaim
            } else {
                match state.try_claim(tenant, request) {
                    Ok(claims) => return Ok(claims),
                    Err(stop) => stop,
                }
            };
            match stop {
                Stop::Refuse(error) => return Err(error),
                Stop::AwaitClaim => {
                    state = self.changed.wait(state);
                    request.polled = false;
                    continue;
                }
                Stop::Poll => drop(state),
                Stop::Block(fences) => {
                    blocks += 1;
                    if blocks > BLOCKS_BEFORE_TURN
                        && !std::mem::replace(&mut state.turn_taken, true)
                    {
                        turn = Some(Turn(self));
                    }
                    drop(state);
                    fences.wait()?;
                }
                Stop::Linger(fences) => {
                    request.patient = linger(state, &fences, &mut lingering_since)?
                }
            }
            state = self.retire()?;
            request.polled = true;
        }
    }

    /// The size to hold the pool to after the driver refused memory. Other errors pass through.
    fn limit_after(&self, error: Error, previous: u64) -> Result<u64> {
        if error.hip_code() != hip_code::OUT_OF_MEMORY {
            return Err(error);
        }
        self.sweep(|state| state.garbage.doomed == 0)?;
        let held = self.state.lock().chunks.committed;
        // The driver's free figure is believed once. If that fails too, the pool may not grow at all.
        let free = if previous == u64::MAX { self.memory.free_bytes()? } else { 0 };
        Some(held.saturating_add(free).min(u64::MAX - 1))
            .filter(|&limit| limit < previous)
            .ok_or(error)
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
    /// Whether the tenant's launch could take memory that another launch is waiting for.
    fn competes(&self, key: TenantKey) -> bool {
        let tenant = &self.tenants[key];
        !(tenant.tiles.is_empty() || (tenant.pins > 0 && tenant.warm))
    }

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
                let inherited = unborn.iter().filter(|&&chunk| !self.is_user(key, chunk));
                let inherited: u64 = inherited.map(|&chunk| self.chunks.all[chunk].size).sum();
                claims.in_use = self.chunks.held() - inherited;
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

    pub(super) fn is_user(&self, tenant: TenantKey, chunk: ChunkKey) -> bool {
        self.chunks.all[chunk].users.iter().any(|user| user.tenant == tenant)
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
            let escape = self.find_live(&range)?;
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
        self.peak_in_use = self.peak_in_use.max(claims.in_use);
        let tenant = &mut self.tenants[key];
        // The queue waited for all the old fences, so the new one stands for them.
        tenant.spare_fence = tenant.launches.replace(fence.clone());
        tenant.visits = Fences::default();
        (tenant.placed, tenant.warm) = (true, true);
        if runs {
            tenant.escapes.make_all_live();
        }
    }
}
