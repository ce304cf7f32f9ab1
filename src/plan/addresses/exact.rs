//! Ranges that each keep one size: for the large buffers of [`Policy::ExactSize`](crate::plan::Policy),
//! and for slots.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::NextAlloc;
use super::holes::Hole;
use super::supply::AddressSupply;
use crate::plan::AddressNeed;
use crate::plan::index::NodeIndex;
use crate::plan::tuning::EXACT_TRIES;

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
        alloc: NextAlloc,
        reserve: impl FnOnce(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        let size = alloc.size.next_multiple_of(self.page_size);
        if let Some(hole) = self.take_idle(alloc, size) {
            return Ok(hole.start);
        }
        if self.supply.unused().start + size > self.supply.unused().end {
            self.supply.grow(size, self.page_size, reserve)?;
        }
        let start = self.supply.unused().start;
        self.supply.use_up_to(start + size);
        Ok(start)
    }

    pub(super) fn give_back(&mut self, address: u64, size: u64, free: NodeIndex) {
        let end = address + size.next_multiple_of(self.page_size);
        let hole = Hole::new(address..end, Some(free));
        self.idle.entry(hole.size).or_default().push_back(hole);
    }

    pub(super) fn forget(&mut self) {
        self.idle.clear();
    }

    fn take_idle(&mut self, alloc: NextAlloc, size: u64) -> Option<Hole> {
        let idle = self.idle.get_mut(&size)?;
        let newest = (0..idle.len()).rev().take(EXACT_TRIES);
        let oldest = (0..idle.len()).take(EXACT_TRIES);
        let found = newest.chain(oldest).find(|&at| idle[at].is_open_to(alloc))?;
        idle.remove(found)
    }
}
