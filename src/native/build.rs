//! Adding allocs and frees to a capture or a graph.

use super::allocator::Inner;
use super::draft::Draft;
use super::driver::{Calls, Capture, NodeKind};
use super::ledger::{Escaping, Ledger, Marker, Origin};
use super::sketch::Reader;
use super::{Allocator, RawGraph, RawNode, RawStream};
use crate::plan::{self, NodeId, Plan};
use crate::pool::{Queue, Reservation};
use crate::{Alloc, CaptureError, Error, Result};

/// Where a new node goes.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub(super) graph: RawGraph,
    dependencies: &'a [RawNode],
    capture: Option<u64>,
}

impl<'a> Site<'a> {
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
    /// # Safety
    ///
    /// The stream is live, and no other thread is using it or its capture's graph.
    pub unsafe fn malloc_async(&self, stream: RawStream, alloc: impl Into<Alloc>) -> Result<u64> {
        // SAFETY: the caller's promise.
        unsafe { self.captured(stream, |calls, site| self.0.add_alloc(calls, site, alloc.into())) }
    }

    /// In a capture, adds a free of this graph's buffer or of another's. Outside one, frees a live
    /// buffer after the work now on `stream`; it waits for that work if the stream is another device's.
    ///
    /// # Safety
    ///
    /// As for [`Self::malloc_async`].
    pub unsafe fn free_async(&self, stream: RawStream, address: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        if let Some(capture) = calls.capture(stream)? {
            let node = self.0.add_free(&calls, Site::of(&capture), address)?;
            return calls.continue_capture(stream, node);
        }
        match self.0.queue(&calls, stream)? {
            Some(queue) => self.0.free_live(queue, address),
            None => {
                calls.synchronize(stream).and_then(|()| self.0.free_live(Queue::CALLER, address))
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
        self.0.add_alloc(&calls, Site::new(graph, dependencies)?, alloc.into())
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
        self.0.add_free(&calls, Site::new(graph, dependencies)?, address)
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
        Site::new(graph, &[])?;
        // SAFETY: the caller's promise.
        let calls = unsafe { self.0.driver.enter() }?;
        if conditional.0 == 0 || !matches!(calls.kind(conditional)?, NodeKind::Conditional) {
            return Err(Error::invalid("node", "it is not a conditional node"));
        }
        if bodies.contains(&RawGraph(0)) {
            return Err(Error::invalid("body", "it is null"));
        }
        let mut ledger = self.0.ledger();
        let origin = Origin { graph, conditional: Some(conditional), ..Origin::default() };
        let origin = ledger.add_origin(&calls, origin)?;
        ledger.bodies.insert((graph, conditional), (origin, bodies.to_vec()));
        Ok(())
    }

    /// Lets `add` put nodes at the end of the stream's capture, which goes on from the one it returns.
    pub(super) unsafe fn captured<T>(
        &self,
        stream: RawStream,
        add: impl FnOnce(&Calls, Site<'_>) -> Result<(RawNode, T)>,
    ) -> Result<T> {
        // SAFETY: the caller vouches for the stream, and the driver for its capture.
        let calls = unsafe { self.0.driver.enter() }?;
        let capture = calls.capture(stream)?.ok_or(CaptureError::NotCapturing)?;
        if !calls.is_ours(stream)? {
            return Err(Error::WrongDevice { what: "stream" });
        }
        let (node, value) = add(&calls, Site::of(&capture))?;
        calls.continue_capture(stream, node).map(|()| value)
    }
}

impl Inner {
    pub(super) fn add_alloc(
        &self,
        calls: &Calls,
        site: Site<'_>,
        alloc: Alloc,
    ) -> Result<(RawNode, u64)> {
        if (self.device_bytes + 1..=plan::MAX_BUFFER_BYTES).contains(&alloc.size) {
            return Err(Error::OutOfMemory { needed: alloc.size, available: self.device_bytes });
        }
        let count = self.backend.0.device_count();
        if let Some(&ordinal) = alloc.peers.iter().find(|&&peer| peer >= count) {
            return Err(Error::NoSuchDevice { ordinal, count });
        }
        self.with_draft(calls, site, |ledger, draft| {
            let (origin, before) = (draft.origin, draft.learn(calls, site.dependencies)?);
            let reservations = &mut ledger.origin(origin).reservations;
            let buffer = draft.plan.add_alloc(&before, alloc.size, |bytes| {
                let reservation = self.pool.reserve(bytes)?;
                reservations.push(reservation.clone());
                Ok::<_, Error>(reservation.addresses().start)
            })?;
            let address = buffer.address;
            let holds = |it: &&Reservation| it.addresses().contains(&address);
            let reservation =
                reservations.iter().rfind(holds).expect("the plan asked for it").clone();
            alloc.describe(&mut draft.plan, buffer.node)?;
            let marker = Marker {
                origin,
                address,
                alloc: Some(alloc),
                reservation: Some(reservation.clone()),
            };
            let placed = self.placeholders.add(&buffer);
            let node =
                self.mark(calls, site, ledger, draft, placed.map(|()| marker), buffer.node)?;
            ledger.escaping.insert(
                address,
                Escaping { origin, _reservation: reservation, is_returned: false },
            );
            Ok((node, address))
        })
    }

    fn add_free(&self, calls: &Calls, site: Site<'_>, address: u64) -> Result<RawNode> {
        if !self.placeholders.contains(address) {
            return Err(Error::NotGraphMemory { address });
        }
        self.with_draft(calls, site, |ledger, draft| {
            let (is_listed, reservation) =
                (ledger.escaping.contains_key(&address), self.pool.reservation_at(address));
            if !is_listed {
                self.check_unlisted_free(calls, ledger, site.graph, address)?;
            }
            let own = draft.plan.buffer_at(address).filter(|_| is_listed);
            let before = draft.learn(calls, site.dependencies)?;
            // A free that does not follow its alloc yet may get the edge later.
            let id = match own.map(|buffer| draft.plan.add_free(&before, buffer.node)) {
                Some(Ok(id)) => id,
                _ => draft.plan.add_empty(&before)?,
            };
            let marker = Marker { origin: draft.origin, address, alloc: None, reservation };
            let node = self.mark(calls, site, ledger, draft, Ok(marker), id)?;
            match own {
                Some(_) => _ = ledger.escaping.remove(&address),
                None => ledger.note_returned(address),
            }
            Ok(node)
        })
    }

    /// Checks a free of a buffer that is not known to escape. It may be live with its graph gone, or
    /// have lost its free node, or lie in a clone made before the original freed it.
    fn check_unlisted_free(
        &self,
        calls: &Calls,
        ledger: &Ledger,
        graph: RawGraph,
        address: u64,
    ) -> Result<()> {
        if self.pool.live_buffer(address).is_ok_and(|buffer| buffer.address == address) {
            return Ok(());
        }
        let (mut allocs, mut frees) = (0, 0);
        Reader::new(self, calls, ledger).read(graph)?.each_marker(&mut |_, marker| {
            let count = if marker.alloc.is_some() { &mut allocs } else { &mut frees };
            *count += usize::from(marker.address == address);
        });
        let problem = match allocs {
            _ if allocs > frees => return Ok(()),
            0 => "is not the start of a buffer that outlives its graph",
            _ => "is already freed in this graph; free it once",
        };
        Err(Error::invalid("free", format!("{address:#x} {problem}")))
    }

    /// Adds the marker for the draft's newest node, `id`. On failure that node goes too.
    fn mark(
        &self,
        calls: &Calls,
        site: Site<'_>,
        ledger: &mut Ledger,
        draft: &mut Draft,
        marker: Result<Marker>,
        id: NodeId,
    ) -> Result<RawNode> {
        let added = marker.and_then(|marker| {
            let token = ledger.unused_token()?;
            let node = calls.add_fill(site.graph, site.dependencies, (self.scratch, 1), token)?;
            ledger.add_marker(token, marker);
            draft.note_marker(node, token, id);
            Ok(node)
        });
        added.inspect_err(|_| _ = draft.plan.remove_node(id))
    }

    /// Runs `edit` on the draft of the site's graph, which it begins if there is none.
    fn with_draft<T>(
        &self,
        calls: &Calls,
        site: Site<'_>,
        edit: impl FnOnce(&mut Ledger, &mut Draft) -> Result<T>,
    ) -> Result<T> {
        let (ledger, graph) = (&mut *self.ledger(), site.graph);
        let is_current = match ledger.drafts.get(&graph) {
            Some(draft) if site.capture.is_some() && draft.capture == site.capture => true,
            Some(draft) => {
                draft.is_of(calls, graph, self.scratch, self.driver.validates_handles())?
            }
            None => false,
        };
        let mut draft = match ledger.drafts.remove(&graph).filter(|_| is_current) {
            Some(draft) => draft,
            None => {
                let nodes = calls.nodes(graph)?;
                Reader::new(self, calls, ledger).refuse_foreign_markers(&nodes)?;
                let plan = Plan::new(self.pool.page_size(), self.options.policy)?;
                let origin = ledger.add_origin(calls, Origin { graph, ..Origin::default() })?;
                Draft::new(origin, plan, nodes.len(), self.backend.0.needs_whole_escapes())
            }
        };
        draft.capture = site.capture.or(draft.capture);
        let outcome = edit(ledger, &mut draft);
        ledger.drafts.insert(graph, draft);
        outcome
    }
}
