//! The vendor's own allocations. When one runs out, graph memory that is idle gives way to it.

use std::sync::Arc;

use graphmem::driver::{PER_THREAD_STREAM, output};
use graphmem::native::RawStream;
use graphmem::{Error, hip_code};

use crate::arguments::Given;
use crate::call::{Code, ProgramCall};
use crate::last_error;
use crate::served::ServedContext;

/// An allocation of `size` bytes on a stream that is not capturing.
pub(crate) fn allocate_async(call: &ProgramCall, size: u64, stream: Given<RawStream>) -> Code {
    if call.runtime.is_cuda() {
        return pass(call, size, Some(stream));
    }
    // ROCm's may not recover once it has run out.
    if call.runtime.is_serving() {
        competitors(call, Some(stream)).iter().for_each(|allocator| allocator.make_room_for(size));
    }
    call.real()
}

/// The same outside a handler.
#[inline]
pub(crate) fn allocate_async_unguarded(
    call: &ProgramCall,
    size: u64,
    stream: Given<RawStream>,
) -> Code {
    let runtime = call.runtime;
    if runtime.is_cuda() {
        pass_unguarded(call, size, Some(stream))
    } else if !runtime.is_serving() || runtime.headroom.covers(runtime, size) {
        call.real()
    } else {
        call.serve(&|| Ok(allocate_async(call, size, stream)))
    }
}

/// Makes the real call, which takes at least `needed` bytes of the stream's device or the current one.
pub(crate) fn pass(call: &ProgramCall, needed: u64, stream: Option<Given<RawStream>>) -> Code {
    pass_with(call, needed, stream, || call.real())
}

/// The same outside a handler.
#[inline(always)]
pub(crate) fn pass_unguarded(
    call: &ProgramCall,
    needed: u64,
    stream: Option<Given<RawStream>>,
) -> Code {
    // A failure would overwrite it, even one that is made good.
    let unread = last_error::lasting(call.runtime);
    let code = call.real();
    call.runtime.headroom.forget();
    if code != hip_code::OUT_OF_MEMORY {
        return code;
    }
    retry_guarded(call, unread, needed, stream)
}

#[cold]
fn retry_guarded(
    call: &ProgramCall,
    unread: Code,
    needed: u64,
    stream: Option<Given<RawStream>>,
) -> Code {
    call.serve_with(|| unread, &|| Ok(retry(call, needed, stream, || call.real())))
}

/// As [`pass`], where `real` makes the real call.
pub(crate) fn pass_with(
    call: &ProgramCall,
    needed: u64,
    stream: Option<Given<RawStream>>,
    real: impl Fn() -> Code,
) -> Code {
    match real() {
        hip_code::OUT_OF_MEMORY => retry(call, needed, stream, real),
        code => code,
    }
}

/// After `real` has run out of memory.
fn retry(
    call: &ProgramCall,
    needed: u64,
    stream: Option<Given<RawStream>>,
    real: impl Fn() -> Code,
) -> Code {
    let mut code = hip_code::OUT_OF_MEMORY;
    for allocator in competitors(call, stream) {
        // The first attempt has been made.
        let mut known = Some(code);
        let attempt = || match known.take().unwrap_or_else(&real) {
            0 => Ok(()),
            code => Err(Error::Driver { call: "the vendor", code, message: String::new() }),
        };
        code = allocator.making_room(needed, attempt).map_or_else(|error| error.hip_code(), |()| 0);
        if code != hip_code::OUT_OF_MEMORY {
            break;
        }
    }
    if code == 0 {
        // The program must not see the failure that was made good. The guard restores any earlier one.
        last_error::replace(call.runtime, 0);
    }
    code
}

/// The allocators of the stream's device, or of the current one.
fn competitors(call: &ProgramCall, stream: Option<Given<RawStream>>) -> Vec<Arc<ServedContext>> {
    let device = stream.and_then(|it| device_of(call, it)).or_else(|| call.runtime.device());
    device.map(|device| call.runtime.on_device(device)).unwrap_or_default()
}

fn device_of(call: &ProgramCall, stream: Given<RawStream>) -> Option<u32> {
    // The default streams are the current device's.
    let stream = Some(stream.raw().0).filter(|&stream| stream > PER_THREAD_STREAM)?;
    let binding = call.runtime.binding();
    let device = output(|out| match call.runtime.is_cuda() {
        // SAFETY: the program gave this stream to the driver, and the output is valid.
        true => unsafe { binding.cuda_stream_device(stream, out) },
        // SAFETY: as above.
        false => unsafe { binding.stream_device(stream, out) },
    });
    device.ok().map(|device| device as u32)
}
