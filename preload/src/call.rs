//! One call from the program, on its way to a handler or to the vendor.

use std::cell::Cell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use graphmem::driver::PER_THREAD_STREAM;
use graphmem::native::RawStream;
use graphmem::{Result, hip_code};

use crate::arguments::Given;
use crate::runtime::Runtime;
use crate::{last_error, summary};

/// A `CUresult` or `hipError_t`.
pub(crate) type Code = c_int;

/// What every call gives once the process has begun to exit.
pub(crate) const DEINITIALIZED: Code = 4;

thread_local! {
    /// Set while a handler runs. A runtime may call its own functions by the names that are replaced.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// In a forked child the device is gone, and our locks may be held by threads that are too.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

#[inline]
pub(crate) fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

/// Leaves every call to the real runtime, in any child that is forked from now on.
pub(crate) fn watch_for_forks() {
    extern "C" fn in_child() {
        IS_FORKED.store(true, Relaxed);
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handler only stores a flag.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
}

pub(crate) struct ProgramCall<'a> {
    pub(crate) runtime: &'static Runtime,
    pub(crate) name: &'static str,
    /// Makes the real call, with the program's arguments.
    pub(crate) forward: &'a dyn Fn() -> Code,
}

impl ProgramCall<'_> {
    /// Whether to call the handler of an entry with this condition.
    #[inline]
    pub(crate) fn may_concern_us(&self, condition: impl FnOnce() -> bool) -> bool {
        summary::begin();
        !is_forked() && condition()
    }

    /// Runs a function with none of the guards of [`Self::serve`]: against a panic, a nested call, and
    /// a change of the last error. So it must not panic, and calls `serve` for any more than passing on.
    #[inline]
    pub(crate) fn unguarded(&self, decide: &impl Fn() -> Code) -> Code {
        decide()
    }

    /// Gives the handler's answer, or the code of its error.
    pub(crate) fn serve(&self, handler: &dyn Fn() -> Result<Code>) -> Code {
        self.serve_with(|| last_error::pending(self.runtime), handler)
    }

    /// The same, where `unread` gives the last error that the program had when it called.
    pub(crate) fn serve_with(
        &self,
        unread: impl FnOnce() -> Code,
        handler: &dyn Fn() -> Result<Code>,
    ) -> Code {
        let runtime = self.runtime;
        if is_forked() || IS_INSIDE.replace(true) {
            return self.real();
        }
        summary::begin();
        let answer = || match catch_unwind(AssertUnwindSafe(handler)) {
            Ok(Ok(code)) => code,
            Ok(Err(error)) => {
                if error.hip_code() != DEINITIALIZED {
                    tracing::warn!("{}: {error}", self.name);
                    summary::note_refusal(self.name, &error);
                }
                last_error::refuse(runtime, error.hip_code())
            }
            Err(_) => last_error::refuse(runtime, hip_code::UNKNOWN),
        };
        let needs_guard = !runtime.is_cuda() && !self.name.ends_with("LastError");
        let code =
            if needs_guard { last_error::guard(runtime, unread(), answer) } else { answer() };
        runtime.headroom.forget();
        IS_INSIDE.set(false);
        code
    }

    /// Makes the real call.
    #[inline]
    pub(crate) fn real(&self) -> Code {
        (self.forward)()
    }

    /// Leaves the call to the real runtime.
    pub(crate) fn pass(&self) -> Result<Code> {
        Ok(self.real())
    }

    /// A stream argument, with the per-thread variants' meaning of null made explicit.
    pub(crate) fn stream(&self, stream: Given<RawStream>) -> Given<RawStream> {
        let is_per_thread = || self.name.ends_with("_ptsz") || self.name.ends_with("_spt");
        if stream.raw().0 == 0 && is_per_thread() {
            // SAFETY: every thread has this stream.
            return unsafe { Given::new(RawStream(PER_THREAD_STREAM)) };
        }
        stream
    }
}
