//! Buffers of no bytes. As with the vendors, a capture gives null for one, and adds no node.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether null is some buffer's address. Until it is, freeing it outside a capture is a mistake.
#[derive(Default)]
pub(crate) struct EmptyBuffers(AtomicBool);

impl EmptyBuffers {
    pub(crate) fn allocate(&self) -> u64 {
        self.0.store(true, Relaxed);
        0
    }

    pub(crate) fn owns(&self, address: u64) -> bool {
        address == 0 && self.0.load(Relaxed)
    }
}
