//! Addresses that freed buffers left behind, and who may take them over.

use std::collections::{BTreeMap, BTreeSet};

use super::NodeId;
use super::dag::Dag;

/// How many holes an alloc tries. On a wide graph most belong to other branches.
const TRIES: usize = 32;

#[derive(Clone, Copy, Debug)]
struct Hole {
    size: u64,
    /// A free node that is, or follows, the free of every buffer that was here.
    after: u32,
}

#[derive(Debug, Default)]
pub(super) struct Holes {
    by_address: BTreeMap<u64, Hole>,
    by_size: BTreeSet<(u64, u64)>,
}

impl Holes {
    /// Adds a hole, joined with the neighbours that were freed before it. `is_edge` tells where a reservation begins.
    pub(super) fn add(
        &mut self,
        dag: &Dag,
        mut start: u64,
        mut end: u64,
        after: u32,
        is_edge: impl Fn(u64) -> bool,
    ) {
        while let Some((&address, &hole)) = self.by_address.range(..start).next_back()
            && address + hole.size == start
            && !is_edge(start)
            && dag.reaches(hole.after, after)
        {
            self.remove(address, hole);
            start = address;
        }
        while let Some(&hole) = self.by_address.get(&end)
            && !is_edge(end)
            && dag.reaches(hole.after, after)
        {
            self.remove(end, hole);
            end += hole.size;
        }
        self.insert(
            start,
            Hole {
                size: end - start,
                after,
            },
        );
    }

    /// Takes `size` bytes from the smallest hole that a node with these dependencies may use.
    pub(super) fn take(&mut self, dag: &Dag, deps: &[NodeId], size: u64) -> Option<u64> {
        let fitting = self.by_size.range((size, 0)..).take(TRIES);
        let (address, hole) = fitting
            .map(|&(_, address)| (address, self.by_address[&address]))
            .find(|(_, hole)| dag.reaches_any(hole.after, deps))?;
        self.remove(address, hole);
        if hole.size > size {
            self.insert(
                address + size,
                Hole {
                    size: hole.size - size,
                    ..hole
                },
            );
        }
        Some(address)
    }

    fn insert(&mut self, address: u64, hole: Hole) {
        self.by_address.insert(address, hole);
        self.by_size.insert((hole.size, address));
    }

    fn remove(&mut self, address: u64, hole: Hole) {
        self.by_address.remove(&address);
        self.by_size.remove(&(hole.size, address));
    }
}
