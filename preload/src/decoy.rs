//! The handle that a program gets in place of its exec's own.
//!
//! An exec has its memory only while graphmem launches it. With the real handle, a call that passes
//! this library by would run it on memory that other graphs hold. With a decoy, that call fails.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmem::{Error, Result};

use crate::layouts::{AllocParams, PoolProperties};
use crate::runtime::Runtime;
use crate::symbols::{Status, real};

/// HIP looks an exec up before it launches it, so there a number that is no address will do.
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0xA5 << 56);

fn check(status: Status) -> Result<()> {
    match status {
        0 => Ok(()),
        code => Err(Error::Driver {
            call: "making an exec's handle",
            code,
            message: "the runtime refused".into(),
        }),
    }
}

pub(crate) fn make(runtime: &Runtime, device: u32) -> Result<u64> {
    if !runtime.is_cuda() {
        return Ok(NEXT_NUMBER.fetch_add(16, Relaxed));
    }
    let mut buffers = runtime.decoy_buffers.lock();
    // The buffer goes with the context that made it, which need not be this one.
    if let Some(exec) = buffers.get(&device).and_then(|&buffer| freeing(runtime, buffer).ok()) {
        return Ok(exec);
    }
    let buffer = never_live_buffer(runtime, device)?;
    buffers.insert(device, buffer);
    freeing(runtime, buffer)
}

fn new_graph(runtime: &Runtime) -> Result<u64> {
    let mut graph = 0u64;
    // SAFETY: the output is valid.
    check(unsafe { real!(runtime, GraphCreate(&raw mut graph, 0)) }).map(|()| graph)
}

/// One of CUDA's own graph buffers. Its graph is kept and never runs, so it takes no memory.
fn never_live_buffer(runtime: &Runtime, device: u32) -> Result<u64> {
    let (graph, mut node) = (new_graph(runtime)?, 0u64);
    let properties = PoolProperties::of(device);
    let mut params = AllocParams { properties, accesses: 0, access_count: 0, size: 1, address: 0 };
    // SAFETY: the graph is live, and the pointers are valid.
    let status = unsafe {
        real!(runtime, GraphAddMemAllocNode(&raw mut node, graph, 0, 0, &raw mut params))
    };
    if status != 0 {
        // SAFETY: nothing else knows the graph.
        unsafe { real!(runtime, GraphDestroy(graph)) };
    }
    check(status).map(|()| params.address)
}

/// An exec that frees the buffer. CUDA refuses to launch it, since that is not live.
fn freeing(runtime: &Runtime, buffer: u64) -> Result<u64> {
    let (graph, mut node, mut exec) = (new_graph(runtime)?, 0u64, 0u64);
    // SAFETY: the graph is live, and the output is valid.
    let mut status =
        unsafe { real!(runtime, GraphAddMemFreeNode(&raw mut node, graph, 0, 0, buffer)) };
    if status == 0 {
        // SAFETY: as above.
        status = unsafe { real!(runtime, GraphInstantiateWithFlags(&raw mut exec, graph, 0)) };
    }
    // SAFETY: nothing else knows the graph.
    unsafe { real!(runtime, GraphDestroy(graph)) };
    check(status).map(|()| exec)
}

/// # Safety
///
/// The handle is from [`make`], and is not used again.
pub(crate) unsafe fn destroy(runtime: &Runtime, handle: u64) -> Status {
    if !runtime.is_cuda() {
        return 0;
    }
    // SAFETY: the caller's promise.
    runtime.relaxed(|| unsafe { real!(runtime, GraphExecDestroy(handle)) })
}
