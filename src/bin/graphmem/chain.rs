//! A trace as a graph, for graphmem and for a vendor's memory nodes alike. The benchmarks include this.

use graphmem::trace::{Event, Trace};
use graphmem::{Address, Graph, NodeId, NodeParams, Result};

use crate::pattern::Pattern;

/// Something that nodes can be added to.
pub(crate) trait Builder {
    type Node: Copy;

    fn alloc(&mut self, deps: &[Self::Node], size: u64) -> Result<(Self::Node, Address)>;
    fn free(&mut self, deps: &[Self::Node], buffer: Address) -> Result<Self::Node>;
    fn work(&mut self, deps: &[Self::Node], work: impl Into<NodeParams>) -> Result<Self::Node>;
}

impl Builder for Graph {
    type Node = NodeId;

    fn alloc(&mut self, deps: &[NodeId], size: u64) -> Result<(NodeId, Address)> {
        self.add_alloc(deps, size)
    }

    fn free(&mut self, deps: &[NodeId], buffer: Address) -> Result<NodeId> {
        self.add_free(deps, buffer)
    }

    fn work(&mut self, deps: &[NodeId], work: impl Into<NodeParams>) -> Result<NodeId> {
        self.add_node(deps, work)
    }
}

/// Adds the trace one event at a time, as a framework would. Each buffer gets a pattern after its
/// alloc, and a check before its free that sets its row's `u32` at `flags` if the pattern is gone.
///
/// # Safety
///
/// `flags` has an element for each row, for as long as the graph may run.
pub(crate) unsafe fn add_trace(
    graph: &mut impl Builder,
    trace: &Trace,
    pattern: &Pattern,
    flags: Address,
) -> Result<()> {
    let mut addresses = vec![Address::default(); trace.rows().len()];
    let mut last = None;
    for event in trace.events() {
        let (Event::Alloc(row) | Event::Free(row)) = event;
        let (size, seed) = (trace.rows()[row].size, row as u64);
        last = Some(if event == Event::Alloc(row) {
            let (alloc, buffer) = graph.alloc(last.as_slice(), size)?;
            addresses[row] = buffer;
            // SAFETY: the kernel follows the buffer's alloc and precedes its free, on a chain.
            graph.work(&[alloc], unsafe { pattern.write(buffer, size, seed) })?
        } else {
            // SAFETY: as above, and the caller vouches for the flags.
            let check = unsafe { pattern.check(addresses[row], size, seed, flags + 4 * seed) };
            let check = graph.work(last.as_slice(), check)?;
            graph.free(&[check], addresses[row])?
        });
    }
    Ok(())
}
