//! Calls about a device, a context or a thread, and those that look functions up.

use std::ffi::{c_int, c_void};

use graphmem::driver::Handle;

use crate::arguments::{In, Out, Unread};
use crate::lookups::entry_points;
use crate::{attributes, contexts, last_error, waits};

exports! { |call, real|
    [cuDeviceGetGraphMemAttribute] [hipDeviceGetGraphMemAttribute] (ordinal: c_int, attribute: c_int, out: Out<u64>)
        if call.runtime.is_serving() => attributes::get(call, ordinal as u32, attribute, out);
    [cuDeviceSetGraphMemAttribute] [hipDeviceSetGraphMemAttribute] (ordinal: c_int, attribute: c_int, value: In<u64>)
        if call.runtime.is_serving() => attributes::set(call, ordinal as u32, attribute, value);
    [cuDeviceGraphMemTrim] [hipDeviceGraphMemTrim] (ordinal: c_int)
        if call.runtime.is_serving() => attributes::trim(call, ordinal as u32);

    [cuCtxSynchronize] [hipDeviceSynchronize] ()
        if call.runtime.heeds_waits() => waits::synchronize(call);
    [cuCtxSynchronize_v2 cuStreamSynchronize cuStreamSynchronize_ptsz cuEventSynchronize]
        [hipStreamSynchronize hipStreamSynchronize_spt hipEventSynchronize] (handle: Unread)
        if call.runtime.heeds_waits() => waits::synchronize(call);

    [] [hipDeviceReset] () if call.runtime.is_serving() => contexts::reset_current_device(call);
    [cuDevicePrimaryCtxRetain] [] (out: Unread, ordinal: c_int) => contexts::retain_primary(call, ordinal as u32);
    [cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2] [] (ordinal: c_int)
        => contexts::release_primary(call, ordinal as u32);
    [cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2] [] (ordinal: c_int)
        if call.runtime.is_serving() => contexts::reset_primary(call, ordinal as u32);
    [cuCtxDestroy cuCtxDestroy_v2 cuCtxDetach] [] (context: Handle)
        if call.runtime.is_serving() => contexts::destroy(call, context);
    [cuGreenCtxDestroy] [] (green: Handle) if call.runtime.is_serving() => contexts::destroy_green(call, green);

    [] [hipGetLastError] () if last_error::is_kept() => last_error::take(call);
    [] [hipPeekAtLastError] () if last_error::is_kept() => last_error::peek(call);

    [cuGetProcAddress] [] (name: Unread, out: Out<*mut c_void>, version: c_int, flags: u64)
        => entry_points::find(call, out);
    [cuGetProcAddress_v2] [hipGetProcAddress]
        (name: Unread, out: Out<*mut c_void>, version: c_int, flags: u64, result: Unread)
        => entry_points::find(call, out);
    [] [hipGetDriverEntryPoint hipGetDriverEntryPoint_spt]
        (name: Unread, out: Out<*mut c_void>, flags: u64, result: Unread) => entry_points::find(call, out);
}
