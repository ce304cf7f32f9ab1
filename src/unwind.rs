//! Keeping a panic in the user's code from tearing the library's own state.
//!
//! User code runs in the middle of our bookkeeping: hooks, destructors of closures, `tracing`
//! subscribers, and a runtime's own [`VirtualMemory`](crate::backend::VirtualMemory). Unwinding
//! from there could free memory under running work, or leave a claim that never ends.

use std::any::Any;
use std::cell::Cell;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::{Error, Result};

type Payload = Box<dyn Any + Send>;

fn to_error(what: String, payload: &Payload) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
    Error::Panicked { what, message: text.unwrap_or("no message").to_owned() }
}

/// A payload is the user's too, and its destructor may panic in turn.
fn discard(payload: Payload) {
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(second);
    }
}

/// Runs user code, and turns its panic into an error.
pub(crate) fn catch<T>(what: impl FnOnce() -> String, run: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).map_err(|payload| {
        let error = to_error(what(), &payload);
        discard(payload);
        error
    })
}

/// Runs user code whose failure no call can return. The panic hook has reported it already.
pub(crate) fn contain(run: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(run)) {
        discard(payload);
    }
}

/// A `tracing` event, whose subscriber may panic: `log!(warn, %error, "message")`.
macro_rules! log {
    ($level:ident, $($event:tt)*) => {
        $crate::unwind::contain(|| tracing::$level!($($event)*))
    };
}
pub(crate) use log;

/// A user's closure, which the library may drop at any point.
pub(crate) struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is not being dropped")
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        contain(|| drop(self.0.take()));
    }
}

/// Holds a panic back while its caller tidies up as after a failure, and resumes it when dropped.
#[derive(Default)]
pub(crate) struct Deferred(Cell<Option<Payload>>);

impl Deferred {
    /// Makes a call into the back end. If that panics, it reads as a failure.
    pub(crate) fn call<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| {
            let error = to_error("the back end".to_owned(), &payload);
            if let Some(earlier) = self.0.replace(Some(payload)) {
                discard(earlier);
            }
            Err(error)
        })
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        match self.0.take() {
            Some(payload) if std::thread::panicking() => discard(payload),
            Some(payload) => resume_unwind(payload),
            None => {}
        }
    }
}
