//! Giving each buffer its address, with no knowledge of the nodes to come.

use std::collections::BTreeMap;
use std::ops::Range;

use super::dag::Dag;
use super::heap::Holes;
use super::{ADDRESS_LIMIT, ALIGNMENT, Buffer, Error, NodeId, Policy};

/// The end of each reservation, by its base.
#[derive(Clone, Debug)]
pub(super) struct Reservations {
    page_size: u64,
    ends: BTreeMap<u64, u64>,
}

impl Reservations {
    pub(super) fn new(page_size: u64) -> Self {
        Self {
            page_size,
            ends: BTreeMap::new(),
        }
    }

    pub(super) fn has(&self, base: u64, size: u64) -> bool {
        self.ends.get(&base).is_some_and(|end| end - base == size)
    }

    pub(super) fn add(&mut self, base: u64, size: u64) -> Result<(), Error> {
        let end = base.saturating_add(size);
        if size == 0
            || end > ADDRESS_LIMIT
            || !(base | size).is_multiple_of(self.page_size)
            || self.last_before(end).is_some_and(|other| other.end > base)
        {
            return Err(Error::BadReservation { base, size });
        }
        self.ends.insert(base, end);
        Ok(())
    }

    /// Whether an edge of a reservation lies strictly between `start` and `end`.
    pub(super) fn cuts(&self, start: u64, end: u64) -> bool {
        let inside = |edge| start < edge && edge < end;
        self.last_before(end)
            .is_some_and(|last| inside(last.start) || inside(last.end))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.ends.iter().map(|(&base, &end)| base..end)
    }

    fn last_before(&self, address: u64) -> Option<Range<u64>> {
        self.ends
            .range(..address)
            .next_back()
            .map(|(&base, &end)| base..end)
    }
}

#[derive(Debug)]
pub(super) struct Addresses {
    page_size: u64,
    policy: Policy,
    reserved: Vec<Range<u64>>,
    small: Range<u64>,
    large: Range<u64>,
    holes: Holes,
    freed: Vec<(Buffer, u32)>,
    /// The addresses of buffers older than this node are never given out again.
    reusable_from: u32,
}

impl Addresses {
    pub(super) fn new(page_size: u64, policy: Policy) -> Self {
        Self {
            page_size,
            policy,
            reserved: Vec::new(),
            small: 0..0,
            large: 0..0,
            holes: Holes::default(),
            freed: Vec::new(),
            reusable_from: 0,
        }
    }

    fn is_small(&self, size: u64) -> bool {
        match self.policy {
            Policy::Packed => size < 32 * self.page_size && !size.is_multiple_of(self.page_size),
            Policy::ExactSize => size < self.page_size,
        }
    }

    pub(super) fn take<E>(
        &mut self,
        dag: &Dag,
        deps: &[NodeId],
        size: u64,
        reserve: impl FnOnce(u64) -> Result<u64, E>,
    ) -> Result<u64, E> {
        for (buffer, free) in self.freed.drain(..) {
            let is_edge = |address| self.reserved.iter().any(|range| range.start == address);
            self.holes
                .add(dag, buffer.address, buffer.padded_end(), free, is_edge);
        }
        let small = self.is_small(size);
        let size = size.next_multiple_of(if small { ALIGNMENT } else { self.page_size });
        if small && let Some(address) = self.holes.take(dag, deps, size) {
            return Ok(address);
        }
        let unused = if small {
            &mut self.small
        } else {
            &mut self.large
        };
        if unused.end - unused.start < size {
            let total: u64 = self
                .reserved
                .iter()
                .map(|range| range.end - range.start)
                .sum();
            let bytes = size.max(total).max(64 * self.page_size);
            let base = reserve(bytes)?;
            *unused = base..base + bytes;
            self.reserved.push(unused.clone());
        }
        unused.start += size;
        Ok(unused.start - size)
    }

    pub(super) fn give_back(&mut self, buffer: Buffer, free: u32) {
        if buffer.node.index >= self.reusable_from
            && self.is_small(buffer.size)
            && self.owns(buffer.address)
        {
            self.freed.push((buffer, free));
        }
    }

    /// Stops relying on any order among the first `nodes` nodes.
    pub(super) fn forget(&mut self, nodes: u32) {
        self.holes = Holes::default();
        self.freed.clear();
        self.reusable_from = nodes;
    }

    /// Keeps later buffers clear of one that the caller placed at `address`.
    pub(super) fn avoid(&mut self, address: u64, nodes: u32) {
        if self.owns(address) {
            self.forget(nodes + 1);
            (self.small, self.large) = (0..0, 0..0);
        }
    }

    fn owns(&self, address: u64) -> bool {
        self.reserved.iter().any(|range| range.contains(&address))
    }
}
