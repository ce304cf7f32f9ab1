//! Testing a runtime's primitives against what the pool relies on, with no kernel.

mod bench;
mod events;
mod gate;
mod mappings;

use self::bench::Bench;
use super::pool::{GraphPoolOptions, check_sizes};
use crate::backend::{RawStream, VirtualMemory};
use crate::{Error, Result};

/// What [`check_memory`] needs of a runtime beyond its [`VirtualMemory`].
///
/// # Safety
///
/// An implementation must behave as each method says.
pub unsafe trait CheckRig {
    /// Two idle streams of the device that do not wait for each other, and outlast the check.
    fn streams(&self) -> [RawStream; 2];

    /// Enqueues a copy. Either end may be plain host memory. If neither is, it does not block.
    ///
    /// # Safety
    ///
    /// Both ranges stay valid until the stream has done it.
    unsafe fn copy(&self, stream: RawStream, to: u64, from: u64, size: u64) -> Result<()>;

    /// Enqueues a host function, as `hipLaunchHostFunc` does. Later work on the stream waits for it.
    fn call(&self, stream: RawStream, function: Box<dyn FnOnce() + Send>) -> Result<()>;
}

/// Tests `memory` for a pool with these options, and names the first rule that it breaks. A call's own failure passes through.
///
/// It takes about a second, or five more to report a call that blocks. It uses four pages, and asks
/// for far too much unless the largest chunk forbids that. A fault that makes a copy crash, such as a
/// mapping with no access, crashes here too.
pub fn check_memory(
    memory: &dyn VirtualMemory,
    options: GraphPoolOptions,
    rig: &dyn CheckRig,
) -> Result<()> {
    check_sizes(memory)?;
    for check in [mappings::check, events::check] {
        let mut bench = Bench::new(memory, options, rig);
        let outcome = check(&mut bench);
        let cleared = bench.clear();
        outcome.and(cleared)?;
    }
    Ok(())
}

fn require(holds: bool, rule: &str) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::invalid("memory calls", format!("they break the rule that {rule}")))
}
