//! What each marker stands for, and how long that must be remembered.
//!
//! Markers belong to the *origin* that made them: one stretch of building on one graph. The graph
//! holds a user object for it, which the driver passes on to clones, parents and execs. When the
//! last of those is gone the driver says so, and the origin's markers and addresses go too.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::draft::Draft;
use super::driver::Calls;
use super::signature::{TOKENS, token_after};
use super::{RawGraph, RawNode};
use crate::pool::Reservation;
use crate::{Alloc, Error, Result};

pub(super) type OriginId = u64;

/// An alloc or a free.
pub(super) struct Marker {
    pub(super) token: u32,
    pub(super) origin: OriginId,
    pub(super) address: u64,
    /// None for a free.
    pub(super) alloc: Option<Alloc>,
    /// It keeps the address from going to another graph.
    pub(super) reservation: Option<Reservation>,
}

#[derive(Default)]
pub(super) struct Origin {
    pub(super) graph: RawGraph,
    pub(super) tokens: Vec<u32>,
    pub(super) reservations: Vec<Reservation>,
    /// The conditional node that it stands for, if it was made to declare one.
    pub(super) conditional: Option<RawNode>,
    /// An instantiation has found its markers.
    pub(super) is_seen: bool,
}

impl Origin {
    pub(super) fn bases(&self) -> Vec<u64> {
        self.reservations.iter().map(|reservation| reservation.addresses().start).collect()
    }
}

/// A buffer with no free node in the graph that allocates it.
pub(super) struct Escaping {
    pub(super) origin: OriginId,
    pub(super) _reservation: Reservation,
    /// Somebody has asked to free it.
    pub(super) is_returned: bool,
    /// A graph that does not allocate it has been given a node that frees it.
    pub(super) has_foreign_free: bool,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// By token, which is the number that the marker carries.
    pub(super) markers: HashMap<u32, Arc<Marker>>,
    pub(super) origins: HashMap<OriginId, Origin>,
    pub(super) drafts: HashMap<RawGraph, Draft>,
    pub(super) escaping: HashMap<u64, Escaping>,
    /// The bodies of each conditional node, which no driver call tells.
    pub(super) bodies: HashMap<(RawGraph, RawNode), (OriginId, Vec<RawGraph>)>,
    last_origin: OriginId,
    last_token: u32,
    /// Filled by the driver's own thread, which must not wait for the ledger's lock.
    gone: Arc<Mutex<Vec<OriginId>>>,
}

impl Ledger {
    pub(super) fn add_origin(&mut self, calls: &Calls, origin: Origin) -> Result<OriginId> {
        self.last_origin += 1;
        let (id, gone) = (self.last_origin, self.gone.clone());
        calls.when_gone(origin.graph, Box::new(move || gone.lock().push(id)))?;
        self.origins.insert(id, origin);
        Ok(id)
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

    /// Notes that an escaping buffer was freed, so that its address need not outlive its origin.
    pub(super) fn note_returned(&mut self, address: u64) {
        let Some(escaping) = self.escaping.get_mut(&address) else { return };
        escaping.is_returned = true;
        if !self.origins.contains_key(&escaping.origin) {
            self.escaping.remove(&address);
        }
    }

    /// Ends the building of an origin whose graph was instantiated, and returns its reservations' bases.
    pub(super) fn note_seen(&mut self, id: OriginId) -> Vec<u64> {
        let Some(origin) = self.origins.get_mut(&id) else { return Vec::new() };
        origin.is_seen = true;
        let (graph, bases) = (origin.graph, origin.bases());
        self.drop_draft(graph, id);
        bases
    }

    fn drop_draft(&mut self, graph: RawGraph, id: OriginId) {
        if self.drafts.get(&graph).is_some_and(|draft| draft.origin == id) {
            self.drafts.remove(&graph);
        }
    }

    /// Forgets the origins that are gone, and returns their reservations. With `await_frees`, the
    /// address of an escaping buffer stays until somebody frees it.
    pub(super) fn collect(&mut self, await_frees: bool) -> Vec<Reservation> {
        let gone = std::mem::take(&mut *self.gone.lock());
        let mut reservations = Vec::new();
        for id in gone {
            let Some(origin) = self.origins.remove(&id) else { continue };
            self.drop_draft(origin.graph, id);
            if let Some(key) = origin.conditional.map(|node| (origin.graph, node))
                && self.bodies.get(&key).is_some_and(|(owner, _)| *owner == id)
            {
                self.bodies.remove(&key);
            }
            for marker in origin.tokens.iter().filter_map(|token| self.markers.remove(token)) {
                let is_done = |it: &Escaping| it.origin == id && (it.is_returned || !await_frees);
                if self.escaping.get(&marker.address).is_some_and(is_done) {
                    self.escaping.remove(&marker.address);
                }
            }
            reservations.extend(origin.reservations);
        }
        reservations
    }
}
