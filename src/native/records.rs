//! What each marker stands for, and how long that must be remembered.
//!
//! Markers belong to the *origin* that made them: one stretch of building on one graph. The graph
//! holds a user object for it, which the driver passes on to clones, parents and execs. When the
//! last of those is gone the driver says so, and the origin's markers and addresses go too.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::Draft;
use super::driver::Calls;
use super::signature::{TOKENS, token_after};
use super::{RawGraph, RawNode};
use crate::memory::Reserved;
use crate::pool::Reservation;
use crate::{Alloc, Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct OriginId(u64);

/// An alloc or a free.
pub(super) struct Marker {
    pub(super) token: u32,
    pub(super) origin: OriginId,
    pub(super) address: u64,
    pub(super) meaning: Meaning,
}

/// Each has the reservation of its buffer, which keeps the address from going to another graph.
pub(super) enum Meaning {
    Alloc(Alloc, Reservation),
    Free(Option<Reservation>),
}

impl Marker {
    /// None for a free.
    pub(super) fn alloc(&self) -> Option<&Alloc> {
        match &self.meaning {
            Meaning::Alloc(alloc, _) => Some(alloc),
            Meaning::Free(_) => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Origin {
    pub(super) graph: RawGraph,
    tokens: Vec<u32>,
    /// Its addresses and escaping buffers, which it takes over when its draft ends.
    pub(super) reserved: Reserved,
    /// Its buffers that some graph which does not allocate them has been given a free for.
    pub(super) freed_by_others: FxHashSet<u64>,
    /// The conditional node that it stands for, if it was made to declare one.
    conditional: Option<RawNode>,
    /// An instantiation has found its markers.
    is_seen: bool,
}

impl Origin {
    /// Whether it has markers that no instantiation has found yet.
    pub(super) fn has_unseen_markers(&self) -> bool {
        !self.is_seen && !self.tokens.is_empty()
    }
}

/// Every marker of one allocator, with its origin and the draft of its graph.
#[derive(Default)]
pub(super) struct MarkerRecords {
    /// By token, which is the number that the marker carries.
    pub(super) markers: FxHashMap<u32, Arc<Marker>>,
    pub(super) origins: FxHashMap<OriginId, Origin>,
    /// The origin that made each reservation, by its base.
    pub(super) reservers: FxHashMap<u64, OriginId>,
    /// One leaves for good only through [`Self::end_draft`]. Each marker takes it out and puts it back.
    pub(super) drafts: FxHashMap<RawGraph, Box<Draft>>,
    /// The bodies of each conditional node, which no driver call tells.
    pub(super) bodies: FxHashMap<(RawGraph, RawNode), (OriginId, Vec<RawGraph>)>,
    last_origin: OriginId,
    last_token: u32,
    /// Filled by the driver's own thread, which must not wait for our lock.
    gone: Arc<Mutex<Vec<OriginId>>>,
}

impl MarkerRecords {
    pub(super) fn add_origin(&mut self, calls: &Calls, graph: RawGraph) -> Result<OriginId> {
        self.last_origin.0 += 1;
        let (id, gone) = (self.last_origin, self.gone.clone());
        calls.when_gone(graph, Box::new(move || gone.lock().push(id)))?;
        self.origins.insert(id, Origin { graph, ..Origin::default() });
        Ok(id)
    }

    /// Remembers the bodies of a conditional node, for as long as its graph lasts.
    pub(super) fn add_bodies(
        &mut self,
        calls: &Calls,
        graph: RawGraph,
        conditional: RawNode,
        bodies: &[RawGraph],
    ) -> Result<()> {
        let id = self.add_origin(calls, graph)?;
        self.origin(id).conditional = Some(conditional);
        self.bodies.insert((graph, conditional), (id, bodies.to_vec()));
        Ok(())
    }

    pub(super) fn origin(&mut self, id: OriginId) -> &mut Origin {
        self.origins.get_mut(&id).expect("an origin outlives its draft")
    }

    pub(super) fn unused_token(&mut self) -> Result<u32> {
        if self.markers.len() >= TOKENS as usize {
            return Err(Error::Limit {
                what: "alloc and free nodes in all graphs",
                limit: TOKENS.into(),
            });
        }
        loop {
            self.last_token = token_after(self.last_token);
            if !self.markers.contains_key(&self.last_token) {
                return Ok(self.last_token);
            }
        }
    }

    pub(super) fn add_marker(&mut self, marker: Marker) {
        self.origin(marker.origin).tokens.push(marker.token);
        self.markers.insert(marker.token, Arc::new(marker));
    }

    /// Ends the building of an origin whose graph was instantiated, and returns its reservations' bases.
    pub(super) fn note_seen(&mut self, id: OriginId) -> Vec<u64> {
        if !self.origins.contains_key(&id) {
            return Vec::new();
        }
        self.end_draft_of(id);
        let origin = self.origin(id);
        origin.is_seen = true;
        origin.reserved.bases().collect()
    }

    /// Ends the graph's draft, if it has one. Its next marker begins another, with a new origin.
    pub(super) fn end_draft(&mut self, graph: RawGraph) {
        if let Some(draft) = self.drafts.remove(&graph) {
            self.origin(draft.origin).reserved = draft.memory.into_reserved();
        }
    }

    fn end_draft_of(&mut self, id: OriginId) {
        let graph = self.origin(id).graph;
        if self.drafts.get(&graph).is_some_and(|draft| draft.origin == id) {
            self.end_draft(graph);
        }
    }

    /// Forgets the origins that are gone, and returns their addresses.
    pub(super) fn collect(&mut self) -> Vec<Reserved> {
        let gone = std::mem::take(&mut *self.gone.lock());
        gone.into_iter().filter_map(|id| self.remove_origin(id)).collect()
    }

    fn remove_origin(&mut self, id: OriginId) -> Option<Reserved> {
        // The driver also reports an object that it failed to give to a graph.
        if !self.origins.contains_key(&id) {
            return None;
        }
        self.end_draft_of(id);
        let origin = self.origins.remove(&id)?;
        // A new graph and node may have the same handles by now.
        if let Some(key) = origin.conditional.map(|node| (origin.graph, node))
            && self.bodies.get(&key).is_some_and(|(owner, _)| *owner == id)
        {
            self.bodies.remove(&key);
        }
        for token in &origin.tokens {
            self.markers.remove(token);
        }
        for base in origin.reserved.bases() {
            self.reservers.remove(&base);
        }
        Some(origin.reserved)
    }
}
