//! Plans of any size, in the shapes whose growth is measured.

use fastrand::Rng;
use graphmem::plan::Layout;

use crate::plan_support::Builder;
use crate::plan_support::shapes::{any_size, fork_join};

/// Builds a plan of this many buffers.
pub(crate) type Shape = fn(&mut Rng, usize) -> Builder;

pub(crate) const SHAPES: [(&str, Shape); 4] = [
    ("chain", chain),
    ("fork-join, 4 wide", |rng, buffers| fork_join(rng, buffers / 4, 4, any_size)),
    ("fork-join, 20 wide", |rng, buffers| fork_join(rng, buffers / 20, 20, any_size)),
    ("fork-join, 500 wide", |rng, buffers| fork_join(rng, buffers / 500, 500, any_size)),
];

/// Buffers of random sizes and lives, a few dozen at a time, each with a kernel.
fn chain(rng: &mut Rng, buffers: usize) -> Builder {
    let (mut graph, mut live) = (Builder::new(), Vec::new());
    for _ in 0..buffers {
        live.push(graph.then_alloc(any_size(rng)));
        graph.then_work();
        while rng.usize(..64) < live.len() {
            graph.then_free(live.swap_remove(rng.usize(..live.len())));
        }
    }
    graph
}

/// All of the planner's work for one graph: addresses, layout and contraction.
pub(crate) fn plan(shape: Shape, buffers: usize) -> Layout {
    let graph = shape(&mut Rng::with_seed(1), buffers);
    std::hint::black_box(graph.plan.contract());
    graph.plan.layout().unwrap()
}
