//! The pool's one lock, with what every handle of the pool shares.

use std::sync::Arc;

use super::fences::EventStock;
use super::{Fence, PoolOptions, PoolState};
use crate::Result;
use crate::backend::VirtualMemory;
use crate::sync::{self, Condvar, Mutex, MutexGuard};
use crate::unwind::log;

pub(super) struct SharedPool {
    memory: Arc<dyn VirtualMemory>,
    events: Arc<EventStock>,
    state: Mutex<PoolState>,
    changed: Condvar,
}

impl SharedPool {
    pub(super) fn new(memory: Arc<dyn VirtualMemory>, options: PoolOptions) -> Self {
        let mut state = PoolState {
            page_size: memory.page_size(),
            largest_chunk: memory.largest_chunk(),
            can_alias: memory.can_alias(),
            ..PoolState::default()
        };
        state.set_options(options);
        Self {
            events: EventStock::new(memory.clone()),
            memory,
            state: sync::mutex_with(state, PoolState::validate),
            changed: Condvar::new(),
        }
    }

    pub(super) fn memory(&self) -> &dyn VirtualMemory {
        &*self.memory
    }

    pub(super) fn events(&self) -> &Arc<EventStock> {
        &self.events
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock()
    }

    /// Lets go of the lock until a claim, a turn or a sweep ends.
    pub(super) fn wait_for_change<'a>(
        &self,
        state: MutexGuard<'a, PoolState>,
    ) -> MutexGuard<'a, PoolState> {
        self.changed.wait(state)
    }

    pub(super) fn announce_change(&self) {
        self.changed.notify_all();
    }

    fn shut_down(&self) -> Result<()> {
        let eager_buffers = self.lock().arena.buffers().count();
        if eager_buffers > 0 {
            log!(warn, eager_buffers, "never freed");
            self.memory.synchronize()?;
        }
        let mut state = self.lock();
        state.free_all_eager_buffers();
        let (fences, leaks) = (state.open_fences(), state.leaks());
        drop(state);
        // Each one: a fence's event may lie behind that of another which covers its work.
        fences.iter().try_for_each(Fence::wait)?;
        for buffer in &leaks {
            log!(warn, %buffer, "never freed");
        }
        if !leaks.is_empty() {
            // Kernels that the pool never saw may be using them.
            self.memory.synchronize()?;
        }
        self.lock().free_all_buffers();
        self.poll_and_retire()?.shed(0);
        self.sweep()?;
        self.close_imports()
    }
}

impl Drop for SharedPool {
    fn drop(&mut self) {
        // If the driver keeps failing, leaking is the only safe course.
        if let Err(error) = self.shut_down().or_else(|_| self.shut_down()) {
            log!(warn, %error, "a pool's memory is leaked");
        }
    }
}

impl PoolState {
    pub(super) fn options(&self) -> PoolOptions {
        PoolOptions::new()
            .budget(self.pages.budget())
            .release_threshold(self.pages.release_threshold())
            .patience(self.patience)
    }

    pub(super) fn set_options(&mut self, options: PoolOptions) {
        if options.get_budget() > self.pages.budget() {
            self.forget_cramping();
        }
        self.pages.set_budget(options.get_budget(), options.get_release_threshold());
        self.patience = options.get_patience();
    }
}
