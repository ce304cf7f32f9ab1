//! The physical memory of placeholders.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::Result;
use crate::backend::{Execution, RawChunk};

/// Placeholders of one sort and size share a chunk.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Sort {
    /// For an open region, or a loan.
    Writable,
    /// Under a sealed region's escaping buffers.
    ReadOnly,
    /// For the one mapping at this address.
    Private(u64),
}

impl Sort {
    fn counted(self, size: u64) -> u64 {
        if self == Self::Writable { 0 } else { size }
    }
}

pub(super) struct Chunks {
    backend: Arc<dyn Execution>,
    /// By sort and size: the chunk, and how often it is mapped.
    all: Mutex<HashMap<(Sort, u64), (RawChunk, usize)>>,
    counted_bytes: AtomicU64,
}

impl Chunks {
    pub(super) fn new(backend: Arc<dyn Execution>) -> Self {
        Self { backend, all: Mutex::default(), counted_bytes: AtomicU64::new(0) }
    }

    /// The bytes of those that outlast the building of their graphs.
    pub(super) fn counted_bytes(&self) -> u64 {
        self.counted_bytes.load(Relaxed)
    }

    pub(super) fn take(&self, sort: Sort, size: u64) -> Result<RawChunk> {
        let mut all = self.all.lock();
        let (chunk, mappings) = match all.entry((sort, size)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let chunk = self.backend.create(size)?;
                self.counted_bytes.fetch_add(sort.counted(size), Relaxed);
                entry.insert((chunk, 0))
            }
        };
        *mappings += 1;
        Ok(*chunk)
    }

    pub(super) fn put_back(&self, sort: Sort, size: u64) {
        if let Entry::Occupied(mut entry) = self.all.lock().entry((sort, size)) {
            entry.get_mut().1 -= 1;
            let (chunk, mappings) = *entry.get();
            // A chunk that the driver will not take back stays listed, for the next placeholder.
            // SAFETY: it has this size, and no mapping is left.
            if mappings == 0 && unsafe { self.backend.release(chunk, size) }.is_ok() {
                entry.remove();
                self.counted_bytes.fetch_sub(sort.counted(size), Relaxed);
            }
        }
    }
}
