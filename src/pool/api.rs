//! The pool as its users see it.

use std::fmt;
use std::sync::Arc;

use super::backings::LeasePurpose;
use super::shared::SharedPool;
use super::{Counters, Fence, Holder, LaunchOptions, PoolOptions, Queue};
use crate::Result;
use crate::backend::VirtualMemory;
use crate::plan::Buffer;
use crate::unwind::log;

/// The graph memory of one device. Clones refer to the same pool.
///
/// When the pool and all its backings and reservations are gone, it waits for their work and gives
/// everything back, live buffers included.
#[derive(Clone)]
pub struct Pool(Arc<SharedPool>);

impl Pool {
    /// An empty pool.
    pub fn new(memory: Arc<dyn VirtualMemory>, options: PoolOptions) -> Self {
        Self(Arc::new(SharedPool::new(memory, options)))
    }

    pub(super) fn shared(&self) -> &Arc<SharedPool> {
        &self.0
    }

    /// The unit in which memory is mapped.
    pub fn page_size(&self) -> u64 {
        self.0.memory().page_size()
    }

    /// Calls `enqueue` to put work on `queue` that uses or frees live buffers, as `options` names
    /// them. The rules are those of [`Backing::launch`](super::Backing::launch).
    pub fn visit(
        &self,
        queue: Queue,
        options: LaunchOptions<'_>,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<Fence> {
        self.0.with_lease(LeasePurpose::Visit, queue, options, enqueue)
    }

    /// Frees the live buffer at `address`, a graph's or an eager one. Its memory is reused only after
    /// its launch, and after the work now on `queue`.
    pub fn free(&self, queue: Queue, address: u64) -> Result<()> {
        if let Some(outcome) = self.free_if_eager(queue, address) {
            return outcome;
        }
        let addresses = [address];
        let options = LaunchOptions::new().frees(&addresses);
        self.0.with_lease(LeasePurpose::Free, queue, options, || Ok(())).map(drop)
    }

    /// The graph's live buffer that contains `address`.
    pub fn live_buffer(&self, address: u64) -> Result<Buffer> {
        self.0.lock().live_buffer(address)
    }

    /// The live buffers whose graphs are all destroyed, by address. Only a free can end them.
    pub fn leaks(&self) -> Vec<Buffer> {
        self.0.lock().leaks()
    }

    /// Who has the pool's memory, largest first, with all finished work taken into account. Their
    /// bytes add up to [`Counters::reserved`].
    pub fn report(&self) -> Result<Vec<Holder>> {
        self.collect()?;
        Ok(self.0.lock().holders())
    }

    /// The counters, with all finished work taken into account.
    pub fn counters(&self) -> Result<Counters> {
        self.collect()?;
        let state = self.0.lock();
        let (in_use, reserved) = (state.pages.bytes_in_use(), state.pages.reserved_with_overhead());
        Ok(Counters {
            mapped: state.pages.used_bytes() - state.idle_bytes_of_spans_alone(),
            in_use,
            // A launch raises the peaks only once it has succeeded.
            peak_in_use: state.pages.peak_in_use().max(in_use),
            reserved,
            peak_reserved: state.pages.peak_reserved().max(reserved),
            address_space: state.addresses.reserved_bytes(),
        })
    }

    /// Lowers the peak of memory in use to what is in use now.
    pub fn reset_peak_in_use(&self) -> Result<()> {
        self.0.poll_and_retire()?.pages.reset_peak_in_use();
        Ok(())
    }

    /// Lowers the peak of reserved memory to what is reserved now.
    pub fn reset_peak_reserved(&self) -> Result<()> {
        self.collect()?;
        self.0.lock().pages.reset_peak_reserved();
        Ok(())
    }

    /// The settings in force.
    pub fn options(&self) -> PoolOptions {
        self.0.lock().options()
    }

    /// Changes the settings, and releases the idle memory that they do not allow.
    /// Memory in use stays, even above a new budget.
    pub fn set_options(&self, options: PoolOptions) -> Result<()> {
        self.change_options(|_| options)
    }

    /// As [`Self::set_options`], in one step with reading them. `change` runs under the pool's lock.
    /// It is here for the C ABI, and is no part of the stable API.
    #[doc(hidden)]
    pub fn change_options(&self, change: impl FnOnce(PoolOptions) -> PoolOptions) -> Result<()> {
        self.tell_watcher(|it| it.before_release());
        let mut state = self.0.poll_and_retire()?;
        let options = change(state.options());
        state.set_options(options);
        state.shed_surplus();
        drop(state);
        self.0.limit_overhead();
        // The settings are in force, so this call has not failed. What stays is swept later.
        let _ = self.0.sweep();
        Ok(())
    }

    /// Takes back what finished work and destroyed graphs held, and applies the release threshold.
    /// Cold launches and queries do this too. It does not wait for work.
    pub fn collect(&self) -> Result<()> {
        self.0.poll_and_retire()?.shed_surplus();
        self.0.limit_overhead();
        self.0.sweep()
    }

    /// Gives all idle memory back to the driver. Live buffers, pinned graphs, and graphs that are
    /// queued or running keep theirs. Addresses do not change.
    pub fn trim(&self) -> Result<()> {
        self.tell_watcher(|it| it.before_release());
        let mut state = self.0.poll_and_retire()?;
        let bytes = state.pages.idle_bytes();
        state.shed(0);
        state.forget_cramping();
        state.forget_idle_slumber();
        state.forget_bare_spans();
        state.retire();
        drop(state);
        self.0.release_overhead();
        self.0.sweep_doomed()?;
        self.0.close_imports()?;
        log!(debug, bytes, "trim");
        Ok(())
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.options()).finish()
    }
}
