//! What `src/sync.rs` gives the pool, made of loom's types.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use loom::thread::{self, ThreadId};

thread_local! {
    /// Who has each lock that is held. All of a model's threads run on one real thread.
    static HOLDERS: RefCell<Vec<ThreadId>> = const { RefCell::new(Vec::new()) };
}

/// Whether the calling thread has one of the pool's locks.
pub(crate) fn holds_a_lock() -> bool {
    HOLDERS.with_borrow(|holders| holders.contains(&thread::current().id()))
}

struct Holder(ThreadId);

impl Drop for Holder {
    fn drop(&mut self) {
        HOLDERS.with_borrow_mut(|holders| {
            let position = holders.iter().position(|holder| *holder == self.0);
            holders.swap_remove(position.expect("it was listed"));
        });
    }
}

pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

pub(crate) struct MutexGuard<'a, T>(loom::sync::MutexGuard<'a, T>, Holder);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let (guard, holder) = (self.0.lock().unwrap(), thread::current().id());
        HOLDERS.with_borrow_mut(|holders| holders.push(holder));
        MutexGuard(guard, Holder(holder))
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

pub(crate) struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(loom::sync::Condvar::new())
    }

    pub(crate) fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        MutexGuard(self.0.wait(guard.0).unwrap(), guard.1)
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}
