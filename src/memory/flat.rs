//! A graph as one plan, with all that a backing needs beside the layout.

use std::collections::BTreeMap;
use std::ops::Range;

use super::inline::Nodes;
use super::{Alloc, Bounds, DeviceMemory};
use crate::Result;
use crate::plan::{Buffer, NodeId, Plan};
use crate::pool::{BackingOptions, Reservation};

/// Where a node of the flat plan came from.
pub(crate) struct Provenance<'g, G: Nodes> {
    /// The graph that has the node. It may be a child or a body.
    pub(crate) graph: &'g G,
    pub(crate) node: G::Id,
    /// The node of the outermost graph that it is, or lies inside.
    pub(super) outermost: G::Id,
}

impl<G: Nodes> Clone for Provenance<'_, G> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<G: Nodes> Copy for Provenance<'_, G> {}

pub(super) enum FlatPlan<'g> {
    /// The graph had nothing to flatten, so its own plan serves.
    Borrowed(&'g Plan),
    Owned(Box<Plan>),
}

/// The graph `G` with the nodes of its children and bodies in their places.
pub(crate) struct Flat<'g, G: Nodes> {
    pub(super) device: &'g DeviceMemory,
    pub(super) graph: &'g G,
    plan: FlatPlan<'g>,
    /// By the index of each node of the plan. It is empty if those are the graph's own.
    pub(super) provenance: Vec<Provenance<'g, G>>,
    /// The buffers that were copied, in that order.
    pub(super) buffers: Vec<Buffer>,
    /// The reservations of its own buffers, by base.
    pub(super) reservations: BTreeMap<u64, &'g Reservation>,
    pub(super) peer_access: BackingOptions,
    /// The addresses of the buffers that the user has marked whole, and so may export or register.
    pub(super) exportable: Vec<u64>,
    /// The node that frees each buffer of another graph, by address.
    pub(super) foreign_frees: BTreeMap<u64, NodeId>,
    /// The bytes of other graphs' buffers that must be live at each launch.
    pub(super) foreign_uses: Vec<Range<u64>>,
    /// What keeps those buffers' addresses from a later graph.
    pub(super) foreign_reservations: Vec<Reservation>,
}

impl<'g, G: Nodes> Flat<'g, G> {
    pub(super) fn new(device: &'g DeviceMemory, graph: &'g G, plan: FlatPlan<'g>) -> Self {
        Self {
            device,
            graph,
            plan,
            provenance: Vec::new(),
            buffers: Vec::new(),
            reservations: BTreeMap::new(),
            peer_access: BackingOptions::new(),
            exportable: Vec::new(),
            foreign_frees: BTreeMap::new(),
            foreign_uses: Vec::new(),
            foreign_reservations: Vec::new(),
        }
    }

    pub(crate) fn plan(&self) -> &Plan {
        match &self.plan {
            FlatPlan::Borrowed(plan) => plan,
            FlatPlan::Owned(plan) => plan,
        }
    }

    pub(super) fn plan_mut(&mut self) -> &mut Plan {
        if let FlatPlan::Borrowed(plan) = self.plan {
            self.plan = FlatPlan::Owned(Box::new(plan.fork()));
        }
        match &mut self.plan {
            FlatPlan::Owned(plan) => plan,
            FlatPlan::Borrowed(_) => unreachable!("it was just copied"),
        }
    }

    pub(crate) fn into_plan(self) -> Plan {
        match self.plan {
            FlatPlan::Borrowed(plan) => plan.fork(),
            FlatPlan::Owned(plan) => *plan,
        }
    }

    /// Each node of a plan that [`Self::of`] made, with where it came from.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = (NodeId, Provenance<'g, G>)> {
        self.plan().nodes().zip(self.provenance.iter().copied())
    }

    /// The bases of the reservations that its own buffers lie in.
    pub(crate) fn bases(&self) -> impl Iterator<Item = u64> {
        self.reservations.keys().copied()
    }

    /// Keeps an address of another graph's from going to a later one, for as long as the exec lasts.
    pub(crate) fn keep_reserved(&mut self, address: u64) {
        self.foreign_reservations.extend(self.device.pool().reservation_at(address));
    }

    /// Keeps whole the buffers that work needs so, and those that escape if the device needs that.
    pub(crate) fn keep_whole(&mut self, touched: &[Buffer]) -> Result<()> {
        let mut whole = touched.to_vec();
        if self.device.facts().needs_whole_escapes {
            whole.extend(escaping(self.plan()));
        }
        for buffer in whole {
            // Asking first spares a borrowed plan its copy.
            if !self.plan().is_whole(buffer.node) {
                self.plan_mut().keep_whole(buffer.node)?;
            }
        }
        Ok(())
    }

    /// Notes who else may reach a buffer.
    pub(super) fn note_outside_access(&mut self, bounds: Bounds, alloc: &Alloc) {
        if alloc.whole {
            self.exportable.push(bounds.start);
        }
        for peer in self.device.peers_of(alloc) {
            let so_far = std::mem::take(&mut self.peer_access);
            self.peer_access = so_far.peer_access(bounds.bytes(), peer);
        }
    }
}

/// The buffers that a plan has no free for, in the order they were added.
pub(crate) fn escaping(plan: &Plan) -> impl Iterator<Item = Buffer> {
    plan.buffers().filter(|buffer| plan.free_of(buffer.node).is_none())
}
