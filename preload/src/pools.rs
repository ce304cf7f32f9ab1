//! The vendor's memory pools. With `GRAPHMEM_EAGER`, graphmem stands behind each device's default one.
//!
//! The vendor still keeps that pool's settings and checks every call on it. Its figures are added to ours.

use std::ffi::{c_int, c_uint};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmem::Result;
use graphmem::driver::{Context, Handle, Location, PoolProperties, output};

use crate::arguments::{In, Out};
use crate::call::{Code, ProgramCall};
use crate::runtime::Runtime;
use crate::served::ServedContext;
use crate::settings::IS_EAGER;

/// Both vendors' numbers for the attributes that are 64 bits wide.
const RELEASE_THRESHOLD: c_uint = 4;
const RESERVED: c_uint = 5;
const RESERVED_PEAK: c_uint = 6;
const USED: c_uint = 7;
const USED_PEAK: c_uint = 8;

pub(crate) struct DefaultPool {
    handle: Handle,
    threshold: AtomicU64,
    /// The most reserved memory that has been seen. It is looked at on growth, and before each trim.
    peak_reserved: AtomicU64,
    /// All the allocator's memory at the last eager allocation.
    last_physical: AtomicU64,
}

impl DefaultPool {
    pub(crate) fn if_eager(context: Context) -> Option<Self> {
        if !*IS_EAGER {
            return None;
        }
        // SAFETY: the device exists, and the output is valid.
        let handle =
            output(|out| unsafe { context.binding.default_pool(out, context.ordinal as c_int) });
        Some(Self {
            handle: handle.ok()?,
            threshold: 0.into(),
            peak_reserved: 0.into(),
            last_physical: 0.into(),
        })
    }

    /// After an eager allocation.
    pub(crate) fn note_growth(&self, allocator: &ServedContext) {
        let physical = allocator.backend().physical_bytes().unwrap_or_default();
        if self.last_physical.load(Relaxed) != physical {
            self.last_physical.store(physical, Relaxed);
            self.peak_reserved.fetch_max(allocator.pool().eager_counters().reserved, Relaxed);
        }
    }
}

/// The pool that an allocation on the device comes from, or zero if the vendor has none.
fn pool_of(runtime: &Runtime, device: u32, named: Option<Handle>) -> Handle {
    // SAFETY: the device exists, and the output is valid.
    let current = || output(|out| unsafe { runtime.binding().current_pool(out, device as c_int) });
    named.or_else(|| current().ok()).unwrap_or_default()
}

/// Whether an allocation outside a capture comes from the pool that the allocator stands behind.
pub(crate) fn is_default(
    runtime: &Runtime,
    allocator: &ServedContext,
    named: Option<Handle>,
) -> bool {
    let is_its = |pool: &DefaultPool| pool.handle == pool_of(runtime, allocator.device(), named);
    allocator.default_pool.as_ref().is_some_and(is_its)
}

/// The other devices that may use a pool's memory. None unless it is `device`'s plain memory.
pub(crate) fn peers(runtime: &Runtime, device: u32, named: Option<Handle>) -> Option<Vec<u32>> {
    let (binding, count) = (runtime.binding(), runtime.device_count());
    if named.is_none() && count < 2 {
        return Some(Vec::new());
    }
    // SAFETY: the device exists, and the output is valid.
    let default = output(|out| unsafe { binding.default_pool(out, device as c_int) });
    let is_plain = |pool| {
        pool != 0 && (default == Ok(pool) || runtime.pools.lock().get(&pool) == Some(&device))
    };
    if named.is_some_and(|pool| !is_plain(pool)) {
        return None;
    }
    let pool = pool_of(runtime, device, named);
    let has_access = |&peer: &u32| {
        // SAFETY: the pool is live, and the pointers are valid.
        let flags = output(|out| unsafe { binding.pool_access(out, pool, &Location::of(peer)) });
        flags.is_ok_and(|flags| flags != 0)
    };
    Some((0..count).filter(|&peer| peer != device && pool != 0).filter(has_access).collect())
}

/// Takes over the threshold and the peers that the program has given the default pool.
pub(crate) fn follow_default_pool(runtime: &Runtime, allocator: &ServedContext) -> Result<()> {
    let Some(pool) = &allocator.default_pool else { return Ok(()) };
    runtime.relaxed(|| {
        follow_threshold(runtime, pool)?;
        let peers = peers(runtime, allocator.device(), Some(pool.handle));
        peers.into_iter().flatten().try_for_each(|peer| allocator.add_peer(peer))
    })
}

fn follow_threshold(runtime: &Runtime, pool: &DefaultPool) -> Result<()> {
    let binding = runtime.binding();
    // SAFETY: the pool is live, and this attribute has 64 bits.
    let ask = |out: *mut u64| unsafe {
        binding.pool_attribute(pool.handle, RELEASE_THRESHOLD, out.cast())
    };
    pool.threshold.store(output(ask)?, Relaxed);
    Ok(())
}

pub(crate) fn create(
    call: &ProgramCall,
    out: Out<Handle>,
    properties: In<PoolProperties>,
) -> Result<Code> {
    let code = call.real();
    if code == 0
        && let Some(pool) = out.read()
        && let Some(device) = properties.get().and_then(PoolProperties::device)
    {
        call.runtime.pools.lock().insert(pool, device);
    }
    Ok(code)
}

pub(crate) fn destroy(call: &ProgramCall, pool: Handle) -> Result<Code> {
    call.runtime.pools.lock().remove(&pool);
    call.pass()
}

/// Makes the real call. If the vendor accepts it, `then` runs for each allocator behind the pool.
fn after_vendor(
    call: &ProgramCall,
    handle: Handle,
    mut then: impl FnMut(&ServedContext, &DefaultPool) -> Result<()>,
) -> Result<Code> {
    let code = call.real();
    if code == 0 {
        for allocator in call.runtime.all() {
            if let Some(pool) = allocator.default_pool.as_ref().filter(|it| it.handle == handle) {
                then(&allocator, pool)?;
            }
        }
    }
    Ok(code)
}

/// `out` has 64 bits only for the attributes that are read here.
pub(crate) fn get_attribute(
    call: &ProgramCall,
    handle: Handle,
    attribute: c_uint,
    out: Out<u64>,
) -> Result<Code> {
    if !(RESERVED..=USED_PEAK).contains(&attribute) {
        return call.pass();
    }
    after_vendor(call, handle, |allocator, pool| {
        allocator.pool().collect()?;
        let counters = allocator.pool().eager_counters();
        let peak_reserved = pool.peak_reserved.fetch_max(counters.reserved, Relaxed);
        let ours = match attribute {
            RESERVED => counters.reserved,
            RESERVED_PEAK => peak_reserved.max(counters.reserved),
            USED => counters.live,
            _ => counters.peak_live,
        };
        out.write(out.read().unwrap_or_default() + ours);
        Ok(())
    })
}

pub(crate) fn set_attribute(call: &ProgramCall, handle: Handle, attribute: c_uint) -> Result<Code> {
    after_vendor(call, handle, |allocator, pool| {
        match attribute {
            RELEASE_THRESHOLD => follow_threshold(call.runtime, pool)?,
            RESERVED_PEAK => pool.peak_reserved.store(0, Relaxed),
            USED_PEAK => allocator.pool().reset_eager_peak(),
            _ => {}
        }
        Ok(())
    })
}

pub(crate) fn set_access(call: &ProgramCall, handle: Handle) -> Result<Code> {
    after_vendor(call, handle, |allocator, _| follow_default_pool(call.runtime, allocator))
}

pub(crate) fn trim(call: &ProgramCall, handle: Handle, keep: u64) -> Result<Code> {
    after_vendor(call, handle, |allocator, pool| trim_to(allocator, pool, keep))
}

fn trim_to(allocator: &ServedContext, pool: &DefaultPool, keep: u64) -> Result<()> {
    let before = allocator.pool().trim_eager(keep)?;
    pool.peak_reserved.fetch_max(before.unwrap_or_default(), Relaxed);
    Ok(())
}

/// A pool gives back what it has above its threshold whenever the program waits for the device.
pub(crate) fn apply_thresholds(runtime: &Runtime) {
    let threshold = |pool: &DefaultPool| pool.threshold.load(Relaxed);
    let has_one =
        |it: &&Arc<ServedContext>| it.default_pool.iter().any(|it| threshold(it) < u64::MAX);
    let limited: Vec<_> = runtime.allocators.read().iter().filter(has_one).cloned().collect();
    for allocator in limited {
        let Some(pool) = &allocator.default_pool else { continue };
        if let Err(error) = trim_to(&allocator, pool, threshold(pool)) {
            tracing::debug!(%error, "idle memory stays until the next trim");
        }
    }
}
