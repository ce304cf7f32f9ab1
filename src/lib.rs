//! A memory allocator for GPU graphs.

pub mod plan;
#[cfg(feature = "trace")]
pub mod trace;
