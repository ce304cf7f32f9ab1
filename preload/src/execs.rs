//! Launching, uploading and destroying execs.

use graphmem::Result;
use graphmem::native::{Allocator, RawExec, RawStream};

use crate::arguments::{Given, Out};
use crate::call::{Code, ProgramCall};
use crate::room;
use crate::served::ServedExec;
use crate::summary::{self, Remark};

/// It runs [unguarded](ProgramCall::unguarded).
#[inline(always)]
pub(crate) fn launch(call: &ProgramCall, exec: RawExec, stream: Given<RawStream>) -> Code {
    if let Some(served) = call.runtime.execs.get(exec) {
        return call.serve(&|| launch_ours(&served, call.stream(stream)));
    }
    summary::remark(Remark::VendorLaunch);
    if !Allocator::any_heeds_vendor_launches() {
        return room::pass_unguarded(call, 0, None);
    }
    call.serve(&|| {
        call.runtime.allocators.read().iter().for_each(|it| it.before_vendor_launch());
        Ok(room::pass(call, 0, None))
    })
}

fn launch_ours(served: &ServedExec, stream: Given<RawStream>) -> Result<Code> {
    // SAFETY: the program asked the runtime to run this graph on this stream.
    unsafe { served.exec.read().launch(stream.raw()) }?;
    served.allocator.note_growth();
    Ok(0)
}

pub(crate) fn upload(call: &ProgramCall, exec: RawExec, stream: Given<RawStream>) -> Result<Code> {
    let Some(served) = call.runtime.execs.get(exec) else {
        return Ok(room::pass(call, 0, None));
    };
    // SAFETY: the program gave this stream to the runtime.
    unsafe { served.exec.read().upload(call.stream(stream).raw()) }?;
    served.allocator.note_growth();
    Ok(0)
}

pub(crate) fn get_flags(call: &ProgramCall, exec: RawExec, out: Out<u64>) -> Result<Code> {
    match call.runtime.execs.get(exec) {
        Some(served) if !out.is_null() => {
            out.write(served.flags);
            Ok(0)
        }
        _ => call.pass(),
    }
}

pub(crate) fn destroy(call: &ProgramCall, exec: RawExec) -> Result<Code> {
    let Some(served) = call.runtime.execs.remove(exec) else { return call.pass() };
    let allocator = served.allocator.clone();
    let is_last = !call.runtime.execs.has_any_of(&allocator);
    // A decoy is the vendor's own exec.
    let code = if served.decoy.is_some() { call.runtime.relaxed(|| call.real()) } else { 0 };
    drop(served);
    // Few programs ever trim. With eager buffers, this memory is the default pool's from now on.
    if is_last
        && allocator.default_pool.is_none()
        && let Err(error) = allocator.trim()
    {
        tracing::debug!(%error, "idle memory stays until the next trim");
    }
    Ok(code)
}
