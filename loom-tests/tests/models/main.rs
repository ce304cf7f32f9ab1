//! The pool's own source, compiled against loom's locks and run under every interleaving.
//!
//! Each model asserts its set of outcomes, which shows that loom reached every side of its race. In
//! all of them the validator must pass whenever the pool's lock is released, no chunk may serve two
//! unordered launches, nothing may be unmapped under running work, no driver call may be made under
//! a lock, the counters must balance, and nothing may deadlock or outlive the pool.

#![allow(dead_code, unreachable_pub, reason = "the pool is a private module here")]

mod eager;
mod lifetimes;
mod outputs;
mod pauses;
mod planted;
mod pressure;
mod steals;

mod explore;
#[path = "../../../tests/sim/mod.rs"]
mod sim;

// The pool, and what its source names as `crate::`.
#[path = "../../../src/pool/mod.rs"]
mod pool;
mod sync;
#[path = "../../../src/unwind.rs"]
mod unwind;

use graphmem::{Error, Result, backend, hip_code, plan};
