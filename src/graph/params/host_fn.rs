//! Functions that a stream runs on the host.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::backend::HostTask;
use crate::unwind::{Contained, catch};
use crate::{Error, Result};

thread_local! {
    static IN_HOST_FN: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running a host function. Drivers forbid their calls there.
pub(in crate::graph) fn in_host_fn() -> bool {
    IN_HOST_FN.get()
}

pub(in crate::graph) fn forbid_in_host_fn(call: &'static str) -> Result<()> {
    if in_host_fn() { Err(Error::InHostFunction { call }) } else { Ok(()) }
}

/// The first panic of a device's host functions that no synchronize has reported yet.
pub(in crate::graph) type PanicSlot = Arc<Mutex<Option<Error>>>;

/// A function that a stream or graph runs on the host, in order with the device's work.
///
/// It may read and write a [`HostAllocation`](crate::HostAllocation). The graph layer's calls that
/// reach the driver are refused there. Those of a pool or a back end are not checked: make none, and
/// do not drop the last [`Device`](crate::Device), or the stream may wait for itself. If it panics,
/// the device's next synchronize, on any stream, reports that. A panic in its destructor goes no
/// further than the panic hook.
#[derive(Clone)]
pub struct HostFn(Arc<dyn Fn() + Send + Sync>);

impl HostFn {
    /// Wraps a function, which runs once for each launch.
    pub fn new(function: impl Fn() + Send + Sync + 'static) -> Self {
        let function = Contained::new(function);
        Self(Arc::new(move || (*function)()))
    }

    pub(in crate::graph) fn task(&self, panics: PanicSlot) -> Arc<HostTask> {
        let function = self.0.clone();
        Arc::new(HostTask(Box::new(move || {
            let outer = IN_HOST_FN.replace(true);
            let outcome = catch(|| "a host function".to_owned(), &*function);
            IN_HOST_FN.set(outer);
            if let Err(error) = outcome {
                panics.lock().get_or_insert(error);
            }
        })))
    }
}

impl fmt::Debug for HostFn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostFn").finish_non_exhaustive()
    }
}
