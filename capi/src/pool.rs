//! Pools over a runtime's callbacks.

use std::sync::Arc;

use library::executor::{AddressState, GraphPool};
use library::pool::Queue;

use crate::allocator::{
    ALLOCATOR_FLAGS, GRAPHMEM_ALLOCATOR_CHECKING, GRAPHMEM_ALLOCATOR_LENIENT_FREES,
};
use crate::arguments::{
    check_flags, graphmem_buffer_options, graphmem_stream, output, raw_stream, to_alloc, to_policy,
};
use crate::callbacks::Callbacks;
use crate::handles::ObjectTable;
use crate::keys;
use crate::ops::graphmem_memory_ops;
use crate::scope::PoolScope;
use crate::status::{CallResult, graphmem_status, guard, invalid};

/// The address is not the pool's.
pub const GRAPHMEM_ADDRESS_FOREIGN: u32 = 0;
/// It is reserved for graphs, and only their own launches may use it now.
pub const GRAPHMEM_ADDRESS_NOT_LIVE: u32 = 1;
/// It lies in a buffer that is eager or has escaped a launch, and is not yet freed.
pub const GRAPHMEM_ADDRESS_LIVE: u32 = 2;

/// The graph memory of one device, over its runtime's callbacks.
#[derive(Debug)]
pub struct graphmem_pool {
    pub(crate) pool: GraphPool,
    pub(crate) scope: Arc<PoolScope>,
}

/// Where work runs. A null pointer in its place means the calling thread: the work is over by the
/// time that it would have been enqueued, and the call waits wherever a stream would.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct graphmem_queue {
    /// It is only passed to callbacks, during the call. It must not be capturing.
    pub stream: graphmem_stream,
    /// A number that no other stream ever has, so not its address; or 0 for none. Graphs on one
    /// stream share memory while they are unfinished only if it has an id.
    pub id: u64,
}

/// What a pool knows of an address.
#[derive(Debug)]
#[repr(C)]
pub struct graphmem_address {
    /// The buffer around it, if that is live or escapes its plan. Otherwise both are 0.
    pub start: u64,
    pub size: u64,
    /// A GRAPHMEM_ADDRESS_ value.
    pub state: u32,
}

static POOLS: ObjectTable<graphmem_pool> = ObjectTable::new("pool");

pub(crate) fn find_pool(handle: *const graphmem_pool) -> CallResult<Arc<graphmem_pool>> {
    let pool = POOLS.get(handle)?;
    pool.scope.check_process()?;
    Ok(pool)
}

pub(crate) fn calling_back(
    handle: *const graphmem_pool,
    call: impl FnOnce(&GraphPool) -> CallResult,
) -> graphmem_status {
    guard(|| with_callbacks(handle, |pool| call(&pool.pool)))
}

/// Runs a call that makes the pool's callbacks.
pub(crate) fn with_callbacks<T>(
    handle: *const graphmem_pool,
    call: impl FnOnce(&graphmem_pool) -> CallResult<T>,
) -> CallResult<T> {
    let pool = find_pool(handle)?;
    let scope = pool.scope.clone();
    let outcome = scope.calling_back(|| call(&pool));
    scope.drop_user(pool);
    outcome
}

/// # Safety
///
/// `queue` is null, or points to one that is as the header says.
pub(crate) unsafe fn to_queue(queue: *const graphmem_queue) -> Queue {
    // SAFETY: the caller's promise.
    let Some(queue) = (unsafe { queue.as_ref() }) else { return Queue::CALLER };
    // SAFETY: the header asks the same of its stream and id.
    unsafe { Queue::stream(raw_stream(queue.stream), Some(queue.id).filter(|&id| id != 0)) }
}

/// Makes an empty pool, and copies the table. `flags` are GRAPHMEM_ALLOCATOR_ flags. With
/// GRAPHMEM_OPS_NO_ALIASING, GRAPHMEM_POLICY_PACKED means GRAPHMEM_POLICY_UNALIASED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_pool_create(
    ops: *const graphmem_memory_ops,
    policy: u32,
    flags: u64,
    pool: *mut *mut graphmem_pool,
) -> graphmem_status {
    guard(|| {
        let out = output!(pool);
        // SAFETY: the header asks for a valid table.
        let callbacks = unsafe { Callbacks::read(ops) }?;
        check_flags(flags, ALLOCATOR_FLAGS)?;
        let is_checking = flags & GRAPHMEM_ALLOCATOR_CHECKING != 0;
        if is_checking && !callbacks.can_copy() {
            return Err(invalid("the checking mode needs `copy_to_host` and `copy_from_host`"));
        }
        let options = (callbacks.options().policy(to_policy(policy)?))
            .lenient_frees(flags & GRAPHMEM_ALLOCATOR_LENIENT_FREES != 0)
            .checking(is_checking);
        let pool = GraphPool::new(Arc::new(callbacks), options)?;
        out.set(POOLS.add(graphmem_pool { pool, scope: Arc::new(PoolScope::new()) }))
    })
}

/// Its plans and backings go on working. Destroying the last of them all calls back: it waits for
/// their work and gives everything back, live buffers included. A callback that fails then is tried
/// once more, and after that its memory is leaked and logged.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_pool_destroy(pool: *mut graphmem_pool) -> graphmem_status {
    guard(|| {
        let scope = find_pool(pool)?.scope.clone();
        scope.drop_user(POOLS.remove(pool)?);
        Ok(())
    })
}

/// As graphmem_allocator_get. Calls back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_pool_get(
    pool: *const graphmem_pool,
    key: u32,
    value: *mut u64,
) -> graphmem_status {
    calling_back(pool, |pool| output!(value).set(keys::get(pool.pool(), key)?))
}

/// As graphmem_allocator_set. Calls back.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_pool_set(
    pool: *mut graphmem_pool,
    key: u32,
    value: u64,
) -> graphmem_status {
    calling_back(pool, |pool| keys::set(pool.pool(), key, value))
}

/// As graphmem_allocator_trim. Calls back.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_pool_trim(pool: *mut graphmem_pool) -> graphmem_status {
    calling_back(pool, |pool| Ok(pool.pool().trim()?))
}

/// As graphmem_allocator_check. Calls back.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_pool_check(pool: *mut graphmem_pool) -> graphmem_status {
    calling_back(pool, |pool| Ok(pool.check()?))
}

/// Tells whether an address is the pool's, and whether it is live.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_pool_find(
    pool: *const graphmem_pool,
    address: u64,
    found: *mut graphmem_address,
) -> graphmem_status {
    guard(|| {
        let (pool, found) = (find_pool(pool)?, output!(found));
        let (state, bytes) = match pool.pool.find(address) {
            AddressState::Live(bytes) => (GRAPHMEM_ADDRESS_LIVE, bytes),
            AddressState::NotLive(bytes) => (GRAPHMEM_ADDRESS_NOT_LIVE, bytes.unwrap_or(0..0)),
            _ => (GRAPHMEM_ADDRESS_FOREIGN, 0..0),
        };
        found.set(graphmem_address { start: bytes.start, size: bytes.end - bytes.start, state })
    })
}

/// Allocates outside any plan, for the work that follows on `queue`, as hipMallocAsync does. `options`
/// may be null. A size of 0 gives 0, which may be freed. Calls back. May wait, if it needs memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_pool_malloc_eager(
    pool: *mut graphmem_pool,
    queue: *const graphmem_queue,
    size: u64,
    options: *const graphmem_buffer_options,
    address: *mut u64,
) -> graphmem_status {
    calling_back(pool, |pool| {
        let address = output!(address);
        // SAFETY: the header asks for valid options.
        let alloc = unsafe { to_alloc(size, options) }?;
        // SAFETY: and for a valid queue.
        address.set(pool.malloc_eager(unsafe { to_queue(queue) }, alloc)?)
    })
}

/// Frees the live buffer at `address`. Its memory is reused only after its launch, and after the work
/// now on `queue`. Calls back. May wait, for that launch, if `queue` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_pool_free(
    pool: *mut graphmem_pool,
    queue: *const graphmem_queue,
    address: u64,
) -> graphmem_status {
    // SAFETY: the header asks for a valid queue.
    calling_back(pool, |pool| Ok(pool.free(unsafe { to_queue(queue) }, address)?))
}
