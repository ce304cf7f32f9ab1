//! The logic that only CUDA's graphs reach, on sketches made by hand.

mod bodies;
mod edits;
mod vendor_buffers;

use std::sync::Arc;

use super::ledger::Marker;
use super::sketch::{Dependency, Node, Role, Sketch};
use super::{RawGraph, RawNode};
use crate::Alloc;
use crate::pool::Reservation;

fn marker(address: u64, alloc: Option<Alloc>, reservation: Option<Reservation>) -> Role {
    Role::Marker(Arc::new(Marker { token: 0, origin: 0, address, alloc, reservation }))
}

fn free(address: u64) -> Role {
    marker(address, None, None)
}

fn after(node: usize) -> Dependency {
    Dependency { node, completes: true }
}

/// A programmatic edge.
fn beside(node: usize) -> Dependency {
    Dependency { node, completes: false }
}

fn sketch(nodes: impl IntoIterator<Item = (Role, Vec<Dependency>)>) -> Sketch {
    let node = |(role, before): (Role, Vec<Dependency>)| Node {
        handle: RawNode(0),
        role,
        before: before.into(),
    };
    Sketch { graph: RawGraph(0), nodes: nodes.into_iter().map(node).collect() }
}

/// Each node after the one before it.
fn chain(roles: impl IntoIterator<Item = Role>) -> Sketch {
    let before = |position: usize| Vec::from_iter(position.checked_sub(1).map(after));
    sketch(roles.into_iter().enumerate().map(|(position, role)| (role, before(position))))
}
