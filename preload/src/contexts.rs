//! The end of a context. That destroys events and execs but not chunks, so all is given back before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use graphmem::Result;
use graphmem::driver::{Handle, output};
use parking_lot::Mutex;

use crate::call::{Code, DEINITIALIZED, ProgramCall};
use crate::runtime::Runtime;
use crate::served::ServedContext;

/// By device: the program's references to CUDA's primary context, as far as they were seen.
static REFERENCES: Mutex<BTreeMap<u32, usize>> = Mutex::new(BTreeMap::new());

/// Drops the allocators that are ending, with their execs.
fn end(runtime: &Runtime, is_ending: impl Fn(&ServedContext) -> bool) {
    let execs = runtime.execs.remove_all(&is_ending);
    let ended: Vec<_> = runtime.allocators.write().extract_if(.., |it| is_ending(it)).collect();
    for allocator in &ended {
        runtime.decoy_buffers.lock().remove(&allocator.device());
        runtime.used_floors.lock().remove(&allocator.device());
    }
    drop(execs);
    // CUDA's stream-ordered memory belongs to no context.
    let has_survivors =
        |it: &Arc<ServedContext>| runtime.is_cuda() && it.pool().eager_counters().live > 0;
    for allocator in ended.into_iter().filter(has_survivors) {
        if let Err(error) = keep_only_eager_buffers(&allocator) {
            tracing::debug!(%error, "idle memory stays with the buffers of a context that has ended");
        }
        runtime.orphans.write().push(allocator);
    }
}

fn keep_only_eager_buffers(allocator: &ServedContext) -> Result<()> {
    allocator.backend().memory().synchronize()?;
    for output in allocator.pool().leaks() {
        allocator.free(output.address)?;
    }
    allocator.trim()
}

pub(crate) fn reset_current_device(call: &ProgramCall) -> Result<Code> {
    if let Some(device) = call.runtime.device() {
        end(call.runtime, |it| it.device() == device);
        call.runtime.pools.lock().retain(|_, owner| *owner != device);
    }
    call.pass()
}

pub(crate) fn reset_primary(call: &ProgramCall, device: u32) -> Result<Code> {
    end(call.runtime, |it| it.is_primary() && it.device() == device);
    call.pass()
}

pub(crate) fn destroy(call: &ProgramCall, context: Handle) -> Result<Code> {
    // The driver refuses to destroy a primary one.
    end(call.runtime, |it| it.context.handle == context && !it.is_primary());
    call.pass()
}

pub(crate) fn destroy_green(call: &ProgramCall, green: Handle) -> Result<Code> {
    // SAFETY: the program gave this handle to the driver, and the output is valid.
    match output(|out| unsafe { call.runtime.binding().context_of_green(out, green) }) {
        Ok(context) => destroy(call, context),
        Err(_) => call.pass(),
    }
}

pub(crate) fn retain_primary(call: &ProgramCall, device: u32) -> Result<Code> {
    let code = call.real();
    if code == 0 {
        *REFERENCES.lock().entry(device).or_default() += 1;
    }
    Ok(code)
}

/// The runtime releases its contexts at exit, when the driver takes nothing back any more.
fn is_exiting(runtime: &Runtime) -> bool {
    // SAFETY: the output is valid.
    let current = output(|out| unsafe { runtime.binding().current_context(out) });
    current.is_err_and(|error| error.hip_code() == DEINITIALIZED)
}

/// The count may be too low, so the context is let go only if the program has nothing of ours left in it.
pub(crate) fn release_primary(call: &ProgramCall, device: u32) -> Result<Code> {
    let mut references = REFERENCES.lock();
    let count = references.entry(device).or_default();
    *count = count.saturating_sub(1);
    let is_last = *count == 0;
    drop(references);
    if is_last && !is_exiting(call.runtime) {
        // Each exec has a reference to its allocator, and so has each call that is under way.
        let is_left = |it: &mut Arc<ServedContext>| {
            let is_alone = it.is_primary() && it.device() == device && Arc::strong_count(it) == 1;
            is_alone && it.pool().counters().is_ok_and(|counters| counters.in_use == 0)
        };
        let ended: Vec<_> = call.runtime.allocators.write().extract_if(.., is_left).collect();
        if !ended.is_empty() {
            call.runtime.decoy_buffers.lock().remove(&device);
        }
    }
    call.pass()
}
