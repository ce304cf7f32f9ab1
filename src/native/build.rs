//! The calls that add allocs and frees to a capture or a graph.

use super::driver::{Calls, Capture, NodeKind};
use super::{Allocator, RawGraph, RawNode, RawStream};
use crate::pool::Queue;
use crate::{Alloc, CaptureError, Error, Result};

/// Where a new node goes.
#[derive(Clone, Copy)]
pub(super) struct MarkerSite<'a> {
    pub(super) graph: RawGraph,
    pub(super) dependencies: &'a [RawNode],
    pub(super) capture: Option<u64>,
}

impl<'a> MarkerSite<'a> {
    pub(super) fn new(graph: RawGraph, dependencies: &'a [RawNode]) -> Result<Self> {
        if graph.0 == 0 {
            return Err(Error::invalid("graph", "it is null"));
        }
        if dependencies.contains(&RawNode(0)) {
            return Err(Error::invalid("dependency", "it is null"));
        }
        Ok(Self { graph, dependencies, capture: None })
    }

    fn of(capture: &'a Capture) -> Self {
        Self {
            graph: capture.graph,
            dependencies: &capture.dependencies,
            capture: Some(capture.id),
        }
    }
}

impl Allocator {
    /// Adds an alloc to the capture of `stream`, and returns the buffer's address.
    ///
    /// A size of zero adds nothing and gives null, which may be freed.
    ///
    /// # Safety
    ///
    /// The stream is live, and no other thread is using it or its capture's graph.
    pub unsafe fn malloc_async(&self, stream: RawStream, alloc: impl Into<Alloc>) -> Result<u64> {
        let alloc: Alloc = alloc.into();
        if alloc.size == 0 {
            // SAFETY: the caller's promise.
            let capture = unsafe { self.0.driver.enter() }?.capture(stream)?;
            capture.ok_or(CaptureError::NotCapturing)?;
            return Ok(self.0.memory.empty_buffer());
        }
        // SAFETY: the caller's promise.
        unsafe { self.captured(stream, |calls, site| self.0.add_alloc(calls, site, alloc)) }
    }

    /// As [`Self::malloc_async`] in a capture. Outside one, it allocates from the same pool, for the
    /// work that follows on `stream`.
    ///
    /// # Safety
    ///
    /// As for [`Self::malloc_async`].
    pub unsafe fn malloc_eager(&self, stream: RawStream, alloc: impl Into<Alloc>) -> Result<u64> {
        // SAFETY: the caller's promise.
        if let Some(queue) = unsafe { self.0.known_streams.queue(self.0.driver, stream) } {
            return self.0.memory.allocate(queue, alloc.into());
        }
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        if calls.capture(stream)?.is_some() {
            drop(calls);
            // SAFETY: the caller's promise.
            return unsafe { self.malloc_async(stream, alloc) };
        }
        let queue = self.0.queue(&calls, stream)?.ok_or(Error::WrongDevice { what: "stream" })?;
        self.0.memory.allocate(queue, alloc.into())
    }

    /// In a capture, adds a free of this graph's buffer or of another's. Outside one, frees a live
    /// buffer after the work now on `stream`; it waits for that work if the stream is another device's.
    ///
    /// # Safety
    ///
    /// As for [`Self::malloc_async`].
    pub unsafe fn free_async(&self, stream: RawStream, address: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        if let Some(queue) = unsafe { self.0.known_streams.queue(self.0.driver, stream) } {
            return self.0.memory.free(queue, address);
        }
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        if let Some(capture) = calls.capture(stream)? {
            if address == 0 {
                return Ok(());
            }
            let node = self.0.add_free(&calls, MarkerSite::of(&capture), address)?;
            return calls.continue_capture(stream, node);
        }
        match self.0.queue(&calls, stream)? {
            Some(queue) => self.0.memory.free(queue, address),
            None => {
                calls.synchronize(stream)?;
                self.0.memory.free(Queue::CALLER, address)
            }
        }
    }

    /// Adds an alloc node, and returns it with the buffer's address.
    ///
    /// # Safety
    ///
    /// The handles are live, and no other thread is using the graph.
    pub unsafe fn add_alloc(
        &self,
        graph: RawGraph,
        dependencies: &[RawNode],
        alloc: impl Into<Alloc>,
    ) -> Result<(RawNode, u64)> {
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        self.0.add_alloc(&calls, MarkerSite::new(graph, dependencies)?, alloc.into())
    }

    /// Adds a node that frees the buffer at `address`, which may be another graph's.
    ///
    /// # Safety
    ///
    /// As for [`Self::add_alloc`].
    pub unsafe fn add_free(
        &self,
        graph: RawGraph,
        dependencies: &[RawNode],
        address: u64,
    ) -> Result<RawNode> {
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        self.0.add_free(&calls, MarkerSite::new(graph, dependencies)?, address)
    }

    /// Names the bodies of a conditional node of `graph`, which the driver will not tell.
    /// Do this for every conditional node, at any time before instantiation.
    ///
    /// # Safety
    ///
    /// The handles are live, and `bodies` are those that the driver made for this node.
    pub unsafe fn declare_bodies(
        &self,
        graph: RawGraph,
        conditional: RawNode,
        bodies: &[RawGraph],
    ) -> Result<()> {
        MarkerSite::new(graph, &[])?;
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        if conditional.0 == 0 || !matches!(calls.kind(conditional)?, NodeKind::Conditional) {
            return Err(Error::invalid("node", "it is not a conditional node"));
        }
        if bodies.contains(&RawGraph(0)) {
            return Err(Error::invalid("body", "it is null"));
        }
        self.0.records().add_bodies(&calls, graph, conditional, bodies)
    }

    /// Lets `add` put nodes at the end of the stream's capture, which goes on from the one it returns.
    pub(super) unsafe fn captured<T>(
        &self,
        stream: RawStream,
        add: impl FnOnce(&Calls, MarkerSite<'_>) -> Result<(RawNode, T)>,
    ) -> Result<T> {
        // SAFETY: the caller vouches for the stream, and the driver for its capture.
        let calls = unsafe { self.0.driver.enter() }?;
        let capture = calls.capture(stream)?.ok_or(CaptureError::NotCapturing)?;
        if !calls.is_ours(stream)? {
            return Err(Error::WrongDevice { what: "stream" });
        }
        let (node, value) = add(&calls, MarkerSite::of(&capture))?;
        calls.continue_capture(stream, node).map(|()| value)
    }
}
