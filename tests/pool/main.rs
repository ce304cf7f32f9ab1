//! The pool: by itself on the simulated device, with failing calls, and under the fuzz harnesses.

mod budget;
mod clockwork;
mod commons;
#[path = "../support/counting.rs"]
mod counting;
mod eager;
#[cfg(feature = "trace")]
mod eager_models;
mod eager_steps;
mod failures;
mod faults;
mod fuzzing;
mod keeping;
mod outputs;
#[path = "../../kernels/pattern.rs"]
mod pattern;
mod pause;
mod registration;
#[cfg(feature = "trace")]
mod series_models;
mod sharing;
#[path = "../sim/mod.rs"]
mod sim;
mod threads;
mod unaliased;
mod wandering;
mod warm_launch;

// Only the pool's own crate can call its validator, so the simulated device gets the pool's source.
#[allow(dead_code, unreachable_pub, reason = "the pool is a private module here")]
#[path = "../../src/pool/mod.rs"]
mod pool;
#[path = "../../src/sync/mod.rs"]
mod sync;
#[allow(dead_code, reason = "the pool uses part of it")]
#[path = "../../src/unwind.rs"]
mod unwind;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fuzzing::harness;
use graphmem::{Error, Result, backend, hip_code, plan};
use sim::Sim;

/// Beside its own assertions, every case must break no rule of the device and leave nothing behind.
fn on(sim: Sim, case: impl FnOnce(&Sim)) {
    case(&sim);
    sim.audit().unwrap();
    assert_eq!(sim.close(), [""; 0]);
}

/// A simulated device, and the number of its calls so far that `is_counted`.
fn counting_sim(is_counted: fn(backend::Call) -> bool) -> (Sim, Arc<AtomicU64>) {
    let calls = Arc::new(AtomicU64::new(0));
    let counted = calls.clone();
    let sim = Sim::with_hook(move |call| {
        counted.fetch_add(u64::from(is_counted(call)), Relaxed);
        Ok(())
    });
    (sim, calls)
}
