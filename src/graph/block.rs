//! One allocation that is not graph memory, and the work that uses it.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::Address;
use super::graveyard::{Graveyard, Remains};
use super::params::in_host_fn;
use crate::Result;
use crate::backend::MemoryKind;
use crate::pool::{Fence, Fences, Queue};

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

#[derive(Default)]
struct Usage {
    /// Calls that are enqueuing work on the block, and have no fence yet.
    enqueuing: usize,
    fences: Fences,
}

/// It is freed when its owner and every node that names it are gone, and its work has ended.
pub(super) struct Block {
    pub(super) extent: Extent,
    /// For a stream-ordered allocation: before this, its bytes may be another's.
    ready: Fence,
    usage: Mutex<Usage>,
    enqueued: Condvar,
    /// None once the back end has the memory back.
    graveyard: Option<Arc<Graveyard>>,
}

impl Block {
    pub(super) fn new(extent: Extent, ready: Fence, graveyard: Arc<Graveyard>) -> Arc<Self> {
        let mut usage = Usage::default();
        usage.fences.add(&ready);
        let (usage, enqueued) = (Mutex::new(usage), Condvar::new());
        Arc::new(Self { extent, ready, usage, enqueued, graveyard: Some(graveyard) })
    }

    /// Whether each launch of a graph must be recorded here. For other blocks it is enough that the
    /// exec keeps them alive.
    pub(super) fn tracks_launches(&self) -> bool {
        !matches!(self.extent.class, MemoryClass::Device | MemoryClass::Pitched { .. })
    }

    /// Runs `access` when no work uses the block, and keeps new work from being enqueued meanwhile.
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

    /// Orders `queue` after all work on the block, and lets `free` give it to the back end.
    pub(super) fn hand_back(
        &mut self,
        queue: Queue,
        free: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.usage.get_mut().fences.iter().try_for_each(|fence| queue.wait(fence))?;
        free()?;
        self.graveyard = None;
        Ok(())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(graveyard) = &self.graveyard {
            let fences = std::mem::take(&mut self.usage.get_mut().fences);
            graveyard.bury(fences, Remains::Memory(self.extent.class.kind(), self.extent.start.0));
        }
    }
}

/// Runs `enqueue`, and records its fence on every block.
pub(super) fn tracked(
    blocks: &[Arc<Block>],
    queue: Queue,
    enqueue: impl FnOnce() -> Result<Fence>,
) -> Result<Fence> {
    for block in blocks {
        queue.wait(&block.ready)?;
        let crowd = Some(block.usage.lock())
            .filter(|usage| usage.fences.is_crowded())
            .map(|usage| usage.fences.clone());
        crowd.map(|fences| fences.poll()).transpose()?;
    }
    blocks.iter().for_each(|block| block.usage.lock().enqueuing += 1);
    let outcome = enqueue();
    for block in blocks {
        let mut usage = block.usage.lock();
        usage.enqueuing -= 1;
        outcome.iter().for_each(|fence| usage.fences.add(fence));
        block.enqueued.notify_all();
    }
    outcome
}
