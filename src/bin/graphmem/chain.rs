//! A trace as a graph, for graphmem and for a vendor's memory nodes alike. The benchmarks include this.

use graphmem::trace::Event;
use graphmem::{Address, Alloc, Graph, NodeId, NodeParams, Result};

use smallvec::SmallVec;

use crate::pattern::Pattern;
use crate::recording::Recording;

/// Something that nodes can be added to.
pub(crate) trait Builder {
    type Node: Copy;

    fn alloc(&mut self, deps: &[Self::Node], alloc: Alloc) -> Result<(Self::Node, Address)>;
    fn free(&mut self, deps: &[Self::Node], buffer: Address) -> Result<Self::Node>;
    fn join(&mut self, deps: &[Self::Node]) -> Result<Self::Node>;
    fn work(&mut self, deps: &[Self::Node], work: impl Into<NodeParams>) -> Result<Self::Node>;
}

impl Builder for Graph {
    type Node = NodeId;

    fn alloc(&mut self, deps: &[NodeId], alloc: Alloc) -> Result<(NodeId, Address)> {
        self.add_alloc(deps, alloc)
    }

    fn join(&mut self, deps: &[NodeId]) -> Result<NodeId> {
        self.add_empty(deps)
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
pub(crate) unsafe fn add_trace<B: Builder>(
    graph: &mut B,
    recording: &Recording,
    pattern: &Pattern,
    flags: Address,
) -> Result<()> {
    let mut addresses = vec![Address::default(); recording.buffers.len()];
    let mut added: Vec<B::Node> = Vec::with_capacity(recording.nodes.len());
    for node in &recording.nodes {
        let deps: SmallVec<[B::Node; 2]> = node.after.iter().map(|&it| added[it]).collect();
        let Some(event @ (Event::Alloc(row) | Event::Free(row))) = node.event else {
            added.push(graph.join(&deps)?);
            continue;
        };
        let (buffer, seed) = (&recording.buffers[row], row as u64);
        added.push(if event == Event::Alloc(row) {
            let (alloc, address) =
                graph.alloc(&deps, Alloc::new(buffer.size).aligned(buffer.alignment))?;
            addresses[row] = address;
            // SAFETY: the kernel follows the buffer's alloc, and all that follows that follows it.
            graph.work(&[alloc], unsafe { pattern.write(address, buffer.size, seed) })?
        } else {
            // SAFETY: a free follows its alloc, or is refused. The caller vouches for the flags.
            let check =
                unsafe { pattern.check(addresses[row], buffer.size, seed, flags + 4 * seed) };
            let check = graph.work(&deps, check)?;
            graph.free(&[check], addresses[row])?
        });
    }
    Ok(())
}
