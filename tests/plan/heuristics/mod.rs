//! For each heuristic of the planner, a small graph that goes worse without it.
//!
//! `docs/planner.md` lists them. Sizes are in pages unless they say otherwise.

mod effort;
mod holes;
mod lanes;
mod mappings;
mod placement;
mod regimes;
mod reuse_cost;
mod shelves;
mod slots;

use graphmem::plan::{Buffer, NodeId};

use crate::support::{Builder, PAGE};

/// A graph that is taken for a chain. It holds one full page, and has no holes.
fn long_chain() -> Builder {
    let mut graph = Builder::new();
    graph.then_long_series();
    graph
}

/// A graph that has just branched. It holds two full pages, and has no holes.
fn just_branched() -> Builder {
    let mut graph = Builder::new();
    graph.alloc(&[], PAGE);
    graph.then_alloc(PAGE);
    graph
}

/// A graph that has branched so often that it reuses any addresses. It has no holes.
fn crowded() -> Builder {
    let mut graph = Builder::new();
    for _ in 0..2048 {
        graph.alloc(&[], PAGE);
    }
    graph
}

impl Builder {
    fn then_long_series(&mut self) {
        for _ in 0..32 {
            self.then_alloc(PAGE / 32);
        }
    }

    /// Allocates a buffer, and frees it at once.
    fn then_scratch(&mut self, size: u64) -> Buffer {
        let buffer = self.then_alloc(size);
        self.then_free(buffer);
        buffer
    }

    /// Leaves a hole with a live page above it, so that it can neither grow nor join the next.
    fn then_hole(&mut self, size: u64) -> Buffer {
        let buffer = self.then_alloc(size);
        self.then_alloc(PAGE);
        self.then_free(buffer);
        buffer
    }

    /// Buffers side by side, each on a branch of its own.
    fn roots<const N: usize>(&mut self, sizes: [u64; N]) -> [Buffer; N] {
        sizes.map(|size| self.alloc(&[], size))
    }

    /// Frees a buffer just after its alloc, whatever else has been added.
    fn free_on_branch(&mut self, buffer: Buffer) -> NodeId {
        self.plan.add_free(&[buffer.node], buffer.node).unwrap()
    }
}
