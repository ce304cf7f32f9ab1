//! Making execs.

use std::ffi::c_int;
use std::sync::Arc;

use graphmem::driver::{DEVICE_LAUNCH, UPLOAD};
use graphmem::native::{ExecOptions, RawExec, RawGraph, RawNode, RawStream};
use graphmem::{Result, hip_code};
use parking_lot::RwLock;

use crate::arguments::{Given, Out};
use crate::call::{Code, ProgramCall};
use crate::decoy::{self, Decoy};
use crate::layouts::{CudaInstantiateParams, HipInstantiateParams};
use crate::report::report;
use crate::served::{ServedContext, ServedExec};
use crate::settings::is_checking;
use crate::{room, summary};

/// Both vendors' results, of an instantiation or an update, that name no cause.
pub(crate) const SUCCEEDED: c_int = 0;
pub(crate) const FAILED: c_int = 1;

/// What a program asks of an instantiation.
struct Wanted {
    out: Out<RawExec>,
    graph: Given<RawGraph>,
    flags: u64,
    upload: Option<Given<RawStream>>,
}

pub(crate) fn with_flags(
    call: &ProgramCall,
    out: Out<RawExec>,
    graph: Given<RawGraph>,
    flags: u64,
) -> Result<Code> {
    instantiate(call, &Wanted { out, graph, flags, upload: None }, |_| {})
}

pub(crate) fn with_cuda_params(
    call: &ProgramCall,
    out: Out<RawExec>,
    graph: Given<RawGraph>,
    params: Out<CudaInstantiateParams>,
) -> Result<Code> {
    let Some(given) = params.read() else { return call.pass() };
    let upload = (given.flags & UPLOAD != 0).then(|| call.stream(given.stream));
    instantiate(call, &Wanted { out, graph, flags: given.flags & !UPLOAD, upload }, |result| {
        params.write(CudaInstantiateParams { node: RawNode(0), result, ..given });
    })
}

pub(crate) fn with_hip_params(
    call: &ProgramCall,
    out: Out<RawExec>,
    graph: Given<RawGraph>,
    params: Out<HipInstantiateParams>,
) -> Result<Code> {
    let Some(given) = params.read() else { return call.pass() };
    let upload = (given.flags & UPLOAD != 0).then(|| call.stream(given.stream));
    instantiate(call, &Wanted { out, graph, flags: given.flags & !UPLOAD, upload }, |result| {
        params.write(HipInstantiateParams { node: RawNode(0), result, ..given });
    })
}

/// `answer` gets the result, unless the graph is left to the vendor.
fn instantiate(call: &ProgramCall, wanted: &Wanted, answer: impl FnOnce(c_int)) -> Result<Code> {
    if wanted.out.is_null() {
        return Ok(leave_to_vendor(call, wanted));
    }
    let made = match call.runtime.serving(wanted.graph) {
        Ok(None) => match refuse_stray_uses(call, wanted.graph) {
            Ok(()) => return Ok(leave_to_vendor(call, wanted)),
            Err(error) => Err(error),
        },
        Ok(Some(allocator)) => make(call, allocator, wanted),
        Err(error) => Err(error),
    };
    answer(if made.is_ok() { SUCCEEDED } else { FAILED });
    made.map(|()| 0)
}

/// A graph that stays the vendor's may still name our buffers.
fn refuse_stray_uses(call: &ProgramCall, graph: Given<RawGraph>) -> Result<()> {
    if graph.raw().0 == 0 || !call.runtime.is_serving() || !is_checking() {
        return Ok(());
    }
    // SAFETY: the program gave this graph to the runtime.
    call.runtime.all().iter().try_for_each(|it| unsafe { it.refuse_stray_uses(graph.raw()) })
}

fn leave_to_vendor(call: &ProgramCall, wanted: &Wanted) -> Code {
    let code = room::pass_with(call, 0, None, || {
        let _loans = call.runtime.lend_to(wanted.graph);
        call.real()
    });
    if code == 0
        && let Some(handle) = wanted.out.read()
    {
        let displaced = call.runtime.execs.remove(handle);
        discard_displaced(displaced);
    }
    code
}

/// An exec whose handle has come back was destroyed behind our back. If that was a decoy, the real
/// one is still ours to destroy.
fn discard_displaced(served: Option<Arc<ServedExec>>) {
    if served.as_ref().is_some_and(|served| served.decoy.is_none()) {
        std::mem::forget(served);
    }
}

fn make(call: &ProgramCall, allocator: Arc<ServedContext>, wanted: &Wanted) -> Result<()> {
    let Wanted { out, graph, flags, upload } = *wanted;
    let options = ExecOptions::new().vendor_flags(flags);
    // SAFETY: the program gave this graph to the runtime.
    let exec = unsafe { allocator.instantiate(graph.raw(), options) }?;
    if let Some(stream) = upload {
        // SAFETY: the program gave this stream to the runtime.
        unsafe { exec.upload(stream.raw()) }?;
        allocator.note_growth();
    }
    report(&allocator, graph, &exec);
    // A kernel needs the real handle to launch it. Such an exec is pinned, so its memory is its own.
    let decoy = if flags & DEVICE_LAUNCH == 0 { make_decoy(call, &allocator)? } else { None };
    let handle = decoy.as_ref().map_or(exec.raw(), |decoy| decoy.handle);
    out.write(handle);
    summary::note_graph();
    let served = ServedExec { exec: RwLock::new(exec), allocator, flags, decoy };
    let displaced = call.runtime.execs.insert(handle, served);
    discard_displaced(displaced);
    Ok(())
}

/// None on a device that has no graph memory of the vendor's to make one from.
fn make_decoy(call: &ProgramCall, allocator: &ServedContext) -> Result<Option<Decoy>> {
    let make = || decoy::make(call.runtime, allocator.device());
    match call.runtime.relaxed(|| allocator.making_room(0, make)) {
        Err(error) if error.hip_code() == hip_code::NOT_SUPPORTED => Ok(None),
        made => made.map(Some),
    }
}
