//! A workload with its memory nodes taken out, on addresses in one plain allocation.

use std::collections::BTreeMap;

use graphmem::{Address, Alloc, Allocation, NodeParams, Result};

use crate::chain::Builder;
use crate::support::{Kit, Workload};

/// Made ahead, so that the floor's figures are the driver's alone.
pub(crate) struct Script {
    /// Each piece of work, and the earlier ones that it follows.
    steps: Vec<(NodeParams, Vec<usize>)>,
    _memory: Allocation,
}

impl Script {
    pub(crate) fn new(workload: Workload<'_>, kit: &Kit) -> Result<Self> {
        let record = |base| {
            let mut recorder =
                Recorder { base, reuses: !workload.branches(), ..Recorder::default() };
            workload.add_to(&mut recorder, kit).map(|()| recorder)
        };
        let memory = kit.device.alloc(record(Address(0))?.size)?;
        Ok(Self { steps: record(memory.address())?.steps, _memory: memory })
    }

    pub(crate) fn add_to<B: Builder>(&self, graph: &mut B) -> Result<()> {
        let (mut nodes, mut deps) = (Vec::with_capacity(self.steps.len()), Vec::new());
        for (work, before) in &self.steps {
            deps.clear();
            deps.extend(before.iter().map(|&step| nodes[step]));
            nodes.push(graph.work(&deps, work.clone())?);
        }
        Ok(())
    }
}

/// Places buffers first fit. A node is the step that its successors follow, if there is one.
#[derive(Default)]
struct Recorder {
    base: Address,
    /// Whether a free precedes every later alloc.
    reuses: bool,
    /// The end of each live buffer, by offset.
    live: BTreeMap<u64, u64>,
    size: u64,
    steps: Vec<(NodeParams, Vec<usize>)>,
}

fn sole(deps: &[Option<usize>]) -> Option<usize> {
    assert!(deps.len() < 2, "no workload joins at a memory node");
    deps.first().copied().flatten()
}

impl Builder for Recorder {
    type Node = Option<usize>;

    fn alloc(&mut self, deps: &[Self::Node], alloc: Alloc) -> Result<(Self::Node, Address)> {
        let (size, mut offset) = (alloc.size.next_multiple_of(512), 0);
        for (&start, &end) in &self.live {
            if start - offset >= size {
                break;
            }
            offset = end;
        }
        self.live.insert(offset, offset + size);
        self.size = self.size.max(offset + size);
        Ok((sole(deps), self.base + offset))
    }

    fn free(&mut self, deps: &[Self::Node], buffer: Address) -> Result<Self::Node> {
        if self.reuses {
            self.live.remove(&(buffer.0 - self.base.0));
        }
        Ok(sole(deps))
    }

    fn join(&mut self, deps: &[Self::Node]) -> Result<Self::Node> {
        Ok(sole(deps))
    }

    fn work(&mut self, deps: &[Self::Node], work: impl Into<NodeParams>) -> Result<Self::Node> {
        self.steps.push((work.into(), deps.iter().copied().flatten().collect()));
        Ok(Some(self.steps.len() - 1))
    }
}
