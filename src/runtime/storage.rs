//! One allocation that is not graph memory, and the work that uses it.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::Address;
use super::graveyard::{Graveyard, Remains};
use super::host_call::in_host_fn;
use crate::backend::MemoryKind;
use crate::memory::Bounds;
use crate::pool::{Fence, Fences, Queue};
use crate::{Error, Result};

/// Where memory came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryClass {
    /// [`Device::alloc`](super::Device::alloc).
    Device,
    /// [`Device::alloc_pitched`](super::Device::alloc_pitched), with its declared extent.
    #[non_exhaustive]
    Pitched {
        /// The bytes from one row to the next.
        pitch: u64,
        /// The bytes of a row that were asked for.
        width: u64,
        /// The rows in a slice.
        height: u64,
        /// The number of slices.
        depth: u64,
    },
    /// [`Device::alloc_host`](super::Device::alloc_host).
    Host,
    /// [`Device::alloc_managed`](super::Device::alloc_managed).
    Managed,
    /// [`Stream::malloc_async`](super::Stream::malloc_async), outside a capture.
    StreamOrdered,
    /// A graph's alloc node.
    Graph,
    /// [`Stream::malloc_eager`](super::Stream::malloc_eager) outside a capture, or an
    /// [`Import`](crate::sharing::Import).
    Eager,
}

impl MemoryClass {
    pub(super) fn kind(self) -> MemoryKind {
        match self {
            Self::Host => MemoryKind::Host,
            Self::Managed => MemoryKind::Managed,
            _ => MemoryKind::Device,
        }
    }
}

/// The bounds of an allocation or buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// Its first byte.
    pub start: Address,
    /// Its size in bytes.
    pub size: u64,
    /// Where it came from.
    pub class: MemoryClass,
}

impl Extent {
    pub(super) fn of_buffer(bounds: Bounds) -> Self {
        Self { start: Address(bounds.start), size: bounds.size, class: MemoryClass::Graph }
    }

    /// Checks that `len` bytes at `address`, which is inside, do not run past the end.
    pub(super) fn check_contains(&self, address: Address, len: u64) -> Result<()> {
        if len <= self.size - (address.0 - self.start.0) {
            return Ok(());
        }
        Err(Error::OutOfBounds { address: address.0, len, start: self.start.0, size: self.size })
    }
}

#[derive(Default)]
struct Usage {
    /// Calls that are enqueuing work on the storage, and have no fence yet.
    enqueuing: usize,
    fences: Fences,
}

/// It is freed when its owner and every node that names it are gone, and its work has ended.
pub(crate) struct Storage {
    pub(crate) extent: Extent,
    /// For a stream-ordered allocation: before this, its bytes may be another's.
    ready: Fence,
    usage: Mutex<Usage>,
    enqueued: Condvar,
    /// None once the back end has the memory back.
    graveyard: Option<Arc<Graveyard>>,
}

impl Storage {
    pub(super) fn new(extent: Extent, ready: Fence, graveyard: Arc<Graveyard>) -> Arc<Self> {
        let mut usage = Usage::default();
        usage.fences.add(&ready);
        let (usage, enqueued) = (Mutex::new(usage), Condvar::new());
        Arc::new(Self { extent, ready, usage, enqueued, graveyard: Some(graveyard) })
    }

    /// Whether each launch of a graph must be recorded here. For other memory it is enough that the
    /// exec keeps them alive.
    pub(crate) fn tracks_launches(&self) -> bool {
        !matches!(self.extent.class, MemoryClass::Device | MemoryClass::Pitched { .. })
    }

    /// Runs `access` when no work uses the storage, and keeps new work from being enqueued meanwhile.
    ///
    /// A host function cannot wait for the work that it is part of. Its place in that work is its order.
    pub(super) fn when_idle(&self, access: impl FnOnce()) -> Result<()> {
        let mut usage = self.usage.lock();
        while !in_host_fn() {
            self.enqueued.wait_while(&mut usage, |usage| usage.enqueuing > 0);
            if usage.fences.have_passed() {
                break;
            }
            let fences = usage.fences.clone();
            parking_lot::MutexGuard::unlocked(&mut usage, || fences.wait())?;
        }
        access();
        Ok(())
    }

    /// Orders `queue` after all work on the storage, and lets `free` give it to the back end.
    pub(super) fn hand_back(
        &mut self,
        queue: Queue,
        free: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.usage.get_mut().fences.iter().try_for_each(|fence| queue.order_after(fence))?;
        free()?;
        self.graveyard = None;
        Ok(())
    }

    /// Many short-lived streams each leave a fence, which goes only once it is seen to have passed.
    fn poll_if_crowded(&self) -> Result<()> {
        let usage = self.usage.lock();
        if usage.fences.is_crowded() {
            let fences = usage.fences.clone();
            drop(usage);
            fences.poll()?;
        }
        Ok(())
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(graveyard) = &self.graveyard {
            let fences = std::mem::take(&mut self.usage.get_mut().fences);
            graveyard.bury(fences, Remains::Memory(self.extent.class.kind(), self.extent.start.0));
        }
    }
}

/// Runs `enqueue`, and records its fence on each of `storages`.
pub(crate) fn tracked(
    storages: &[Arc<Storage>],
    queue: Queue,
    enqueue: impl FnOnce() -> Result<Fence>,
) -> Result<Fence> {
    for storage in storages {
        queue.order_after(&storage.ready)?;
        storage.poll_if_crowded()?;
    }
    for storage in storages {
        storage.usage.lock().enqueuing += 1;
    }
    let outcome = enqueue();
    for storage in storages {
        let mut usage = storage.usage.lock();
        usage.enqueuing -= 1;
        if let Ok(fence) = &outcome {
            usage.fences.add(fence);
        }
        storage.enqueued.notify_all();
    }
    outcome
}
