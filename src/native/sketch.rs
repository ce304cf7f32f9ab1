//! A native graph as it was read back from the driver.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::records::{Marker, OriginId};
use super::{RawGraph, RawNode};

/// A graph as it was when read.
pub(super) struct Sketch {
    pub(super) graph: RawGraph,
    /// Each after its dependencies, and otherwise in the driver's order.
    pub(super) nodes: Vec<Node>,
}

pub(super) struct Node {
    pub(super) handle: RawNode,
    pub(super) role: Role,
    pub(super) before: SmallVec<[Dependency; 2]>,
}

#[derive(Clone, Copy)]
pub(super) struct Dependency {
    /// A position in [`Sketch::nodes`].
    pub(super) node: usize,
    /// False if it need only have started, as on a programmatic edge.
    pub(super) completes: bool,
}

pub(super) enum Role {
    Marker(Arc<Marker>),
    /// With the address that it starts at.
    Memset(u64),
    /// With the two addresses that it starts at.
    Copy([u64; 2]),
    Child(Sketch),
    /// None if its bodies were not declared.
    Conditional(Option<Vec<Sketch>>),
    /// The size is zero on HIP.
    VendorAlloc {
        size: u64,
    },
    Work,
}

impl Node {
    pub(super) fn marker(&self) -> Option<&Arc<Marker>> {
        if let Role::Marker(marker) = &self.role { Some(marker) } else { None }
    }

    /// The graphs inside it.
    pub(super) fn inner(&self) -> &[Sketch] {
        match &self.role {
            Role::Child(child) => std::slice::from_ref(child),
            Role::Conditional(Some(bodies)) => bodies,
            _ => &[],
        }
    }
}

impl Sketch {
    /// Visits every node, those of children and bodies included.
    pub(super) fn each<'s>(&'s self, visit: &mut impl FnMut(&'s Node)) {
        for node in &self.nodes {
            visit(node);
            for inner in node.inner() {
                inner.each(visit);
            }
        }
    }

    /// Every marker with its node, those of children and bodies included.
    pub(super) fn markers(&self) -> Vec<(RawNode, &Marker)> {
        let mut markers = Vec::new();
        self.each(&mut |node| {
            if let Some(marker) = node.marker() {
                markers.push((node.handle, &**marker));
            }
        });
        markers
    }

    pub(super) fn any(&self, wanted: &impl Fn(&Role) -> bool) -> bool {
        let holds = |node: &Node| node.inner().iter().any(|inner| inner.any(wanted));
        self.nodes.iter().any(|node| wanted(&node.role) || holds(node))
    }

    pub(super) fn has_markers(&self) -> bool {
        self.any(&|role| matches!(role, Role::Marker(_)))
    }

    pub(super) fn origins(&self) -> FxHashSet<OriginId> {
        let mut origins = FxHashSet::default();
        self.each(&mut |node| origins.extend(node.marker().map(|marker| marker.origin)));
        origins
    }
}
