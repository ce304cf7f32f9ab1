//! Addresses for the large buffers of [`Policy::ExactSize`](crate::plan::Policy): each range keeps one size.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::holes::Hole;
use super::supply::AddressSupply;
use crate::plan::dag::Dag;
use crate::plan::index::NodeIndex;
use crate::plan::tuning::EXACT_TRIES;
use crate::plan::{Buffer, NodeId};

#[derive(Debug)]
pub(super) struct ExactRanges {
    page_size: u64,
    pub(super) supply: AddressSupply,
    /// By size, oldest first.
    idle: BTreeMap<u64, VecDeque<Hole>>,
}

impl ExactRanges {
    pub(super) fn new(page_size: u64) -> Self {
        Self { page_size, supply: AddressSupply::default(), idle: BTreeMap::new() }
    }

    pub(super) fn take<E>(
        &mut self,
        dag: &Dag,
        deps: &[NodeId],
        size: u64,
        reserve: impl FnOnce(u64) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        let size = size.next_multiple_of(self.page_size);
        if let Some(hole) = self.take_idle(dag, deps, size) {
            return Ok(hole.start);
        }
        if self.supply.unused().start + size > self.supply.unused().end {
            self.supply.grow(size, self.page_size, reserve)?;
        }
        let start = self.supply.unused().start;
        self.supply.use_up_to(start + size);
        Ok(start)
    }

    pub(super) fn give_back(&mut self, buffer: Buffer, free: NodeIndex) {
        let end = buffer.end().next_multiple_of(self.page_size);
        let hole = Hole::new(buffer.address..end, Some(free));
        self.idle.entry(hole.size).or_default().push_back(hole);
    }

    pub(super) fn forget(&mut self) {
        self.idle.clear();
    }

    fn take_idle(&mut self, dag: &Dag, deps: &[NodeId], size: u64) -> Option<Hole> {
        let idle = self.idle.get_mut(&size)?;
        let newest = (0..idle.len()).rev().take(EXACT_TRIES);
        let oldest = (0..idle.len()).take(EXACT_TRIES);
        let found = newest.chain(oldest).find(|&at| idle[at].is_open_to(dag, deps))?;
        idle.remove(found)
    }
}
