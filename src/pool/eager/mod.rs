//! Allocating and freeing outside graphs, in stream order.
//!
//! | Step | In |
//! |---|---|
//! | An allocation on spans that are held or free to retake, and every free: one step under the lock, and at times a poll | `allocate`, `free` |
//! | Any other allocation: new addresses, new spans, and holding them | `grow` |
//! | Another process's memory, as a buffer | `import` |
//! | Counting and trimming eager work's memory apart from the graphs' | `account` |
//!
//! One thread at a time may *grow* the arena. It may wait for the turn and for claims meanwhile, so
//! nobody waits to grow with either.

mod account;
mod allocate;
mod free;
mod grow;
mod import;
mod room;

use std::sync::Arc;

pub use self::account::EagerCounters;
#[allow(unused_imports, reason = "the tests also build the pool without its clients")]
pub(crate) use self::import::{ImportedChunk, ImportedMemory};

/// What an eager allocation asks for.
#[derive(Clone, Default)]
pub(crate) struct EagerRequest {
    /// At least one byte.
    pub(crate) size: u64,
    /// A power of two up to a page, or 0 for none beyond the usual.
    pub(crate) alignment: u64,
    pub(crate) label: Option<Arc<str>>,
    /// The other devices that get access.
    pub(crate) peers: Vec<u32>,
    /// It must have a mapping to itself.
    pub(crate) is_private: bool,
    /// The device cannot set or copy across two mappings.
    pub(crate) needs_one_mapping: bool,
}
