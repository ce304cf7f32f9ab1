//! The counters and settings of an allocator or a pool.

use std::time::Duration;

use library::pool::Pool;

use crate::status::{CallResult, Failure, invalid};

/// Bytes under at least one graph or live buffer: hipGraphMemAttrUsedMemCurrent.
pub const GRAPHMEM_MAPPED: u32 = 1;
/// Bytes held by unfinished launches, live buffers and pinned execs.
pub const GRAPHMEM_IN_USE: u32 = 2;
/// The most that GRAPHMEM_IN_USE has been: hipGraphMemAttrUsedMemHigh. Set it to 0 to reset it.
pub const GRAPHMEM_PEAK_IN_USE: u32 = 3;
/// Bytes held from the driver: hipGraphMemAttrReservedMemCurrent.
pub const GRAPHMEM_RESERVED: u32 = 4;
/// The most that GRAPHMEM_RESERVED has been. Set it to 0 to reset it.
pub const GRAPHMEM_PEAK_RESERVED: u32 = 5;
/// Bytes of addresses held from the driver.
pub const GRAPHMEM_ADDRESS_SPACE: u32 = 6;
/// Bytes of live buffers whose execs are all destroyed.
pub const GRAPHMEM_LEAKED: u32 = 7;
/// The unit in which memory is mapped, in bytes.
pub const GRAPHMEM_PAGE_SIZE: u32 = 8;
/// Setting: the most bytes to hold from the driver. UINT64_MAX at first.
pub const GRAPHMEM_BUDGET: u32 = 32;
/// Setting: the most idle bytes to keep once they are seen to be idle. UINT64_MAX at first.
pub const GRAPHMEM_RELEASE_THRESHOLD: u32 = 33;
/// Setting: how many microseconds a first launch may wait for earlier work on its stream, when that
/// spares the pool from growing. A second at first.
pub const GRAPHMEM_PATIENCE_US: u32 = 34;

fn unknown_key(key: u32) -> Failure {
    invalid(format!("{key} is not one of an allocator's keys for this call"))
}

pub(crate) fn get(pool: &Pool, key: u32) -> CallResult<u64> {
    Ok(match key {
        GRAPHMEM_MAPPED => pool.counters()?.mapped,
        GRAPHMEM_IN_USE => pool.counters()?.in_use,
        GRAPHMEM_PEAK_IN_USE => pool.counters()?.peak_in_use,
        GRAPHMEM_RESERVED => pool.counters()?.reserved,
        GRAPHMEM_PEAK_RESERVED => pool.counters()?.peak_reserved,
        GRAPHMEM_ADDRESS_SPACE => pool.counters()?.address_space,
        GRAPHMEM_LEAKED => pool.leaks().iter().map(|buffer| buffer.size).sum(),
        GRAPHMEM_PAGE_SIZE => pool.page_size(),
        GRAPHMEM_BUDGET => pool.options().get_budget(),
        GRAPHMEM_RELEASE_THRESHOLD => pool.options().get_release_threshold(),
        GRAPHMEM_PATIENCE_US => pool.options().get_patience().as_micros() as u64,
        _ => return Err(unknown_key(key)),
    })
}

pub(crate) fn set(pool: &Pool, key: u32, value: u64) -> CallResult {
    match key {
        GRAPHMEM_PEAK_IN_USE | GRAPHMEM_PEAK_RESERVED if value != 0 => {
            return Err(invalid("a peak can be set only to 0"));
        }
        GRAPHMEM_PEAK_IN_USE => pool.reset_peak_in_use()?,
        GRAPHMEM_PEAK_RESERVED => pool.reset_peak_reserved()?,
        GRAPHMEM_BUDGET => pool.change_options(|old| old.budget(value))?,
        GRAPHMEM_RELEASE_THRESHOLD => pool.change_options(|old| old.release_threshold(value))?,
        GRAPHMEM_PATIENCE_US => {
            pool.change_options(|old| old.patience(Duration::from_micros(value)))?
        }
        _ => return Err(unknown_key(key)),
    }
    Ok(())
}
