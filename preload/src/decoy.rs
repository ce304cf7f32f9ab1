//! The handle that a program gets in place of its exec's own.
//!
//! An exec has its memory only while graphmem launches it. With the real handle, a call that passes
//! this library by would run it on memory that other graphs hold. With a decoy, that call fails,
//! or on HIP aborts the process.

use std::ffi::c_void;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use graphmem::{Error, Result};

use crate::layouts::{AllocParams, PoolProperties};
use crate::runtime::Runtime;
use crate::symbols::{Status, real};

const NO_DESTRUCTOR_SYNC: u32 = 1;

/// An exec of the vendor's own, so that any other call on it is harmless.
pub(crate) struct Decoy {
    pub(crate) handle: u64,
    is_gone: Arc<AtomicBool>,
}

impl Decoy {
    /// Whether it has been destroyed. Only CUDA tells.
    pub(crate) fn is_gone(&self) -> bool {
        self.is_gone.load(SeqCst)
    }
}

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

pub(crate) fn make(runtime: &Runtime, device: u32) -> Result<Decoy> {
    if !runtime.is_cuda() {
        return aborting(runtime);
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

/// An exec of a graph that `fill` has added to.
fn instantiate(runtime: &Runtime, fill: impl FnOnce(u64) -> Result<()>) -> Result<u64> {
    let (graph, mut exec) = (new_graph(runtime)?, 0u64);
    let outcome = fill(graph).and_then(|()| {
        // SAFETY: the graph is live, and the output is valid.
        check(unsafe { real!(runtime, GraphInstantiateWithFlags(&raw mut exec, graph, 0)) })
    });
    // SAFETY: nothing else knows the graph.
    unsafe { real!(runtime, GraphDestroy(graph)) };
    outcome.map(|()| exec)
}

/// An exec that frees the buffer. CUDA refuses to launch it, since that is not live.
fn freeing(runtime: &Runtime, buffer: u64) -> Result<Decoy> {
    let (is_gone, mut node) = (Arc::default(), 0u64);
    let handle = instantiate(runtime, |graph| {
        // SAFETY: the graph is live, and the output is valid.
        check(unsafe { real!(runtime, GraphAddMemFreeNode(&raw mut node, graph, 0, 0, buffer)) })?;
        raise_when_gone(runtime, graph, Arc::clone(&is_gone))
    })?;
    Ok(Decoy { handle, is_gone })
}

/// Has the driver raise the flag once the graph and its exec are gone.
fn raise_when_gone(runtime: &Runtime, graph: u64, flag: Arc<AtomicBool>) -> Result<()> {
    unsafe extern "C" fn raise(flag: *const AtomicBool) {
        // SAFETY: the driver calls this once, with the reference that it was given.
        unsafe { Arc::from_raw(flag) }.store(true, SeqCst);
    }
    let (flag, raise, mut object) = (Arc::into_raw(flag), raise as *const (), 0u64);
    // SAFETY: `raise` takes this reference, and the output is valid.
    check(unsafe {
        real!(runtime, UserObjectCreate(&raw mut object, flag, raise, 1, NO_DESTRUCTOR_SYNC))
    })?;
    // SAFETY: both handles are live.
    let given = unsafe { real!(runtime, GraphRetainUserObject(graph, object, 1, 0)) };
    // SAFETY: this is the reference that the object was created with.
    unsafe { real!(runtime, UserObjectRelease(object, 1)) };
    check(given)
}

/// ROCm refuses to launch no exec that it has made, and a host function cannot fail its stream.
fn aborting(runtime: &Runtime) -> Result<Decoy> {
    unsafe extern "C" fn refuse_to_run(_: *mut c_void) {
        let text = "graphmem: an exec with graphmem's buffers was launched behind its back; call hipGraphLaunch by name, so that the preload library sees it\n";
        let _ = std::io::stderr().write_all(text.as_bytes());
        std::process::abort();
    }
    // A `hipHostNodeParams`.
    let (params, mut node) = ([refuse_to_run as *const (), std::ptr::null()], 0u64);
    let handle = instantiate(runtime, |graph| {
        // SAFETY: the graph is live, and the pointers are valid.
        check(unsafe {
            real!(runtime, GraphAddHostNode(&raw mut node, graph, 0, 0, &raw const params))
        })
    })?;
    Ok(Decoy { handle, is_gone: Arc::default() })
}
