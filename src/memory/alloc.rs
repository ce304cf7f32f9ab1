//! What an alloc node asks for.

use std::sync::Arc;

use crate::plan::{self, ALIGNMENT, NodeId, Plan};

/// The parameters of an alloc node or an eager allocation. A size in bytes converts into this.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alloc {
    /// The buffer's size in bytes.
    pub size: u64,
    /// Other devices that may use the buffer, by number. Naming its own device changes nothing.
    pub peers: Vec<u32>,
    /// Whether the buffer must lie in a single mapping, as one that is exported or registered with a
    /// library must. That costs memory, so mark few.
    pub whole: bool,
    /// Its name in reports.
    pub label: Option<Arc<str>>,
    /// Its address is a multiple of this: a power of two up to the page size. It is 512 at first,
    /// which every buffer gets.
    pub alignment: u64,
}

impl Alloc {
    /// A buffer of `size` bytes for this device alone.
    pub fn new(size: u64) -> Self {
        Self { size, peers: Vec::new(), whole: false, label: None, alignment: ALIGNMENT }
    }

    /// Gives the device numbered `peer` access too.
    #[must_use]
    pub fn peer(mut self, peer: u32) -> Self {
        self.peers.push(peer);
        self
    }

    /// Keeps the buffer in a single mapping.
    #[must_use]
    pub fn whole(self) -> Self {
        Self { whole: true, ..self }
    }

    /// Names the buffer in reports. A label is any text, and need not be unique.
    #[must_use]
    pub fn label(self, label: impl Into<Arc<str>>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Puts the buffer at a multiple of `alignment`, as direct storage needs.
    #[must_use]
    pub fn aligned(self, alignment: u64) -> Self {
        Self { alignment, ..self }
    }

    #[inline]
    pub(super) fn has_only_a_size(&self) -> bool {
        let Self { size: _, peers, whole, label, alignment } = self;
        peers.is_empty() && !whole && label.is_none() && *alignment == ALIGNMENT
    }

    /// Tells a plan what it needs to know of the buffer beside its size. It is here for the C ABI's
    /// plans, and is no part of the stable API.
    #[doc(hidden)]
    pub fn describe(&self, plan: &mut Plan, node: NodeId) -> Result<(), plan::Error> {
        if self.whole {
            plan.keep_whole(node)?;
        }
        if let Some(label) = &self.label {
            plan.set_label(node, label.clone())?;
        }
        Ok(())
    }
}

impl From<u64> for Alloc {
    fn from(size: u64) -> Self {
        Self::new(size)
    }
}
