//! The calls on a stream that a capture records as nodes. Outside a capture they run at once.

use super::operation::Operation;
use super::{HostFn, KernelCall, Memcpy, Memset, NodeParams};
use crate::backend::Command;
use crate::plan::ALIGNMENT;
use crate::runtime::{Address, Stream, forbid_in_host_fn};
use crate::{Alloc, Error, Result};

impl Stream {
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

    /// Allocates memory for the work that follows on the stream. In a capture this adds an alloc
    /// node. Outside one, the memory is the back end's own: no graph counter includes it, and it
    /// can have no peers and no alignment.
    ///
    /// In a capture, a size of zero adds no node and gives a null address, which may be freed.
    pub fn malloc_async(&self, alloc: impl Into<Alloc>) -> Result<Address> {
        forbid_in_host_fn("malloc_async")?;
        let alloc: Alloc = alloc.into();
        if let Some(address) = self.capture_alloc(&alloc)? {
            return Ok(address);
        }
        if !alloc.peers.is_empty() {
            return Err(Error::invalid("allocation", "only a graph's buffer can have peers"));
        }
        if alloc.alignment != ALIGNMENT {
            let reason = "the back end's own memory takes no alignment; use malloc_eager";
            return Err(Error::invalid("allocation", reason));
        }
        self.allocate_in_order(alloc.size)
    }

    /// As [`Self::malloc_async`], but outside a capture the memory is the pool's too. Graphs use it
    /// again once it is freed, and the budget and the counters include it.
    ///
    /// A size of zero gives a null address, which may be freed.
    pub fn malloc_eager(&self, alloc: impl Into<Alloc>) -> Result<Address> {
        forbid_in_host_fn("malloc_eager")?;
        let alloc: Alloc = alloc.into();
        match self.capture_alloc(&alloc)? {
            Some(address) => Ok(address),
            None => self.device().memory().allocate(self.queue(), alloc).map(Address),
        }
    }

    /// Adds an alloc node, if the stream is capturing.
    fn capture_alloc(&self, alloc: &Alloc) -> Result<Option<Address>> {
        self.capture_slot().record(|tail| {
            if alloc.size == 0 {
                return Ok(Address(self.device().memory().empty_buffer()));
            }
            let node = tail.add(alloc.clone().into())?;
            tail.graph.address(node)
        })
    }

    /// Frees memory after the work now on the stream. In a capture this adds a free node, so the
    /// memory must be a graph's. Outside one it takes a live graph buffer, or memory from
    /// [`Self::malloc_async`] or [`Self::malloc_eager`].
    pub fn free_async(&self, address: Address) -> Result<()> {
        forbid_in_host_fn("free_async")?;
        let captured = self.capture_slot().record(|tail| match address {
            Address(0) => Ok(()),
            _ => tail.add(NodeParams::Free(address)).map(drop),
        })?;
        match captured {
            Some(()) => Ok(()),
            None => self.free_in_order(address),
        }
    }

    fn submit(&self, params: NodeParams) -> Result<()> {
        forbid_in_host_fn("a stream")?;
        if self.capture_slot().record(|tail| tail.add(params.clone()))?.is_some() {
            return Ok(());
        }
        let Operation { params, command, operands, .. } =
            Operation::new(self.device(), None, params)?;
        // SAFETY: the operation was checked, and its code is kept below.
        let fence = unsafe { self.enqueue(&command, &operands) }?;
        if matches!(command, Command::Kernel(_) | Command::Host(_)) {
            self.keep_until(&fence, (params, command));
        }
        Ok(())
    }
}
