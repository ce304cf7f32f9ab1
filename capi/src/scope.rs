//! Which pools' calls a thread is inside. That decides what it may call, and where the log goes.

use std::cell::Cell;
use std::ptr;

use parking_lot::Mutex;

use crate::log::Logger;
use crate::status::{CallResult, Failure, GRAPHMEM_ERROR_ILLEGAL_STATE};

/// What a pool shares with its plans and backings.
#[derive(Debug)]
pub(crate) struct PoolScope {
    process: u32,
    logger: Mutex<Option<Logger>>,
}

/// One call on the thread's stack. A callback may call another pool, so they nest.
struct Frame<'a> {
    scope: &'a PoolScope,
    outer: *const Frame<'static>,
}

thread_local! {
    /// It has no destructor, so it serves calls from exit handlers too.
    static INNERMOST: Cell<*const Frame<'static>> = const { Cell::new(ptr::null()) };
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        INNERMOST.set(self.outer);
    }
}

/// What `look` finds first in the scopes of the thread's calls, from the innermost out.
fn find_in_scopes<T>(look: impl Fn(&PoolScope) -> Option<T>) -> Option<T> {
    let mut next = INNERMOST.get();
    // SAFETY: a frame is listed only while it is on this thread's stack, below this call.
    while let Some(frame) = unsafe { next.as_ref() } {
        if let Some(found) = look(frame.scope) {
            return Some(found);
        }
        next = frame.outer;
    }
    None
}

/// The logger of the pool whose call the thread is in.
pub(crate) fn current_logger() -> Option<Logger> {
    find_in_scopes(|scope| Some(*scope.logger.lock()))?
}

impl PoolScope {
    pub(crate) fn new() -> Self {
        Self { process: std::process::id(), logger: Mutex::new(None) }
    }

    pub(crate) fn set_logger(&self, logger: Option<Logger>) {
        *self.logger.lock() = logger;
    }

    /// A child has the parent's bookkeeping, but neither its device nor the threads that were using it.
    pub(crate) fn check_process(&self) -> CallResult {
        if self.process == std::process::id() {
            return Ok(());
        }
        let message = "the pool was made before a fork, and only the parent may use it";
        Err(Failure(GRAPHMEM_ERROR_ILLEGAL_STATE, message.into()))
    }

    /// Runs a call that makes callbacks. Inside another, it could wait for that one for ever.
    pub(crate) fn calling_back<T>(&self, call: impl FnOnce() -> CallResult<T>) -> CallResult<T> {
        if find_in_scopes(|scope| ptr::eq(scope, self).then_some(())).is_some() {
            let message = "this call is not possible inside one of the same pool's callbacks";
            return Err(Failure(GRAPHMEM_ERROR_ILLEGAL_STATE, message.into()));
        }
        self.inside(call)
    }

    /// Drops a user of the pool. The last one makes callbacks. A call drops its own hold here too, since
    /// a callback or another thread may have destroyed all the rest meanwhile.
    pub(crate) fn drop_user<T>(&self, user: T) {
        self.inside(|| drop(user));
    }

    fn inside<T>(&self, call: impl FnOnce() -> T) -> T {
        let frame = Frame { scope: self, outer: INNERMOST.get() };
        INNERMOST.set(ptr::from_ref(&frame).cast());
        call()
    }
}
