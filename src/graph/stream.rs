//! Streams: work in order, run now or captured into a graph.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::block::tracked;
use super::capture::Capture;
use super::graveyard::{Graveyard, Remains};
use super::operation::{Memory, Operation};
use super::params::forbid_in_host_fn;
use super::{Device, HostFn, KernelCall, Memcpy, Memset, NodeParams};
use crate::Result;
use crate::backend::{Command, RawStream};
use crate::pool::{Fence, Fences, LaunchOptions, Queue};

/// Drivers number their streams from 1, so these ids meet none of theirs in a shared pool.
static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 63);

/// A stream apart from its device, which keeps each thread's own.
pub(super) struct Lane {
    pub(super) raw: RawStream,
    pub(super) id: u64,
    pub(super) capture: Mutex<Option<Arc<Capture>>>,
    graveyard: Arc<Graveyard>,
}

impl Lane {
    pub(super) fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { self.graveyard.backend.synchronize_stream(self.raw) }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if let Some(capture) = self.capture.get_mut() {
            capture.abandon_if_begun_on(self.id);
        }
        self.graveyard.bury(Fences::default(), Remains::Stream(self.raw));
        self.graveyard.collect();
    }
}

/// A queue of work on a device. Clones refer to the same one, and dropping it does not stop its work.
#[derive(Clone)]
pub struct Stream {
    pub(super) device: Device,
    pub(super) lane: Arc<Lane>,
}

impl Stream {
    /// A stream that waits for no other unless told to.
    pub fn new(device: &Device) -> Result<Self> {
        forbid_in_host_fn("Stream::new")?;
        let lane = Arc::new(Lane {
            raw: device.pool().making_room(0, || device.execution().create_stream())?,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            capture: Mutex::new(None),
            graveyard: device.0.graveyard.clone(),
        });
        let mut streams = device.0.streams.lock();
        streams.retain(|lane| lane.strong_count() > 0);
        streams.push(Arc::downgrade(&lane));
        Ok(Self { device: device.clone(), lane })
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Enqueues a kernel.
    pub fn launch_kernel(&self, call: KernelCall) -> Result<()> {
        self.submit(call.into())
    }

    /// Enqueues a memset. A graph's buffer must be live.
    pub fn memset(&self, memset: Memset) -> Result<()> {
        self.submit(memset.into())
    }

    /// Enqueues a copy. A graph's buffer must be live.
    pub fn memcpy(&self, memcpy: Memcpy) -> Result<()> {
        self.submit(memcpy.into())
    }

    /// Enqueues a function to run on the host.
    pub fn launch_host_fn(&self, function: HostFn) -> Result<()> {
        self.submit(function.into())
    }

    /// Waits for all work on the stream, and reports any that failed.
    pub fn synchronize(&self) -> Result<()> {
        self.require_running("synchronize")?;
        self.device.pool().drain(Some(self.lane.id), || self.lane.synchronize())?;
        self.device.after_synchronize()
    }

    /// Whether all work on the stream has finished.
    pub fn is_idle(&self) -> Result<bool> {
        self.require_running("is_idle")?;
        // SAFETY: the stream is live.
        unsafe { self.device.execution().query_stream(self.lane.raw) }
    }

    fn submit(&self, params: NodeParams) -> Result<()> {
        forbid_in_host_fn("a stream")?;
        if let Some(captured) =
            self.captured(|recording| recording.add(self.lane.id, params.clone()))
        {
            return captured.map(drop);
        }
        let Operation { params, command, memory } = Operation::new(&self.device, None, params)?;
        let refers_to_code = matches!(command, Command::Kernel(_) | Command::Host(_));
        // SAFETY: the operation was checked, and its code is kept below.
        let fence = unsafe { self.enqueue(&command, &memory) }?;
        if refers_to_code {
            self.keep_until(&fence, (params, command));
        }
        Ok(())
    }

    /// # Safety
    ///
    /// What the command refers to is in `memory`, or stays valid until the fence passes.
    pub(super) unsafe fn enqueue(&self, command: &Command, memory: &Memory) -> Result<Fence> {
        let uses = LaunchOptions::new().uses(&memory.buffers);
        tracked(&memory.blocks, self.queue(), || {
            // SAFETY: the blocks and the pool keep the memory until the fence, and the caller the rest.
            let enqueue = || unsafe { self.device.execution().enqueue(self.lane.raw, command) };
            self.device.pool().visit(self.queue(), uses, enqueue)
        })
    }

    pub(super) fn keep_until(&self, fence: &Fence, value: impl Send + 'static) {
        let mut fences = Fences::default();
        fences.add(fence);
        self.lane.graveyard.bury(fences, Remains::Value(Box::new(value)));
        self.lane.graveyard.collect_if_grown();
    }

    pub(super) fn queue(&self) -> Queue {
        // SAFETY: queues are used only while `self` is borrowed, ids are unique, and the driver never
        // sees our captures.
        unsafe { Queue::stream(self.lane.raw, Some(self.lane.id)) }
    }

    /// The end of the work now on the stream.
    pub(super) fn fence(&self) -> Result<Fence> {
        Ok(self.device.pool().prepare_fence(self.queue())?.record())
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("device", &self.device).finish_non_exhaustive()
    }
}
