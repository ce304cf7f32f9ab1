//! The planner and its traces. They need no device.

mod captures;
mod check;
#[path = "../support/counting.rs"]
mod counting;
mod errors;
mod explain;
mod footprint;
mod heuristics;
#[cfg(feature = "trace")]
mod models;
mod order;
mod serving;
mod support;
#[cfg(feature = "trace")]
mod traces;
