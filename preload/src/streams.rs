//! Allocating and freeing on a stream.

use graphmem::driver::{Context, Handle, Switch, output};
use graphmem::native::RawStream;
use graphmem::{Alloc, Error, Result};

use crate::arguments::{Given, Out};
use crate::call::{Code, ProgramCall};
use crate::runtime::Runtime;
use crate::served::ServedContext;
use crate::settings::IS_EAGER;
use crate::summary::{self, Remark};
use crate::{pools, room};

/// Whether an allocation on a stream needs more than passing on.
#[inline]
pub(crate) fn may_concern_us(runtime: &Runtime) -> bool {
    runtime.has_captures() || runtime.is_serving() || !summary::has(Remark::OutsideCaptures)
}

/// It runs [unguarded](ProgramCall::unguarded).
#[inline]
pub(crate) fn allocate(
    call: &ProgramCall,
    out: Out<u64>,
    size: u64,
    pool: Option<Handle>,
    stream: Given<RawStream>,
) -> Code {
    let stream = call.stream(stream);
    if out.is_null() || size == 0 {
        return call.real();
    }
    if call.runtime.has_captures() || *IS_EAGER {
        return call.serve(&|| allocate_if_ours(call, out, size, pool, stream));
    }
    summary::remark(Remark::OutsideCaptures);
    room::allocate_async_unguarded(call, size, stream)
}

fn allocate_if_ours(
    call: &ProgramCall,
    out: Out<u64>,
    size: u64,
    pool: Option<Handle>,
    stream: Given<RawStream>,
) -> Result<Code> {
    let runtime = call.runtime;
    let is_captured = runtime.has_captures() && runtime.is_capturing(stream);
    if !is_captured && !*IS_EAGER {
        summary::remark(Remark::OutsideCaptures);
        return Ok(room::allocate_async(call, size, stream));
    }
    let served = with_allocator(runtime, stream, |allocator| match is_captured {
        true => in_capture(runtime, allocator, size, pool, stream),
        false => eagerly(runtime, allocator, size, pool, stream),
    });
    match served {
        Ok(Some(address)) => {
            out.write(address);
            return Ok(0);
        }
        Ok(None) => {}
        Err(Error::WrongDevice { .. }) => summary::remark(Remark::OtherAllocator),
        Err(error) => return Err(error),
    }
    Ok(if is_captured { call.real() } else { room::allocate_async(call, size, stream) })
}

/// Allocates from the thread's context, or if it has none, the stream's. None leaves it to the vendor.
fn with_allocator(
    runtime: &Runtime,
    stream: Given<RawStream>,
    allocate: impl Fn(&ServedContext) -> Result<Option<u64>>,
) -> Result<Option<u64>> {
    if let Some(allocator) = runtime.current_if_served() {
        return allocate(&allocator);
    }
    let _entered = runtime.enter_if_unbound(stream);
    runtime.current()?.map_or(Ok(None), |allocator| allocate(&allocator))
}

#[cold]
fn in_capture(
    runtime: &Runtime,
    allocator: &ServedContext,
    size: u64,
    pool: Option<Handle>,
    stream: Given<RawStream>,
) -> Result<Option<u64>> {
    let Some(peers) = runtime.relaxed(|| pools::peers(runtime, allocator.device(), pool)) else {
        summary::remark(Remark::OtherMemory);
        return Ok(None);
    };
    let alloc = peers.into_iter().fold(Alloc::new(size), Alloc::peer);
    // SAFETY: the program gave this stream to the vendor.
    unsafe { allocator.malloc_async(stream.raw(), alloc) }.map(Some)
}

fn eagerly(
    runtime: &Runtime,
    allocator: &ServedContext,
    size: u64,
    pool: Option<Handle>,
    stream: Given<RawStream>,
) -> Result<Option<u64>> {
    if !pools::is_default(runtime, allocator, pool) {
        summary::remark(Remark::OtherPool);
        return Ok(None);
    }
    // SAFETY: the program gave this stream to the vendor.
    let address = unsafe { allocator.malloc_eager(stream.raw(), size) }?;
    allocator.note_growth();
    if let Some(pool) = &allocator.default_pool {
        pool.note_growth(allocator);
    }
    Ok(Some(address))
}

/// It runs [unguarded](ProgramCall::unguarded).
#[inline]
pub(crate) fn free_async(call: &ProgramCall, address: u64, stream: Given<RawStream>) -> Code {
    let Some(allocator) = call.runtime.owner(address) else { return free_unowned(call, address) };
    let stream = call.stream(stream).raw();
    // SAFETY: the program gave this stream to the runtime.
    call.serve(&|| unsafe { allocator.free_async(stream, address) }.map(|()| 0))
}

/// It runs [unguarded](ProgramCall::unguarded).
#[inline]
pub(crate) fn free(call: &ProgramCall, address: u64) -> Code {
    let Some(allocator) = call.runtime.owner(address) else { return free_unowned(call, address) };
    call.serve(&|| free_ours(call.runtime, &allocator, address))
}

fn free_ours(runtime: &Runtime, allocator: &ServedContext, address: u64) -> Result<Code> {
    // Both vendors refuse any free where a capture forbids one.
    // SAFETY: null may always be freed.
    let allowed = unsafe { runtime.binding().free(0) };
    if !allowed.is_ok() {
        return Ok(allowed.code);
    }
    // CUDA does not wait for a graph's memory.
    if !runtime.is_cuda() {
        wait_as_hip_free(runtime, allocator.device())?;
    }
    allocator.free(address).map(|()| 0)
}

/// The memory of a buffer that has outlived its context stays until the process ends.
fn free_unowned(call: &ProgramCall, address: u64) -> Code {
    if call.runtime.is_orphaned(address) { 0 } else { call.real() }
}

/// Waits for all of a device's streams, by freeing a byte that was allocated while it was current.
///
/// `hipDeviceSynchronize` would ruin any capture, even a relaxed one. The byte is the host's, since
/// the device may be full.
fn wait_as_hip_free(runtime: &Runtime, device: u32) -> Result<()> {
    let context = Context::primary(runtime.binding(), device)?;
    // SAFETY: a HIP device is always live.
    let entered = unsafe { context.enter(Switch::Always) }?;
    // SAFETY: the output is valid.
    let byte = output(|out| unsafe { entered.allocate_host(out, 1, 0) })?;
    // SAFETY: nothing else knows it.
    unsafe { entered.free_host(byte) }.check()
}
