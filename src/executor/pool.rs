//! One device's graph memory, over the runtime's own primitives.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::backend::VirtualMemory;
use crate::memory::{Bounds, DeviceFacts, DeviceMemory};
use crate::plan::{Plan, Policy};
use crate::pool::{Pool, PoolOptions, Queue};
use crate::{Alloc, Error, Result};

/// What a [`GraphPool`] must know of its device, and how its graphs behave.
#[derive(Clone, Copy, Debug)]
pub struct GraphPoolOptions {
    policy: Policy,
    lenient_frees: bool,
    checking: bool,
    pub(super) facts: DeviceFacts,
}

impl Default for GraphPoolOptions {
    fn default() -> Self {
        let facts = DeviceFacts {
            ordinal: 0,
            device_count: 1,
            needs_whole_escapes: false,
            has_rdma_chunks: false,
        };
        Self { policy: Policy::Packed, lenient_frees: false, checking: false, facts }
    }
}

impl GraphPoolOptions {
    /// The only device, with [`Policy::Packed`] and strict frees.
    pub fn new() -> Self {
        Self::default()
    }

    /// How a graph's buffers share memory. On a device that cannot alias, `Packed` means `Unaliased`.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Makes it harmless to free a buffer that is not live, as a garbage collector may.
    #[must_use]
    pub fn lenient_frees(self, lenient_frees: bool) -> Self {
        Self { lenient_frees, ..self }
    }

    /// Turns on the checking mode, which is slow, shares no memory within a graph, and needs the
    /// device's copies to and from the host. A launch, a free or [`GraphPool::check`] then gives
    /// [`Error::Corrupted`] for an overrun, or a write to a buffer that [`GraphPool::free`] has freed.
    #[must_use]
    pub fn checking(self, checking: bool) -> Self {
        Self { checking, ..self }
    }

    /// The device's number, and how many there are. A buffer's peers are checked against that.
    #[must_use]
    pub fn device(self, ordinal: u32, device_count: u32) -> Self {
        Self { facts: DeviceFacts { ordinal, device_count, ..self.facts }, ..self }
    }

    /// Says that the device cannot set or copy across two mappings. Buffers that escape, and those
    /// named in [`PoolPlan::set_uses`](super::PoolPlan::set_uses), then lie in one.
    #[must_use]
    pub fn whole_transfers(self, needs_whole_escapes: bool) -> Self {
        Self { facts: DeviceFacts { needs_whole_escapes, ..self.facts }, ..self }
    }
}

/// What a pool knows of an address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressState {
    /// It is not the pool's.
    Foreign,
    /// It is reserved for graphs, and only their own launches may use it now. With the bytes of the
    /// escaping buffer around it, if there is one.
    NotLive(Option<Range<u64>>),
    /// It lies in this buffer, which is eager or has escaped a launch, and is not yet freed.
    Live(Range<u64>),
}

/// The graph memory of one device. Clones refer to the same one.
///
/// When it, its plans and its backings are all gone, it waits for their work and gives everything back.
#[derive(Clone)]
pub struct GraphPool(pub(super) Arc<DeviceMemory>);

impl GraphPool {
    /// An empty pool. It makes no call to the device.
    pub fn new(memory: Arc<dyn VirtualMemory>, options: GraphPoolOptions) -> Result<Self> {
        check_sizes(&*memory)?;
        let DeviceFacts { ordinal, device_count: count, .. } = options.facts;
        if ordinal >= count {
            return Err(Error::NoSuchDevice { ordinal, count });
        }
        let policy = match options.policy {
            policy if memory.can_alias() => policy,
            Policy::Packed | Policy::Unaliased => Policy::Unaliased,
            Policy::ExactSize => {
                let reason = "ExactSize maps memory twice, which this device cannot";
                return Err(Error::invalid("policy", reason));
            }
        };
        let device =
            DeviceMemory::new(Pool::new(memory, PoolOptions::new()), policy, options.facts);
        let device = device.with_lenient_frees(options.lenient_frees);
        Ok(Self(Arc::new(device.with_checking(options.checking))))
    }

    /// In the checking mode, reports what finished work has done to live or lately freed buffers.
    pub fn check(&self) -> Result<()> {
        self.0.check()
    }

    /// Its counters, settings and trim.
    pub fn pool(&self) -> &Pool {
        self.0.pool()
    }

    /// Whether `address` is the pool's, and whether it is live. It makes no call to the device.
    pub fn find(&self, address: u64) -> AddressState {
        if let Ok(bounds) = self.0.live_buffer(address) {
            return AddressState::Live(bounds.bytes());
        }
        if self.pool().reservation_at(address).is_none() {
            return AddressState::Foreign;
        }
        AddressState::NotLive(self.0.find_buffer(address, 1).ok().map(Bounds::bytes))
    }

    /// Allocates outside any graph, for the work that follows on `queue`, as `hipMallocAsync` does.
    /// A size of zero gives 0, which may be freed.
    pub fn malloc_eager(&self, queue: Queue, alloc: impl Into<Alloc>) -> Result<u64> {
        self.0.allocate(queue, alloc.into())
    }

    /// Frees the live buffer at `address`. Its memory is reused only after its launch, and after the
    /// work now on `queue`. With [`Queue::CALLER`] it waits for that launch.
    pub fn free(&self, queue: Queue, address: u64) -> Result<()> {
        self.0.free(queue, address)
    }
}

/// The pool divides by these, so it takes them on trust once it exists.
pub(super) fn check_sizes(memory: &dyn VirtualMemory) -> Result<()> {
    let page_size = memory.page_size();
    Plan::new(page_size, Policy::Packed)?;
    match memory.largest_chunk() {
        Some(bytes) if bytes == 0 || !bytes.is_multiple_of(page_size) => {
            let reason = format!("{bytes} bytes are not whole pages of {page_size}");
            Err(Error::invalid("largest_chunk", reason))
        }
        _ => Ok(()),
    }
}

impl fmt::Debug for GraphPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GraphPool").field(self.pool()).finish()
    }
}
