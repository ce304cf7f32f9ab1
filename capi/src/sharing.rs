//! Handing a buffer to another process.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;

use library::pool::Pool;
use library::sharing::{Export, Import};
use parking_lot::Mutex;

use crate::allocator::{find, graphmem_allocator};
use crate::arguments::{output, pointer, word};
use crate::handles::ObjectTable;
use crate::pool::{graphmem_pool, with_callbacks};
use crate::scope::PoolScope;
use crate::status::{CallResult, graphmem_status, guard, invalid};

/// An export or an import of one buffer.
#[derive(Debug)]
pub struct graphmem_share {
    side: Side,
    /// That of its pool, if it is over callbacks.
    scope: Option<Arc<PoolScope>>,
}

#[derive(Debug)]
enum Side {
    Export(#[allow(dead_code, reason = "only dropped")] Export),
    Import(Mutex<Import>),
}

static SHARES: ObjectTable<graphmem_share> = ObjectTable::new("share");

/// Returns the share, with its handle.
fn export(
    pool: &Pool,
    scope: Option<Arc<PoolScope>>,
    address: u64,
) -> CallResult<(*mut graphmem_share, c_int)> {
    let export = pool.export(address)?;
    let handle = export.as_fd().as_raw_fd();
    Ok((SHARES.add(graphmem_share { side: Side::Export(export), scope }), handle))
}

/// Returns the share, with its buffer's address and size.
fn import(
    pool: &Pool,
    scope: Option<Arc<PoolScope>>,
    handle: c_int,
) -> CallResult<(*mut graphmem_share, u64, u64)> {
    if handle < 0 {
        return Err(invalid(format!("`handle` is {handle}, which is no file descriptor")));
    }
    // SAFETY: it is only peeked at, and the kernel refuses one that is not open.
    let import = pool.import(unsafe { BorrowedFd::borrow_raw(handle) })?;
    let (address, size) = (import.address(), import.size());
    Ok((
        SHARES.add(graphmem_share { side: Side::Import(Mutex::new(import)), scope }),
        address,
        size,
    ))
}

/// Exports a live buffer that was allocated with GRAPHMEM_BUFFER_WHOLE. `handle` is a file descriptor,
/// which the share owns: pass it to another process over a Unix socket, or to a child.
///
/// While the share exists, that memory stays at its address and serves no other graph, whatever is
/// freed, trimmed, paused or destroyed. Keep it until every importer has destroyed its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_allocator_export(
    allocator: *mut graphmem_allocator,
    address: *const c_void,
    share: *mut *mut graphmem_share,
    handle: *mut c_int,
) -> graphmem_status {
    guard(|| {
        let (allocator, share, handle) = (find(allocator)?, output!(share), output!(handle));
        let (made, descriptor) = export(allocator.pool(), None, word(address))?;
        share.set(made)?;
        handle.set(descriptor)
    })
}

/// Maps an exported buffer, until the share is destroyed. `handle` stays yours to close. One that is
/// no export's, or whose export has ended, gives 1. The memory counts against no budget.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_allocator_import(
    allocator: *mut graphmem_allocator,
    handle: c_int,
    share: *mut *mut graphmem_share,
    address: *mut *mut c_void,
    size: *mut u64,
) -> graphmem_status {
    guard(|| {
        let allocator = find(allocator)?;
        let (share, address, size) = (output!(share), output!(address), output!(size));
        let (made, start, bytes) = import(allocator.pool(), None, handle)?;
        share.set(made)?;
        address.set(pointer(start))?;
        size.set(bytes)
    })
}

/// As graphmem_allocator_export. Calls back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_pool_export(
    pool: *mut graphmem_pool,
    address: u64,
    share: *mut *mut graphmem_share,
    handle: *mut c_int,
) -> graphmem_status {
    guard(|| {
        let (share, handle) = (output!(share), output!(handle));
        let (made, descriptor) =
            with_callbacks(pool, |it| export(it.pool.pool(), Some(it.scope.clone()), address))?;
        share.set(made)?;
        handle.set(descriptor)
    })
}

/// As graphmem_allocator_import. Calls back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_pool_import(
    pool: *mut graphmem_pool,
    handle: c_int,
    share: *mut *mut graphmem_share,
    address: *mut u64,
    size: *mut u64,
) -> graphmem_status {
    guard(|| {
        let (share, address, size) = (output!(share), output!(address), output!(size));
        let (made, start, bytes) =
            with_callbacks(pool, |it| import(it.pool.pool(), Some(it.scope.clone()), handle))?;
        share.set(made)?;
        address.set(start)?;
        size.set(bytes)
    })
}

/// Ends an export, whose handle is then closed and whose copies import nothing. Or it waits for the
/// whole device, and unmaps an import. A share keeps its allocator's or pool's memory alive until then.
/// Over callbacks: Calls back. May wait.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_share_destroy(share: *mut graphmem_share) -> graphmem_status {
    guard(|| {
        let object = SHARES.get(share)?;
        let scope = object.scope.clone();
        let destroy = move || {
            if let Side::Import(import) = &object.side {
                import.lock().close()?;
            }
            SHARES.remove(share).map(drop)
        };
        match scope {
            Some(scope) => scope.check_process().and_then(|()| scope.calling_back(destroy)),
            None => destroy(),
        }
    })
}
