//! A heap that holds its memory until it is destroyed.

use super::Heap;
use crate::plan::{Plan, Policy};
use crate::pool::{Backing, BackingOptions, LaunchOptions, Pool, Queue};
use crate::unwind::log;
use crate::{Error, Result};

const CONTEXT_IS_DESTROYED: i32 = 709;

/// A heap that lasts across launches, on a pool's memory and within its budget.
///
/// To the pool it is a live buffer, so no steal or trim moves it. The pool cannot see which kernels
/// use it, so destroying or dropping it waits for the whole device. It outlives a device reset.
#[derive(Debug)]
pub struct LastingHeap {
    pool: Pool,
    heap: Heap,
    /// It keeps the addresses from any other buffer, so a second free finds nothing. None once destroyed.
    backing: Option<Backing>,
}

impl LastingHeap {
    /// Takes `size` bytes from the pool. `empty` must zero the heap's
    /// [`metadata_bytes`](Heap::metadata_bytes), and return only when that is done.
    pub fn new(pool: &Pool, size: u64, empty: impl FnOnce(Heap) -> Result<()>) -> Result<Self> {
        Heap::check_size(size)?;
        let reservation = pool.reserve(size)?;
        let heap = Heap::new(reservation.addresses().start, size)?;
        let mut plan = Plan::new(pool.page_size(), Policy::Packed)?;
        let buffer = plan.add_alloc_at(&[], heap.base(), size)?;
        // ROCm can neither set nor copy across two mappings.
        plan.keep_whole(buffer.node)?;
        let backing =
            pool.back(plan.layout()?, &[reservation], BackingOptions::new().for_a_heap())?;
        // On the caller's queue no event is recorded, so none is left for a device reset to destroy.
        backing.launch(Queue::CALLER, LaunchOptions::new(), || Ok(()))?;
        let lasting = Self { pool: pool.clone(), heap, backing: Some(backing) };
        empty(heap).map(|()| lasting)
    }

    /// The handle that kernels take.
    pub fn heap(&self) -> Heap {
        self.heap
    }

    /// Waits for the device, and gives the memory back to the pool. Dropping does the same, but
    /// cannot report a failure. After one, the heap is intact; after success, this does nothing.
    pub fn destroy(&mut self) -> Result<()> {
        if self.backing.is_some() {
            match self.pool.synchronize_device() {
                // A reset has ended all work, and left the pool's memory alone.
                Err(error) if error.hip_code() == CONTEXT_IS_DESTROYED => {}
                waited => waited?,
            }
            match self.pool.free(Queue::CALLER, self.heap.base()) {
                Ok(()) | Err(Error::NotLive { .. }) => self.backing = None,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Drop for LastingHeap {
    fn drop(&mut self) {
        if let Err(error) = self.destroy().or_else(|_| self.destroy()) {
            log!(warn, %error, "a heap stays live until its pool is gone");
        }
    }
}
