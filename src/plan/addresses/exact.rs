//! Addresses for the large buffers of [`Policy::ExactSize`](crate::plan::Policy): each range keeps one size.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::holes::Hole;
use super::space::Space;
use crate::plan::NodeId;
use crate::plan::dag::Dag;

/// How many idle ranges an alloc tries from each end: the newest may be of its own branch, and the
/// oldest from before its branch forked.
const TRIES: usize = 16;

#[derive(Debug, Default)]
pub(super) struct ExactRanges {
    pub(super) space: Space,
    idle: BTreeMap<u64, VecDeque<Hole>>,
}

impl ExactRanges {
    pub(super) fn take<E>(
        &mut self,
        dag: &Dag,
        deps: &[NodeId],
        size: u64,
        page_size: u64,
        reserve: impl FnOnce(u64) -> Result<u64, E>,
    ) -> Result<u64, E> {
        if let Some(idle) = self.idle.get_mut(&size) {
            let mut tries = (0..idle.len()).rev().take(TRIES).chain((0..idle.len()).take(TRIES));
            let found = tries.find(|&at| idle[at].is_open_to(dag, deps));
            if let Some(hole) = found.and_then(|at| idle.remove(at)) {
                return Ok(hole.start);
            }
        }
        if self.space.unused.start + size > self.space.unused.end {
            self.space.grow(size, page_size, reserve)?;
        }
        self.space.unused.start += size;
        Ok(self.space.unused.start - size)
    }

    pub(super) fn give_back(&mut self, range: Range<u64>, free: u32) {
        let hole = Hole::new(range, Some(free));
        self.idle.entry(hole.size).or_default().push_back(hole);
    }

    pub(super) fn forget(&mut self) {
        self.idle.clear();
    }
}
