//! A memory allocator for GPU graphs.

pub mod backend;
mod error;
pub mod plan;
pub mod pool;
mod sync;
#[cfg(feature = "trace")]
pub mod trace;

pub use error::{CaptureError, Error, Result, UpdateFailure, hip_code};
