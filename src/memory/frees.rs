//! Which buffer a free node names, and whether its graph may free it.

use std::sync::Arc;

use super::graph::NamedBuffer;
use super::{Bounds, GraphMemory, GraphNode};
use crate::plan::{self, Buffer, NodeId};
use crate::{Error, Result};

/// The buffer that a new free node would free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FreeTarget {
    /// One that the graph allocates, and has no free for.
    Own(Buffer),
    /// One that is live, or escapes another graph. That may be a child or a parent.
    Foreign(Bounds),
}

/// Whose buffer a free names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FreeOwner {
    ThisGraph,
    /// The address must then be the start of a buffer that is live, or escapes.
    AnotherGraph,
}

/// The rule for one more free of `address`, in a graph that has this many allocs and frees there.
#[inline]
pub(crate) fn owner_of_next_free(address: u64, allocs: usize, frees: usize) -> Result<FreeOwner> {
    if allocs > frees {
        Ok(FreeOwner::ThisGraph)
    } else if frees == 0 {
        Ok(FreeOwner::AnotherGraph)
    } else {
        Err(Error::invalid("free", format!("double free: this graph frees {address:#x} already")))
    }
}

impl<W> GraphMemory<W> {
    /// What a free of `address` would free. It fails on a second free, and on an address that is
    /// not the start of a buffer.
    pub(crate) fn free_target(&self, address: u64) -> Result<FreeTarget> {
        let own = self.plan.buffer_at(address);
        if let Some(buffer) = own
            && let Some(free) = self.plan.free_of(buffer.node)
        {
            // The plan can name both nodes.
            return Err(plan::Error::DoubleFree { buffer, free }.into());
        }
        let frees = usize::from(self.freed_addresses.contains(&address));
        match (owner_of_next_free(address, usize::from(own.is_some()), frees)?, own) {
            (FreeOwner::ThisGraph, Some(buffer)) => Ok(FreeTarget::Own(buffer)),
            _ => self.foreign_buffer_at(address).map(FreeTarget::Foreign),
        }
    }

    fn foreign_buffer_at(&self, address: u64) -> Result<Bounds> {
        if self.device.pool().is_eager(address) {
            return Err(Error::NotGraphMemory { address });
        }
        let is_inside_own = self.plan.buffer_holding(address, 1).is_some();
        if !is_inside_own {
            let bounds = self.device.find_buffer(address, 1)?;
            if bounds.start == address {
                return Ok(bounds);
            }
        }
        Err(Error::UnknownAddress { address })
    }

    /// Adds a free node. The alloc of one of the graph's own buffers must be among its ancestors.
    pub(crate) fn add_free(&mut self, deps: &[NodeId], target: FreeTarget) -> Result<NodeId> {
        self.check_room_for(1)?;
        match target {
            FreeTarget::Own(buffer) => {
                let id = self.plan.add_free(deps, buffer.node)?;
                self.note_own_free(buffer);
                Ok(id)
            }
            FreeTarget::Foreign(bounds) => self.add_free_at(deps, bounds),
        }
    }

    /// As [`Self::add_free`], where the edge from the alloc may come later, as the vendors allow.
    /// Instantiation refuses the graph if it has not.
    pub(crate) fn add_free_in_any_order(
        &mut self,
        deps: &[NodeId],
        target: FreeTarget,
    ) -> Result<NodeId> {
        let FreeTarget::Own(buffer) = target else { return self.add_free(deps, target) };
        self.check_room_for(1)?;
        let id = self.plan.add_free_in_any_order(deps, buffer.node)?;
        self.note_own_free(buffer);
        Ok(id)
    }

    fn note_own_free(&mut self, buffer: Buffer) {
        self.nodes.push(GraphNode::Free);
        self.retract(buffer);
    }

    /// Notes a free that the real graph has, and that was not added here. A second is then refused.
    pub(crate) fn assume_freed(&mut self, address: u64) {
        // The plan speaks for its own addresses, which a later buffer may have too.
        if self.plan.buffer_holding(address, 1).is_none() {
            self.freed_addresses.insert(address);
        }
    }

    fn add_free_at(&mut self, deps: &[NodeId], bounds: Bounds) -> Result<NodeId> {
        let id = self.plan.add_empty(deps)?;
        let reservation = self.device.pool().reservation_at(bounds.start);
        self.nodes.push(GraphNode::FreeAt(Arc::new(NamedBuffer { bounds, reservation })));
        self.freed_addresses.insert(bounds.start);
        Ok(id)
    }
}
