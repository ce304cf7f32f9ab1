//! The execs that are served, by the handle that the program has.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use graphmem::native::RawExec;
use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::served::{ServedContext, ServedExec};

const SLOTS: usize = 4096;

pub(crate) struct ExecTable {
    by_handle: RwLock<FxHashMap<RawExec, Arc<ServedExec>>>,
    /// How many of the handles hash to each slot. So most of the vendor's own need no lock.
    counts: [AtomicU32; SLOTS],
}

impl ExecTable {
    pub(crate) const fn new() -> Self {
        Self {
            by_handle: RwLock::new(FxHashMap::with_hasher(FxBuildHasher)),
            counts: [const { AtomicU32::new(0) }; SLOTS],
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, handle: RawExec) -> Option<Arc<ServedExec>> {
        if self.count(handle).load(Relaxed) == 0 {
            return None;
        }
        self.by_handle.read().get(&handle).filter(|served| !served.is_stale()).cloned()
    }

    /// Returns any that had this handle before.
    pub(crate) fn insert(&self, handle: RawExec, served: ServedExec) -> Option<Arc<ServedExec>> {
        let mut by_handle = self.by_handle.write();
        let displaced = by_handle.insert(handle, Arc::new(served));
        if displaced.is_none() {
            self.count(handle).fetch_add(1, Relaxed);
        }
        displaced
    }

    pub(crate) fn remove(&self, handle: RawExec) -> Option<Arc<ServedExec>> {
        let removed = self.by_handle.write().remove(&handle)?;
        self.count(handle).fetch_sub(1, Relaxed);
        Some(removed)
    }

    /// Removes those of these allocators.
    pub(crate) fn remove_all(&self, of: impl Fn(&ServedContext) -> bool) -> Vec<Arc<ServedExec>> {
        let mut removed = Vec::new();
        for (handle, served) in self.by_handle.write().extract_if(|_, it| of(&it.allocator)) {
            self.count(handle).fetch_sub(1, Relaxed);
            removed.push(served);
        }
        removed
    }

    pub(crate) fn has_any_of(&self, allocator: &Arc<ServedContext>) -> bool {
        self.by_handle.read().values().any(|it| Arc::ptr_eq(&it.allocator, allocator))
    }

    #[inline]
    fn count(&self, handle: RawExec) -> &AtomicU32 {
        &self.counts[FxBuildHasher.hash_one(handle) as usize % SLOTS]
    }
}
