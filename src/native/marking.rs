//! Adding an alloc or a free to a graph's draft, and its marker to the graph.

use super::allocator::AllocatorState;
use super::build::MarkerSite;
use super::draft::Draft;
use super::driver::Calls;
use super::placeholders::Fit;
use super::reader::Reader;
use super::records::{Marker, MarkerRecords, Meaning};
use super::{RawGraph, RawNode};
use crate::memory::FreeTarget;
use crate::plan::NodeId;
use crate::{Alloc, Error, Result};

/// One call that adds a marker, while it has the records and its graph's draft to itself.
pub(super) struct Marking<'a> {
    pub(super) allocator: &'a AllocatorState,
    pub(super) calls: &'a Calls,
    pub(super) site: MarkerSite<'a>,
    pub(super) records: &'a mut MarkerRecords,
    pub(super) draft: &'a mut Draft,
}

impl AllocatorState {
    pub(super) fn add_alloc(
        &self,
        calls: &Calls,
        site: MarkerSite<'_>,
        alloc: Alloc,
    ) -> Result<(RawNode, u64)> {
        if alloc.size > self.device_bytes {
            return Err(Error::OutOfMemory { needed: alloc.size, available: self.device_bytes });
        }
        let attempt = |fit| self.marking(calls, site, |marking| marking.alloc(&alloc, fit));
        // Tiles serve nearly every node, so a graph's allocs wait for whole placeholders only once.
        let has_waited = self.records().drafts.get(&site.graph).is_some_and(|it| it.is_tiled);
        if has_waited {
            match attempt(Fit::Loose) {
                Err(error) if error.is_out_of_memory() => {}
                outcome => return outcome,
            }
        }
        self.fitting(attempt)
    }

    pub(super) fn add_free(
        &self,
        calls: &Calls,
        site: MarkerSite<'_>,
        address: u64,
    ) -> Result<RawNode> {
        if !self.placeholders.contains(address) {
            return Err(Error::NotGraphMemory { address });
        }
        self.marking(calls, site, |marking| marking.free(address))
    }

    /// Runs `add` on the draft of the site's graph, which it begins if there is none.
    fn marking<T>(
        &self,
        calls: &Calls,
        site: MarkerSite<'_>,
        add: impl FnOnce(&mut Marking<'_>) -> Result<T>,
    ) -> Result<T> {
        let records = &mut *self.records();
        if let Some(draft) = records.drafts.get(&site.graph)
            && !self.is_current(calls, site, draft)?
        {
            records.end_draft(site.graph);
        }
        let mut draft = match records.drafts.remove(&site.graph) {
            Some(draft) => draft,
            None => Box::new(self.begin_draft(calls, records, site.graph)?),
        };
        draft.capture = site.capture.or(draft.capture);
        let outcome =
            add(&mut Marking { allocator: self, calls, site, records, draft: &mut draft });
        records.drafts.insert(site.graph, draft);
        outcome
    }

    /// Whether a draft under the site's handle is of that graph, and not of a destroyed one.
    fn is_current(&self, calls: &Calls, site: MarkerSite<'_>, draft: &Draft) -> Result<bool> {
        if site.capture.is_some() && draft.capture == site.capture {
            return Ok(true);
        }
        draft.is_of(calls, site.graph, self.signature, self.driver.validates_handles())
    }

    fn begin_draft(
        &self,
        calls: &Calls,
        records: &mut MarkerRecords,
        graph: RawGraph,
    ) -> Result<Draft> {
        let nodes = calls.nodes(graph)?;
        let markers = Reader::new(self, calls, records).markers_among(&nodes)?;
        let mut draft = Draft::new(records.add_origin(calls, graph)?, &self.memory, nodes.len());
        for free in markers.iter().filter(|marker| marker.alloc().is_none()) {
            draft.memory.assume_freed(free.address);
        }
        Ok(draft)
    }
}

impl Marking<'_> {
    fn alloc(&mut self, alloc: &Alloc, fit: Fit) -> Result<(RawNode, u64)> {
        let Self { allocator, calls, site, .. } = *self;
        let before = self.draft.learn(calls, site.dependencies)?;
        let buffer = self.draft.memory.add_alloc(&before, alloc.clone())?;
        let base = self.draft.memory.reservation_of(buffer).addresses().start;
        if self.records.reservers.insert(base, self.draft.origin).is_none() {
            allocator.placeholders.begin(base);
        }
        self.draft.is_tiled |= fit == Fit::Loose;
        // Only in a capture can a library add nodes that the preload library does not see.
        let opens = site.capture.is_some() || !allocator.watches_captures();
        let placed = allocator.placeholders.add(&buffer, opens, fit, site.capture.is_some());
        if opens {
            allocator.placeholders.show();
        }
        let meaning =
            Meaning::Alloc(alloc.clone(), self.draft.memory.reservation_of(buffer).clone());
        let node = placed.and_then(|()| self.mark(buffer.node, buffer.address, meaning));
        Ok((self.undo_if_failed(buffer.node, node)?, buffer.address))
    }

    fn free(&mut self, address: u64) -> Result<RawNode> {
        let Self { allocator, calls, site, .. } = *self;
        // The draft has not seen every edit, so what it refuses is put to the real graph.
        let target = self.draft.memory.free_target(address).ok();
        if target.is_none() {
            self.check_doubtful_free(address)?;
        }
        let is_own = matches!(target, Some(FreeTarget::Own(_)));
        let stranger = self.check_single_freer(address, is_own)?;
        let before = self.draft.learn(calls, site.dependencies)?;
        let id = match target {
            Some(target) => self.draft.memory.add_free_in_any_order(&before, target)?,
            None => self.draft.memory.add_empty(&before)?,
        };
        let reservation = match target {
            Some(FreeTarget::Own(buffer)) => Some(self.draft.memory.reservation_of(buffer).clone()),
            _ => allocator.pool().reservation_at(address),
        };
        let node = self.mark(id, address, Meaning::Free(reservation));
        let node = self.undo_if_failed(id, node)?;
        if is_own {
            allocator.placeholders.note_freed(address);
            return Ok(node);
        }
        self.draft.memory.assume_freed(address);
        allocator.memory.note_free(address);
        if let Some(origin) = stranger {
            self.records.origin(origin).freed_by_others.insert(address);
        }
        Ok(node)
    }

    /// Adds the marker for the draft's node `id`.
    fn mark(&mut self, id: NodeId, address: u64, meaning: Meaning) -> Result<RawNode> {
        let token = self.records.unused_token()?;
        let marker = self.allocator.signature.marker(token, true);
        let node = self.calls.add_node(self.site.graph, self.site.dependencies, marker)?;
        self.records.add_marker(Marker { token, origin: self.draft.origin, address, meaning });
        self.draft.note_marker(node, token, id);
        Ok(node)
    }

    /// Takes the draft's newest node back if the graph did not get its marker.
    fn undo_if_failed(&mut self, id: NodeId, marked: Result<RawNode>) -> Result<RawNode> {
        if marked.is_err() {
            self.draft.memory.remove_node(id).expect("nothing follows the newest node");
        }
        marked
    }
}
