//! The models. Each asserts the set of outcomes too, which shows that loom reached every side of its race.
//!
//! In all of them no chunk may serve two unordered launches, nothing may be unmapped under running
//! work, no driver call may be made under a lock, the counters must balance, and nothing may deadlock
//! or outlive the pool.

pub(crate) mod lifetimes;
pub(crate) mod pressure;
pub(crate) mod steals;
