//! Who has the memory.

use std::ffi::{c_char, c_void};

use library::pool::{Holder, HolderKind};

use crate::allocator::{find, graphmem_allocator};
use crate::pool::{graphmem_pool, with_callbacks};
use crate::status::{CallResult, c_string, graphmem_status, guard, invalid};

/// What a graph has beyond its live buffers: while it runs, if it is pinned, and around those.
pub const GRAPHMEM_HOLDER_GRAPH: u32 = 0;
/// A live buffer: a graph's, a heap, or an eager one.
pub const GRAPHMEM_HOLDER_BUFFER: u32 = 1;
/// What eager allocation has beyond its live buffers: around those, and until the work before a free ends.
pub const GRAPHMEM_HOLDER_ARENA: u32 = 2;
/// What a trim would give back.
pub const GRAPHMEM_HOLDER_IDLE: u32 = 3;

/// One line of a report.
#[derive(Debug)]
#[repr(C)]
pub struct graphmem_holder {
    /// A GRAPHMEM_HOLDER_ value.
    pub kind: u32,
    /// The device memory that it has now. No byte is in two lines.
    pub bytes: u64,
    /// A buffer's size, or a graph's footprint. Otherwise it is `bytes`.
    pub size: u64,
    /// A buffer's address, or a graph's lowest. Otherwise it is 0.
    pub address: u64,
    /// A buffer's label, or that of a graph's largest labelled buffer; or null.
    pub label: *const c_char,
}

/// Gets one line of a report, which lasts until it returns. It may call graphmem.
pub type graphmem_holder_callback =
    Option<unsafe extern "C" fn(user: *mut c_void, holder: *const graphmem_holder)>;

/// # Safety
///
/// `each` is null, or may be called with `user`.
unsafe fn tell(
    holders: Vec<Holder>,
    each: graphmem_holder_callback,
    user: *mut c_void,
) -> CallResult {
    let each = each.ok_or_else(|| invalid("`each` is null"))?;
    for Holder { kind, bytes, size, address, label, .. } in holders {
        let kind = match kind {
            HolderKind::Graph => GRAPHMEM_HOLDER_GRAPH,
            HolderKind::Buffer => GRAPHMEM_HOLDER_BUFFER,
            HolderKind::Arena => GRAPHMEM_HOLDER_ARENA,
            _ => GRAPHMEM_HOLDER_IDLE,
        };
        let text = label.as_deref().map(c_string);
        let label = text.as_ref().map_or(std::ptr::null(), |text| text.as_ptr());
        // SAFETY: the caller's promise.
        unsafe { each(user, &graphmem_holder { kind, bytes, size, address, label }) };
    }
    Ok(())
}

/// Calls `each` with every holder of memory, largest first. Their bytes add up to the reserved ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_allocator_report(
    allocator: *const graphmem_allocator,
    each: graphmem_holder_callback,
    user: *mut c_void,
) -> graphmem_status {
    // SAFETY: the header asks for a valid callback.
    guard(|| unsafe { tell(find(allocator)?.pool().report()?, each, user) })
}

/// As graphmem_allocator_report. Calls back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_pool_report(
    pool: *const graphmem_pool,
    each: graphmem_holder_callback,
    user: *mut c_void,
) -> graphmem_status {
    guard(|| {
        let holders = with_callbacks(pool, |pool| Ok(pool.pool.pool().report()?))?;
        // SAFETY: the header asks for a valid callback.
        unsafe { tell(holders, each, user) }
    })
}
