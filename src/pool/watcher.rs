//! What the checking mode must hear of the calls that are made on the pool itself.

use std::sync::{Arc, Weak};

use super::Pool;

/// Each method is called with no lock of the pool's held, and may call the pool.
pub(crate) trait Watcher: Send + Sync {
    /// The pool is about to give back what it can.
    fn before_release(&self);

    /// Live buffers have memory again.
    fn after_resume(&self);
}

impl Pool {
    #[allow(dead_code, reason = "the tests also build the pool without its clients")]
    pub(crate) fn set_watcher(&self, watcher: Weak<dyn Watcher>) {
        self.shared().lock().watcher = Some(watcher);
    }

    pub(super) fn tell_watcher(&self, news: impl FnOnce(&dyn Watcher)) {
        let watcher: Option<Arc<_>> = self.shared().lock().watcher.as_ref().and_then(Weak::upgrade);
        if let Some(watcher) = watcher {
            news(&*watcher);
        }
    }
}
