//! The thread's last error on HIP, as the program would find it with no graphmem.
//!
//! A handler may make calls that fail and recover, and may refuse with no call at all. The runtime's
//! own last error can only be cleared, so any that it lacks is kept here. If it has one, that is newer.
//! CUDA's driver has no last error, and its runtime keeps whatever we answer.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;

use graphmem::Result;

use crate::call::{Code, ProgramCall};
use crate::runtime::Runtime;

/// Before this, a call that succeeds clears the last error.
const FIRST_STICKY_HIP: c_int = 70_000_000;

thread_local! {
    static KEPT: Cell<Code> = const { Cell::new(0) };
}

pub(crate) fn is_kept() -> bool {
    KEPT.get() != 0
}

pub(crate) fn take(call: &ProgramCall) -> Result<Code> {
    let (theirs, ours) = (call.real(), KEPT.take());
    Ok(if theirs == 0 { ours } else { theirs })
}

pub(crate) fn peek(call: &ProgramCall) -> Result<Code> {
    let (theirs, ours) = (call.real(), KEPT.get());
    Ok(if theirs == 0 { ours } else { theirs })
}

/// The runtime's own.
#[inline(always)]
pub(crate) fn pending(runtime: &Runtime) -> Code {
    // SAFETY: it takes no arguments.
    unsafe { runtime.binding().peek_at_last_error() }.code
}

/// Puts `code` in place of the runtime's own. Zero only clears that.
pub(crate) fn replace(runtime: &Runtime, code: Code) {
    // SAFETY: it takes no arguments.
    let _ = unsafe { runtime.binding().take_last_error() };
    if code != 0 {
        KEPT.set(code);
    }
}

/// Notes a failure that is graphmem's own.
pub(crate) fn refuse(runtime: &Runtime, code: Code) -> Code {
    if !runtime.is_cuda() {
        replace(runtime, code);
    }
    code
}

/// The error that must outlast a call which succeeds, or zero.
#[inline(always)]
pub(crate) fn lasting(runtime: &Runtime) -> Code {
    static IS_STICKY: OnceLock<bool> = OnceLock::new();
    let is_sticky = || *IS_STICKY.get_or_init(|| runtime.version() >= FIRST_STICKY_HIP);
    if !runtime.is_cuda() && is_sticky() { pending(runtime) } else { 0 }
}

/// Runs a handler, whose calls share one last error with the program. That was `before`.
pub(crate) fn guard(runtime: &Runtime, before: Code, handler: impl FnOnce() -> Code) -> Code {
    let code = handler();
    let now = pending(runtime);
    if code == 0 && now == 0 && before == 0 || code != 0 && now == code {
        return code;
    }
    // On ROCm 6 this call also clears the error, as any that succeeds does.
    if runtime.version() >= FIRST_STICKY_HIP {
        let wanted = if code == 0 { before } else { code };
        if now != wanted {
            replace(runtime, wanted);
        }
    }
    code
}
