//! Allocations, frees and launches.
//!
//! A program makes many, and most may be the vendor's. So each calls for a handler only if it needs one.

use std::ffi::c_uint;

use graphmem::driver::Handle;
use graphmem::native::{RawExec, RawStream};

use crate::arguments::{Given, Out, Unread};
use crate::layouts::Dimensions;
use crate::summary::{self, Remark};
use crate::{execs, room, streams};

exports! { unguarded |call, real|
    [cuMemAllocAsync cuMemAllocAsync_ptsz] [hipMallocAsync] (out: Out<u64>, size: u64, stream: Given<RawStream>)
        if streams::may_concern_us(call.runtime) => streams::allocate(call, out, size, None, stream);
    [cuMemAllocFromPoolAsync cuMemAllocFromPoolAsync_ptsz] [hipMallocFromPoolAsync]
        (out: Out<u64>, size: u64, pool: Handle, stream: Given<RawStream>)
        if streams::may_concern_us(call.runtime) => streams::allocate(call, out, size, Some(pool), stream);
    [cuMemFreeAsync cuMemFreeAsync_ptsz] [hipFreeAsync] (address: u64, stream: Given<RawStream>)
        if call.runtime.is_serving() => streams::free_async(call, address, stream);
    [cuMemFree_v2] [hipFree] (address: u64) if call.runtime.is_serving() => streams::free(call, address);
    [cuGraphLaunch cuGraphLaunch_ptsz] [hipGraphLaunch hipGraphLaunch_spt]
        (exec: RawExec, stream: Given<RawStream>)
        if call.runtime.is_serving() || !summary::has(Remark::VendorLaunch) => execs::launch(call, exec, stream);

    // The vendor's own allocations. Of those with a shape, only the vendor knows the size.
    [cuMemAlloc_v2] [hipMalloc] (out: Unread, size: u64)
        if call.runtime.is_serving() => room::pass_unguarded(call, size, None);
    [] [hipExtMallocWithFlags] (out: Unread, size: u64, flags: c_uint)
        if call.runtime.is_serving() => room::pass_unguarded(call, size, None);
    [cuMemCreate] [hipMemCreate] (out: Unread, size: u64, properties: Unread, flags: u64)
        if call.runtime.is_serving() => room::pass_unguarded(call, size, None);
    [] [hipMallocPitch] (out: Unread, pitch: Unread, width: u64, height: u64)
        if call.runtime.is_serving() => room::pass_unguarded(call, 0, None);
    [cuMemAllocPitch_v2] [hipMemAllocPitch]
        (out: Unread, pitch: Unread, width: u64, height: u64, element_size: c_uint)
        if call.runtime.is_serving() => room::pass_unguarded(call, 0, None);
    [] [hipMalloc3D] (out: Unread, extent: Dimensions)
        if call.runtime.is_serving() => room::pass_unguarded(call, 0, None);
    [cuArrayCreate_v2 cuArray3DCreate_v2] [] (out: Unread, description: Unread)
        if call.runtime.is_serving() => room::pass_unguarded(call, 0, None);
    [cuMipmappedArrayCreate] [] (out: Unread, description: Unread, levels: c_uint)
        if call.runtime.is_serving() => room::pass_unguarded(call, 0, None);
    [] [hipMallocArray] (out: Unread, format: Unread, width: u64, height: u64, flags: c_uint)
        if call.runtime.is_serving() => room::pass_unguarded(call, 0, None);
    [] [hipMalloc3DArray] (out: Unread, format: Unread, extent: Dimensions, flags: c_uint)
        if call.runtime.is_serving() => room::pass_unguarded(call, 0, None);
}
