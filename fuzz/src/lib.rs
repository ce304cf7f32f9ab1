//! The harnesses that `cargo test` also runs, built once for all targets.

#[path = "../../tests/fuzzing/harness/mod.rs"]
mod harness;

use graphmem::pool;

pub const LEASES: fn(&[u8]) -> usize = harness::leases;
pub const ORDERINGS: fn(&[u8]) -> usize = harness::orderings;
pub const SEQUENCES: fn(&[u8]) -> usize = harness::sequences;
pub const TRACES: fn(&[u8]) -> usize = harness::traces;
