//! The vendor's memory pools.

use std::ffi::c_uint;

use graphmem::driver::{Handle, PoolProperties};

use crate::arguments::{In, Out, Unread};
use crate::pools;

exports! { |call, real|
    [cuMemPoolCreate] [hipMemPoolCreate] (out: Out<Handle>, properties: In<PoolProperties>)
        => pools::create(call, out, properties);
    [cuMemPoolDestroy] [hipMemPoolDestroy] (pool: Handle) => pools::destroy(call, pool);
    [cuMemPoolGetAttribute] [hipMemPoolGetAttribute] (pool: Handle, attribute: c_uint, out: Out<u64>)
        if call.runtime.is_serving_eagerly() => pools::get_attribute(call, pool, attribute, out);
    [cuMemPoolSetAttribute] [hipMemPoolSetAttribute] (pool: Handle, attribute: c_uint, value: Unread)
        if call.runtime.is_serving_eagerly() => pools::set_attribute(call, pool, attribute);
    [cuMemPoolSetAccess] [hipMemPoolSetAccess] (pool: Handle, accesses: Unread, count: u64)
        if call.runtime.is_serving_eagerly() => pools::set_access(call, pool);
    [cuMemPoolTrimTo] [hipMemPoolTrimTo] (pool: Handle, keep: u64)
        if call.runtime.is_serving_eagerly() => pools::trim(call, pool, keep);
}
