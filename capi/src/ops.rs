//! A runtime's table of callbacks, with the contract of everything that is built on it.

use std::ffi::{c_int, c_void};

use crate::arguments::graphmem_stream;
use crate::table::table;

/// The device cannot map one chunk at two addresses at once. That costs memory, within a graph and
/// between graphs.
pub const GRAPHMEM_OPS_NO_ALIASING: u64 = 1;
/// The device cannot set or copy across two mappings. Buffers that escape, and those named in
/// graphmem_plan_set_uses, then lie in one.
pub const GRAPHMEM_OPS_WHOLE_TRANSFERS: u64 = 2;

/// One device's primitives, as its runtime provides them. Zero it, set `struct_size`, and fill in
/// every callback that is not optional. graphmem_check_ops tests it.
/// Addresses and sizes are whole pages.
///
/// Results: a callback returns 0, or a code of yours, and then it has had no effect. The call that
/// made it returns that code and changes nothing, with three exceptions. After 2, a launch releases
/// idle memory and tries again. After `record_event` fails, the work is enqueued, so the call
/// succeeds; the next call that would query that event calls `synchronize` instead, whichever call
/// that is. And memory that cannot be given back stays counted and is tried again later; only a call
/// that needs it gone fails.
///
/// Threads: a callback runs only on the thread that called graphmem, and under no lock of graphmem's.
/// Threads that call at once run callbacks at once. A callback must return, and not throw or jump.
///
/// Your locks: a thread may wait here for another thread's callback, `enqueue` and the log included.
/// So a lock that any callback takes, or lets go of, must be held across none of a pool's calls that
/// call back; or across all of them, and then never let go. The device's progress must not need it.
///
/// Blocking: calls marked "Calls back" may block in a callback, or for another thread's such call.
/// Those marked "May wait" may also wait for the device's work. No other call on a pool or its plans
/// and backings does either, except the one that destroys the last of them.
///
/// Re-entry: inside a callback, a call marked "Calls back" on the same pool gives 401. Others work.
///
/// Fork: in a child, every call on the parent's pools, plans and backings gives 401, and no callback
/// runs. A child may call graphmem only if no other thread was inside it at the fork.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct graphmem_memory_ops {
    /// sizeof(graphmem_memory_ops), by which later versions can add fields.
    pub struct_size: usize,
    /// The first argument of each callback. It must outlast the pool, its plans and its backings.
    pub user: *mut c_void,
    /// GRAPHMEM_OPS_ flags.
    pub flags: u64,
    /// The unit of mapping: a power of two from 512 bytes to 1 GiB. 2 MiB suits a GPU.
    pub page_size: u64,
    /// The most bytes in one chunk, or 0 for no limit. A whole buffer is still asked for as one.
    pub largest_chunk: u64,
    /// This device's number.
    pub device: u32,
    /// How many devices there are. A buffer's peers are checked against it.
    pub device_count: u32,
    /// How many more bytes `create` could give now.
    pub free_bytes: Option<unsafe extern "C" fn(user: *mut c_void, bytes: *mut u64) -> c_int>,
    /// Reserves addresses, with no memory under them. The base is a multiple of `page_size`, and not 0.
    pub reserve:
        Option<unsafe extern "C" fn(user: *mut c_void, size: u64, base: *mut u64) -> c_int>,
    /// Gives back one whole reservation, which has no mappings.
    pub unreserve: Option<unsafe extern "C" fn(user: *mut c_void, base: u64, size: u64) -> c_int>,
    /// Makes physical memory. It returns 2 if the device has too little.
    pub create: Option<
        unsafe extern "C" fn(user: *mut c_void, size: u64, chunk: *mut *mut c_void) -> c_int,
    >,
    /// Gives back a chunk, which has no mappings.
    pub release:
        Option<unsafe extern "C" fn(user: *mut c_void, chunk: *mut c_void, size: u64) -> c_int>,
    /// Maps a whole chunk over unmapped addresses of one reservation. Its mappings are all the same
    /// memory, and it keeps its data between them.
    pub map: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            address: u64,
            size: u64,
            chunk: *mut c_void,
        ) -> c_int,
    >,
    /// Makes one or more adjacent mappings readable and writable, for this device and these others.
    /// Work that is enqueued afterwards, on any stream, must find them so.
    pub set_access: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            address: u64,
            size: u64,
            peers: *const u32,
            peer_count: usize,
        ) -> c_int,
    >,
    /// Removes exactly one mapping, which no unfinished work uses.
    pub unmap: Option<unsafe extern "C" fn(user: *mut c_void, address: u64, size: u64) -> c_int>,
    /// Makes an event, which reads as passed until it is recorded.
    pub create_event:
        Option<unsafe extern "C" fn(user: *mut c_void, event: *mut *mut c_void) -> c_int>,
    pub destroy_event: Option<unsafe extern "C" fn(user: *mut c_void, event: *mut c_void) -> c_int>,
    /// Makes the event stand for all work now on the stream, in place of what it stood for. That
    /// holds even if the stream is then destroyed, or begins to capture. It does not block.
    pub record_event: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            event: *mut c_void,
            stream: graphmem_stream,
        ) -> c_int,
    >,
    /// Sets `passed` to whether that work has finished. It does not block.
    pub query_event: Option<
        unsafe extern "C" fn(user: *mut c_void, event: *mut c_void, passed: *mut c_int) -> c_int,
    >,
    /// Blocks until that work has finished.
    pub synchronize_event:
        Option<unsafe extern "C" fn(user: *mut c_void, event: *mut c_void) -> c_int>,
    /// Makes later work on the stream wait for what the event stands for now. It does not block.
    pub wait_event: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            stream: graphmem_stream,
            event: *mut c_void,
        ) -> c_int,
    >,
    /// Blocks until all work on every stream of the device has finished.
    pub synchronize: Option<unsafe extern "C" fn(user: *mut c_void) -> c_int>,
    /// Optional, for a pause that saves data. Copies bytes that no work is using, from adjacent mappings
    /// of one reservation, and returns when that is done. These need not be whole pages.
    pub copy_to_host: Option<
        unsafe extern "C" fn(user: *mut c_void, to: *mut c_void, from: u64, size: u64) -> c_int,
    >,
    /// The reverse, which is set if that is. Later work on any stream finds the data.
    pub copy_from_host: Option<
        unsafe extern "C" fn(user: *mut c_void, to: u64, from: *const c_void, size: u64) -> c_int,
    >,
    /// Optional, for sharing. Opens a file descriptor for the chunk, which graphmem closes.
    pub export_chunk: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            chunk: *mut c_void,
            size: u64,
            fd: *mut c_int,
        ) -> c_int,
    >,
    /// Optional, for sharing. Gives a chunk that is the same memory as an exported one, to be mapped and
    /// released like any other. The descriptor may be another back end's, and graphmem closes it.
    pub import_chunk: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            fd: c_int,
            size: u64,
            chunk: *mut *mut c_void,
        ) -> c_int,
    >,
}

table!(graphmem_memory_ops {
    values: [user, flags, page_size, largest_chunk, device, device_count],
    callbacks: [
        free_bytes,
        reserve,
        unreserve,
        create,
        release,
        map,
        set_access,
        unmap,
        create_event,
        destroy_event,
        record_event,
        query_event,
        synchronize_event,
        wait_event,
        synchronize
    ],
    optional: [copy_to_host, copy_from_host, export_chunk, import_chunk]
});
