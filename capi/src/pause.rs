//! Giving all memory back for a while.

use library::pool::{LiveData, Pool};

use crate::allocator::{find, graphmem_allocator};
use crate::arguments::output;
use crate::pool::{calling_back, graphmem_pool};
use crate::status::{CallResult, graphmem_status, guard, invalid};

/// The data in live buffers goes to the host's memory, and comes back at the resume.
pub const GRAPHMEM_LIVE_DATA_SAVE: u32 = 0;
/// It is lost. The buffers stay live, with any contents. Lasting heaps are saved even so.
pub const GRAPHMEM_LIVE_DATA_DISCARD: u32 = 1;

/// What a pause did, in bytes.
#[derive(Debug)]
#[repr(C)]
pub struct graphmem_paused {
    /// Device memory that went back to the driver.
    pub released: u64,
    /// Device memory that stays: what is pinned or exported, and any that the driver would not take.
    pub kept: u64,
    /// Data that went to the host.
    pub saved: u64,
}

fn pause(pool: &Pool, live_data: u32) -> CallResult<graphmem_paused> {
    let paused = pool.pause(match live_data {
        GRAPHMEM_LIVE_DATA_SAVE => LiveData::Save,
        GRAPHMEM_LIVE_DATA_DISCARD => LiveData::Discard,
        _ => return Err(invalid(format!("{live_data} is not a GRAPHMEM_LIVE_DATA_ value"))),
    })?;
    Ok(graphmem_paused { released: paused.released, kept: paused.kept, saved: paused.saved })
}

/// Waits for the whole device, which no stream may be capturing on, and gives back all memory that is
/// neither pinned nor exported. `live_data` is a GRAPHMEM_LIVE_DATA_ value. Until the resume, launches
/// and eager allocations give 401, and your own work must not touch a live buffer. Frees still work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_allocator_pause(
    allocator: *mut graphmem_allocator,
    live_data: u32,
    paused: *mut graphmem_paused,
) -> graphmem_status {
    guard(|| {
        let (allocator, paused) = (find(allocator)?, output!(paused));
        paused.set(pause(allocator.pool(), live_data)?)
    })
}

/// Takes the memory again, at the same addresses and with the saved data. After a trim meanwhile, it
/// takes only that of live buffers. If it fails, the allocator is still paused and has lost nothing.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_allocator_resume(allocator: *mut graphmem_allocator) -> graphmem_status {
    guard(|| Ok(find(allocator)?.pool().resume()?))
}

/// As graphmem_allocator_pause. Calls back. May wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_pool_pause(
    pool: *mut graphmem_pool,
    live_data: u32,
    paused: *mut graphmem_paused,
) -> graphmem_status {
    calling_back(pool, |pool| output!(paused).set(pause(pool.pool(), live_data)?))
}

/// As graphmem_allocator_resume. Calls back.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_pool_resume(pool: *mut graphmem_pool) -> graphmem_status {
    calling_back(pool, |pool| Ok(pool.pool().resume()?))
}
