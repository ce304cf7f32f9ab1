//! The conformance test of a runtime's callbacks.

use std::ffi::{c_int, c_void};

use library::Result;
use library::backend::RawStream;
use library::executor::{CheckRig, check_memory};

use crate::arguments::{graphmem_stream, pointer, raw_stream};
use crate::callbacks::{Callbacks, call_back};
use crate::ops::graphmem_memory_ops;
use crate::status::{graphmem_status, guard, invalid};
use crate::table::{read_table, table};

/// What graphmem_check_ops needs beyond the callbacks that it tests. These get the same `user`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct graphmem_check_rig {
    /// sizeof(graphmem_check_rig), by which later versions can add fields.
    pub struct_size: usize,
    /// Two idle streams of the device that do not wait for each other.
    pub streams: [graphmem_stream; 2],
    /// Enqueues a copy. Either end may be plain host memory. If neither is, it does not block.
    pub copy: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            stream: graphmem_stream,
            to: u64,
            from: u64,
            size: u64,
        ) -> c_int,
    >,
    /// Enqueues a host function, as hipLaunchHostFunc does. Later work on the stream waits for it.
    pub call: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            stream: graphmem_stream,
            function: unsafe extern "C" fn(data: *mut c_void),
            data: *mut c_void,
        ) -> c_int,
    >,
}

table!(graphmem_check_rig { values: [streams], callbacks: [copy, call], optional: [] });

type HostFunction = Box<dyn FnOnce() + Send>;

struct Rig {
    table: graphmem_check_rig,
    user: *mut c_void,
}

unsafe extern "C" fn run_host_function(data: *mut c_void) {
    // SAFETY: `Rig::call` gave up this box, and the runtime runs each function once.
    let function = unsafe { Box::from_raw(data.cast::<HostFunction>()) };
    function();
}

// SAFETY: the header asks the same of each callback as the trait does of its method.
unsafe impl CheckRig for Rig {
    fn streams(&self) -> [RawStream; 2] {
        self.table.streams.map(raw_stream)
    }

    unsafe fn copy(&self, stream: RawStream, to: u64, from: u64, size: u64) -> Result<()> {
        call_back!(self.table, self.user, copy(pointer(stream.0), to, from, size))
    }

    fn call(&self, stream: RawStream, function: HostFunction) -> Result<()> {
        let data = Box::into_raw(Box::new(function));
        let outcome = call_back!(
            self.table,
            self.user,
            call(pointer(stream.0), run_host_function, data.cast())
        );
        if outcome.is_err() {
            // SAFETY: a callback that fails has had no effect, so the box is still ours.
            drop(unsafe { Box::from_raw(data) });
        }
        outcome
    }
}

/// Tests a table's callbacks, with no kernel. If they break a rule it gives 1, and
/// graphmem_last_error names the rule. A callback's own failure passes through.
///
/// Calls back, and waits. It takes about a second, or five more to report a callback that blocks. It
/// uses four pages, and asks `create` for far too much unless `largest_chunk` forbids that. A fault
/// that makes a copy crash, such as a mapping with no access, crashes here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_check_ops(
    ops: *const graphmem_memory_ops,
    rig: *const graphmem_check_rig,
) -> graphmem_status {
    guard(|| {
        // SAFETY: the header asks for valid tables.
        let callbacks = unsafe { Callbacks::read(ops) }?;
        // SAFETY: as above.
        let table = unsafe { read_table(rig, "rig") }?;
        if table.streams[0] == table.streams[1] {
            return Err(invalid("the two `streams` of `rig` are the same"));
        }
        Ok(check_memory(&callbacks, callbacks.options(), &Rig { table, user: callbacks.user() })?)
    })
}
