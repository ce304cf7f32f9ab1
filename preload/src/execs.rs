//! Instantiating, updating, launching and destroying execs.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmem::native::{Allocator, Exec, ExecOptions, RawGraph, RawStream, UpdateReport};
use graphmem::{Error, Result, UpdateFailure, hip_code};
use parking_lot::RwLock;

use crate::call::{Call, one, output};
use crate::decoy::Decoy;
use crate::layouts::{CudaInstantiateParams, CudaUpdateResult, HipInstantiateParams};
use crate::runtime::Served;
use crate::settings::SETTINGS;
use crate::symbols::Status;
use crate::{decoy, room};

const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;

/// Both vendors' results, of an instantiation or an update, that name no cause.
const SUCCEEDED: c_int = 0;
const FAILED: c_int = 1;

/// `cudaGraphInstantiate` takes flags where `hipGraphInstantiate` takes a log.
pub(crate) unsafe fn instantiate(call: &Call) -> Result<Status> {
    let flags = if call.runtime.is_cuda() { call.words[2] } else { 0 };
    // SAFETY: the call starts with the exec and the graph.
    unsafe { instantiate_plainly(call, flags) }
}

pub(crate) unsafe fn instantiate_with_flags(call: &Call) -> Result<Status> {
    // SAFETY: the call starts with the exec and the graph.
    unsafe { instantiate_plainly(call, call.words[2]) }
}

unsafe fn instantiate_plainly(call: &Call, flags: u64) -> Result<Status> {
    // SAFETY: the caller's promise.
    match unsafe { make(call, flags, None) } {
        Some(made) => made.map(|()| 0),
        // SAFETY: as above.
        None => unsafe { leave_to_vendor(call) },
    }
}

/// Passes on the instantiation of a graph that has none of our buffers.
unsafe fn leave_to_vendor(call: &Call) -> Result<Status> {
    let status = room::pass_with(call, 0, None, || {
        // SAFETY: the second argument is the graph.
        let _loans = unsafe { call.runtime.lend_to(call.words[1]) };
        call.real()
    });
    // SAFETY: the first argument is where the exec went.
    if let (0, Some(handle)) = (status, unsafe { one(call.words[0]) }) {
        let displaced = call.runtime.execs.write().remove(handle);
        discard_displaced(displaced);
    }
    Ok(status)
}

/// An exec whose handle has come back was destroyed behind our back. If that was a decoy, the real
/// one is still ours to destroy.
fn discard_displaced(served: Option<Arc<Served>>) {
    if served.as_ref().is_some_and(|served| served.decoy.is_none()) {
        std::mem::forget(served);
    }
}

pub(crate) unsafe fn instantiate_with_params(call: &Call) -> Result<Status> {
    let fields = if call.runtime.is_cuda() {
        // SAFETY: the third argument is the vendor's parameters.
        let params = unsafe { output::<CudaInstantiateParams>(call.words[2]) };
        params.map(|it| (it.flags, it.stream, &mut it.node, &mut it.result))
    } else {
        // SAFETY: as above.
        let params = unsafe { output::<HipInstantiateParams>(call.words[2]) };
        params.map(|it| (it.flags, it.stream, &mut it.node, &mut it.result))
    };
    let Some((flags, stream, node, result)) = fields else { return call.pass() };
    let upload = (flags & UPLOAD != 0).then(|| call.stream(stream));
    // SAFETY: the call starts with the exec and the graph.
    let Some(made) = (unsafe { make(call, flags & !UPLOAD, upload) }) else {
        // SAFETY: as above.
        return unsafe { leave_to_vendor(call) };
    };
    (*node, *result) = (0, if made.is_ok() { SUCCEEDED } else { FAILED });
    made.map(|()| 0)
}

/// None if the graph has none of our buffers.
unsafe fn make(call: &Call, flags: u64, upload: Option<RawStream>) -> Option<Result<()>> {
    let (graph, runtime) = (RawGraph(call.words[1]), call.runtime);
    // SAFETY: the first argument is where the exec goes.
    let out = unsafe { output::<u64>(call.words[0]) }?;
    // SAFETY: the program gave this graph to the runtime.
    let allocator = unsafe { runtime.serving(graph.0) }.transpose()?;
    Some(allocator.and_then(|allocator| {
        // SAFETY: as above.
        let exec = unsafe { allocator.instantiate(graph, ExecOptions::new().vendor_flags(flags)) }?;
        // SAFETY: the program gave this stream to the runtime.
        upload.map_or(Ok(()), |stream| unsafe { exec.upload(stream) })?;
        // SAFETY: as for the instantiation.
        unsafe { report(&allocator, graph, &exec) };
        // A kernel needs the real handle to launch it. Such an exec is pinned, so its memory is its own.
        let decoy = if flags & DEVICE_LAUNCH == 0 { make_decoy(call, &allocator)? } else { None };
        *out = decoy.as_ref().map_or(exec.raw().0, |decoy| decoy.handle);
        let served = Served { exec: RwLock::new(exec), allocator, flags, decoy };
        let displaced = runtime.execs.write().insert(*out, Arc::new(served));
        discard_displaced(displaced);
        Ok(())
    }))
}

/// None on a device that has no graph memory of the vendor's to make one from.
fn make_decoy(call: &Call, allocator: &Allocator) -> Result<Option<Decoy>> {
    let make = || decoy::make(call.runtime, allocator.backend().ordinal());
    match call.runtime.relaxed(|| allocator.making_room(0, make)) {
        Err(error) if error.hip_code() == hip_code::NOT_SUPPORTED => Ok(None),
        made => made.map(Some),
    }
}

/// Logs the graph's size, and writes its trace if that is asked for.
unsafe fn report(allocator: &Allocator, graph: RawGraph, exec: &Exec) {
    static GRAPHS: AtomicU64 = AtomicU64::new(0);
    let (number, layout) = (GRAPHS.fetch_add(1, Relaxed), exec.layout());
    let mib = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    tracing::info!(
        "graph {number} takes {:.0} MiB in {} mappings, for a peak of {:.1} MiB",
        mib(layout.footprint_bytes()),
        layout.mappings(),
        mib(layout.peak_live_bytes()),
    );
    if let Some(directory) = SETTINGS.as_ref().and_then(|settings| settings.trace.as_ref())
        // SAFETY: the caller has just instantiated this graph.
        && let Ok(plan) = unsafe { allocator.plan(graph) }
    {
        crate::trace::write(directory, number, plan.plan());
    }
}

pub(crate) unsafe fn update(call: &Call) -> Result<Status> {
    let ([exec, graph, third, fourth, ..], runtime) = (call.words, call.runtime);
    let outputs = if runtime.is_cuda() {
        // SAFETY: CUDA's call has one struct for its results.
        let info = unsafe { output::<CudaUpdateResult>(third) };
        info.map(|it| (&mut it.node, &mut it.result, Some(&mut it.from_node)))
    } else {
        // SAFETY: HIP's has the node at fault, and then the result.
        let node = unsafe { output(third) };
        // SAFETY: as above.
        node.zip(unsafe { output(fourth) }).map(|(node, result)| (node, result, None))
    };
    let Some((node, result, from_node)) = outputs.filter(|_| exec != 0 && graph != 0) else {
        return call.pass();
    };
    let mut answer = UpdateReport::default();
    let outcome = match runtime.exec(exec) {
        Some(served) => {
            let mut exec = served.exec.write();
            // SAFETY: the program gave this graph to the runtime.
            let outcome = unsafe { exec.update_reporting(RawGraph(graph), &mut answer) };
            // SAFETY: as above.
            outcome.map(|()| unsafe { report(&served.allocator, RawGraph(graph), &exec) })
        }
        // SAFETY: as above.
        None if unsafe { runtime.serving(graph) }?.is_none() => {
            // SAFETY: as above.
            let _loans = unsafe { runtime.lend_to(graph) };
            return call.pass();
        }
        None => {
            let (result, reason) = (UpdateFailure::TopologyChanged, "it has no alloc nodes".into());
            answer.result = result as c_int;
            Err(Error::Update { result, node: None, reason })
        }
    };
    *node = answer.node.0;
    *result = if outcome.is_ok() { SUCCEEDED } else { answer.result.max(FAILED) };
    from_node.into_iter().for_each(|from_node| *from_node = answer.from_node.0);
    outcome.map(|()| 0)
}

pub(crate) unsafe fn launch(call: &Call) -> Result<Status> {
    let Some(served) = call.runtime.exec(call.words[0]) else {
        call.runtime.allocators.read().iter().for_each(|it| it.before_vendor_launch());
        return Ok(room::pass(call, 0, None));
    };
    // SAFETY: the program asked the runtime to run this graph on this stream.
    unsafe { served.exec.read().launch(call.stream(call.words[1])) }.map(|()| 0)
}

pub(crate) unsafe fn upload(call: &Call) -> Result<Status> {
    let Some(served) = call.runtime.exec(call.words[0]) else {
        return Ok(room::pass(call, 0, None));
    };
    // SAFETY: the program gave this stream to the runtime.
    unsafe { served.exec.read().upload(call.stream(call.words[1])) }.map(|()| 0)
}

pub(crate) unsafe fn get_flags(call: &Call) -> Result<Status> {
    // SAFETY: the second argument is where the flags go.
    match (call.runtime.exec(call.words[0]), unsafe { output(call.words[1]) }) {
        (Some(served), Some(flags)) => {
            *flags = served.flags;
            Ok(0)
        }
        _ => call.pass(),
    }
}

pub(crate) unsafe fn destroy(call: &Call) -> Result<Status> {
    let mut execs = call.runtime.execs.write();
    let Some(served) = execs.remove(&call.words[0]) else {
        drop(execs);
        return call.pass();
    };
    let allocator = served.allocator.clone();
    let is_last = !execs.values().any(|other| Arc::ptr_eq(&other.allocator, &allocator));
    drop(execs);
    // A decoy is the vendor's own exec.
    let status = if served.decoy.is_some() { call.runtime.relaxed(|| call.real()) } else { 0 };
    drop(served);
    // A trim through the driver's own API, as Python's bindings make, never reaches this library.
    if is_last && let Err(error) = allocator.trim() {
        tracing::debug!(%error, "idle memory stays until the next trim");
    }
    Ok(status)
}
