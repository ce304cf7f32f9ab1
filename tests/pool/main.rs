//! The pool by itself, on the simulated device.

mod budget;
#[path = "../support/counting.rs"]
mod counting;
mod failures;
mod keeping;
mod sharing;
#[path = "../sim/mod.rs"]
mod sim;
mod threads;

use graphmem::pool;
use sim::Sim;

/// Beside its own assertions, every case must break no rule of the device and leave nothing behind.
fn on(sim: Sim, case: impl FnOnce(&Sim)) {
    case(&sim);
    sim.audit().unwrap();
    assert_eq!(sim.close(), [""; 0]);
}
