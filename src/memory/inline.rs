//! Copying a graph, with its children and bodies, into one plan.

use smallvec::SmallVec;

use super::flat::{FlatPlan, Provenance};
use super::{Alloc, Bounds, DeviceMemory, Flat};
use crate::plan::{self, NodeId};
use crate::pool::Reservation;
use crate::{Error, Result};

/// A graph as flattening reads it. Flattening recurses on children and bodies, so the implementer
/// limits their depth.
pub(crate) trait Nodes: Sized {
    type Id: Copy;

    /// A number below [`Self::index_bound`] that no other node of the graph has.
    fn index(node: Self::Id) -> usize;

    fn index_bound(&self) -> usize;

    /// Every node, each after its dependencies.
    fn in_order(&self) -> impl Iterator<Item = Self::Id>;

    /// The nodes that must complete before `node` starts, each once.
    fn dependencies(&self, node: Self::Id) -> impl Iterator<Item = Self::Id>;

    fn effect(&self, node: Self::Id) -> Effect<'_, Self>;

    /// The reservations that its allocs lie in. One may come many times.
    fn reservations(&self) -> impl Iterator<Item = &Reservation>;
}

/// What a node means for memory.
pub(crate) enum Effect<'g, G: Nodes> {
    Empty,
    Work,
    /// With its parameters, if it has more than a size.
    Alloc(Bounds, Option<&'g Alloc>),
    /// Frees the buffer of this alloc node of the same graph.
    FreeOf(G::Id),
    /// Frees whichever buffer has this address, which lies in this reservation.
    FreeAt(u64, Option<&'g Reservation>),
    Child(&'g G),
    /// Runs at most one of these graphs at a time, each any number of times.
    Bodies(&'g [G]),
}

/// What the graph that is being copied lies inside.
#[derive(Clone, Copy)]
struct Enclosure<Id> {
    /// The outermost graph's node, unless this is that graph.
    outermost: Option<Id>,
    /// The index of the first copy in the innermost body, if it is in one.
    body_start: Option<usize>,
}

impl<'g, G: Nodes> Flat<'g, G> {
    /// Flattens a graph, and matches each free with its alloc. Errors name the flat plan's nodes.
    pub(crate) fn of(device: &'g DeviceMemory, graph: &'g G) -> Result<Self> {
        let mut flat = Self::empty(device, graph);
        flat.fill()?;
        Ok(flat)
    }

    pub(super) fn empty(device: &'g DeviceMemory, graph: &'g G) -> Self {
        Self::new(device, graph, FlatPlan::Owned(Box::new(device.new_plan())))
    }

    pub(super) fn fill(&mut self) -> Result<()> {
        self.provenance.reserve(self.graph.index_bound());
        self.inline(self.graph, &[], Enclosure { outermost: None, body_start: None })?;
        // A free that came before its alloc found no buffer, and was taken for another graph's.
        for &address in self.foreign_frees.keys() {
            if let Some(buffer) = self.plan().buffer_holding(address, 1) {
                return Err(plan::Error::FreeBeforeAlloc { buffer }.into());
            }
        }
        Ok(())
    }

    /// Copies the graph's nodes after `entry`, and returns the copies of those that nothing follows.
    fn inline(
        &mut self,
        graph: &'g G,
        entry: &[NodeId],
        enclosure: Enclosure<G::Id>,
    ) -> Result<Vec<NodeId>> {
        for reservation in graph.reservations() {
            self.note_reservation(reservation)?;
        }
        let mut copies = vec![None; graph.index_bound()];
        let mut is_followed = vec![false; graph.index_bound()];
        for node in graph.in_order() {
            let mut deps = SmallVec::<[NodeId; 4]>::new();
            for earlier in graph.dependencies(node).map(G::index) {
                is_followed[earlier] = true;
                deps.push(copies[earlier].expect("dependencies come first"));
            }
            let deps = if deps.is_empty() { entry } else { &deps };
            copies[G::index(node)] = Some(self.copy(graph, node, deps, &copies, enclosure)?);
        }
        let ends = copies.into_iter().zip(is_followed).filter(|(_, is_followed)| !is_followed);
        Ok(ends.filter_map(|(copy, _)| copy).collect())
    }

    /// Copies one node, and returns the copy that its successors follow.
    fn copy(
        &mut self,
        graph: &'g G,
        node: G::Id,
        deps: &[NodeId],
        copies: &[Option<NodeId>],
        enclosure: Enclosure<G::Id>,
    ) -> Result<NodeId> {
        let effect = graph.effect(node);
        let mut last = match effect {
            // With a node on each side of a child, many dependencies times many roots need few edges.
            Effect::Empty | Effect::Child(_) | Effect::Bodies(_) => {
                self.plan_mut().add_empty(deps)?
            }
            Effect::Work => self.plan_mut().add_work(deps)?,
            Effect::Alloc(bounds, alloc) => self.add_alloc(deps, bounds, alloc)?,
            Effect::FreeOf(alloc) => {
                let alloc = match copies[G::index(alloc)] {
                    Some(copy) => copy,
                    // An edge was removed, and the alloc comes later. The plan will refuse its free.
                    None => self.copy(graph, alloc, &[], copies, enclosure)?,
                };
                self.plan_mut().add_free(deps, alloc)?
            }
            Effect::FreeAt(address, reservation) => {
                if let Some(start) = enclosure.body_start {
                    self.check_allocated_in_body(start, address)?;
                }
                self.add_free_at(deps, address, reservation)?
            }
        };
        let from = Provenance { graph, node, outermost: enclosure.outermost.unwrap_or(node) };
        self.provenance.push(from);
        match effect {
            Effect::Child(child) => last = self.enclose(from, child, last, enclosure.body_start)?,
            // Only one runs at a time, so they are laid out as if in series.
            Effect::Bodies(bodies) => {
                for body in bodies {
                    let start = self.provenance.len();
                    last = self.enclose(from, body, last, Some(start))?;
                    self.check_nothing_escapes_body(start)?;
                }
            }
            _ => {}
        }
        Ok(last)
    }

    /// Copies a graph that lies inside `from` after `entry`, and returns a node that follows all of it.
    fn enclose(
        &mut self,
        from: Provenance<'g, G>,
        inner: &'g G,
        entry: NodeId,
        body_start: Option<usize>,
    ) -> Result<NodeId> {
        let (entry, outermost) = ([entry], Some(from.outermost));
        let ends = self.inline(inner, &entry, Enclosure { outermost, body_start })?;
        let exit = self.plan_mut().add_empty(if ends.is_empty() { &entry } else { &ends })?;
        self.provenance.push(from);
        Ok(exit)
    }

    fn note_reservation(&mut self, reservation: &'g Reservation) -> Result<()> {
        let addresses = reservation.addresses();
        if self.reservations.insert(addresses.start, reservation).is_none() {
            self.plan_mut().note_reservation(addresses.start, addresses.end - addresses.start)?;
        }
        Ok(())
    }

    fn add_alloc(
        &mut self,
        deps: &[NodeId],
        bounds: Bounds,
        alloc: Option<&Alloc>,
    ) -> Result<NodeId> {
        let buffer = self.plan_mut().add_alloc_at(deps, bounds.start, bounds.size)?;
        self.buffers.push(buffer);
        if let Some(alloc) = alloc {
            alloc.describe(self.plan_mut(), buffer.node)?;
            self.note_outside_access(bounds, alloc);
        }
        Ok(buffer.node)
    }

    /// What was another graph's buffer may be ours, now that parents and children are one plan.
    fn add_free_at(
        &mut self,
        deps: &[NodeId],
        address: u64,
        reservation: Option<&Reservation>,
    ) -> Result<NodeId> {
        if let Some(buffer) = self.plan().buffer_at(address) {
            return Ok(self.plan_mut().add_free(deps, buffer.node)?);
        }
        let node = self.plan_mut().add_empty(deps)?;
        if self.foreign_frees.insert(address, node).is_some() {
            return Err(Error::invalid(
                "free",
                format!("double free: two nodes free {address:#x}"),
            ));
        }
        self.foreign_reservations.extend(reservation.cloned());
        Ok(node)
    }
}
