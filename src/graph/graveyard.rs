//! Objects that their users have dropped, kept until the work that needs them has ended.

use std::sync::Arc;

use parking_lot::Mutex;

use super::params::in_host_fn;
use crate::Result;
use crate::backend::{Execution, MemoryKind, RawExec, RawModule, RawStream};
use crate::pool::Fences;
use crate::unwind::log;

/// What to do at the end.
pub(super) enum Remains {
    Memory(MemoryKind, u64),
    Module(RawModule),
    Stream(RawStream),
    /// An exec, and what its nodes refer to.
    Exec(RawExec, #[allow(dead_code, reason = "only dropped")] Box<dyn Send>),
    Value(#[allow(dead_code, reason = "only dropped")] Box<dyn Send>),
}

#[derive(Default)]
struct Graves {
    list: Vec<(Fences, Remains)>,
    /// How many the last collection left.
    survivors: usize,
    /// The device is gone, so nobody else will collect.
    closed: bool,
}

pub(super) struct Graveyard {
    pub(super) backend: Arc<dyn Execution>,
    graves: Mutex<Graves>,
}

impl Graveyard {
    pub(super) fn new(backend: Arc<dyn Execution>) -> Arc<Self> {
        Arc::new(Self { backend, graves: Mutex::default() })
    }

    /// `fences` must come after all work that uses the remains.
    pub(super) fn bury(&self, fences: Fences, remains: Remains) {
        let mut graves = self.graves.lock();
        graves.list.push((fences, remains));
        let closed = graves.closed;
        drop(graves);
        if closed {
            self.close();
        }
    }

    /// Releases what is no longer needed. What the driver refuses to take stays for the next time.
    pub(super) fn collect(&self) {
        self.collect_with(Fences::poll);
    }

    /// Collects only when the list has doubled, so that a long queue costs no more for each call.
    pub(super) fn collect_if_grown(&self) {
        let graves = self.graves.lock();
        let grown = graves.list.len() > 2 * graves.survivors + 32;
        drop(graves);
        if grown {
            self.collect();
        }
    }

    /// Waits for all work and releases everything, now and whenever more is buried.
    pub(super) fn close(&self) {
        self.graves.lock().closed = true;
        // This is the last chance, so a driver that fails once gets a second.
        for _ in 0..2 {
            self.collect_with(|fences| fences.wait().map(|()| true));
        }
    }

    fn collect_with(&self, has_ended: impl Fn(&Fences) -> Result<bool>) {
        if in_host_fn() {
            return;
        }
        let mut survivors = Vec::new();
        // Dropping remains may bury more, so the lock is not held and the list is taken again.
        loop {
            let mut list = std::mem::take(&mut self.graves.lock().list);
            if list.is_empty() {
                break;
            }
            list.retain(|(fences, remains)| {
                has_ended(fences) != Ok(true) || self.release(remains).is_err()
            });
            survivors.append(&mut list);
        }
        let mut graves = self.graves.lock();
        graves.survivors = survivors.len();
        graves.list.append(&mut survivors);
    }

    fn release(&self, remains: &Remains) -> Result<()> {
        let backend = &self.backend;
        match *remains {
            // SAFETY: its last owner buried it, and its work has ended.
            Remains::Memory(kind, address) => unsafe { backend.free(kind, address) },
            // SAFETY: as above.
            Remains::Module(module) => unsafe { backend.unload_module(module) },
            // SAFETY: as above; a stream finishes its own work.
            Remains::Stream(stream) => unsafe { backend.destroy_stream(stream) },
            // SAFETY: as above.
            Remains::Exec(exec, _) => unsafe { backend.destroy_exec(exec) },
            Remains::Value(_) => Ok(()),
        }
    }
}

impl Drop for Graveyard {
    fn drop(&mut self) {
        let left = std::mem::take(&mut self.graves.get_mut().list);
        if !left.is_empty() {
            // Work that could not be waited for may still be using them.
            log!(warn, objects = left.len(), "leaked, because the driver keeps failing");
            std::mem::forget(left);
        }
    }
}
