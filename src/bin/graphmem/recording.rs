//! A program's buffers and the order of their allocs and frees, whichever file told them. The
//! benchmarks and the fuzzer include this.

use std::sync::Arc;

use graphmem::Policy;
use graphmem::plan::{AddressCounter, Buffer, Error, NodeId, Plan};
use graphmem::trace::{Event, Trace};
use smallvec::SmallVec;

/// One buffer. Steps count the allocs and frees, in one order that they may run in.
#[derive(Clone)]
pub(crate) struct Lifetime {
    pub(crate) id: String,
    pub(crate) lower: u64,
    pub(crate) upper: u64,
    pub(crate) size: u64,
    pub(crate) alignment: u64,
    /// Its line of Python.
    pub(crate) label: Option<Arc<str>>,
    /// False if the file has no free for it. It then gets one after everything else.
    pub(crate) is_freed: bool,
    /// The name of its free node in a graph's dump.
    pub(crate) free_id: Option<Box<str>>,
}

/// Positions of earlier nodes, each once.
pub(crate) type Dependencies = SmallVec<[usize; 2]>;

#[derive(Clone)]
pub(crate) struct Node {
    /// None if it only joins branches.
    pub(crate) event: Option<Event>,
    pub(crate) after: Dependencies,
}

/// What the allocator under the program took for these buffers.
#[derive(Clone, Copy)]
pub(crate) struct Original {
    pub(crate) allocator: &'static str,
    pub(crate) bytes: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Recording {
    pub(crate) buffers: Vec<Lifetime>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) original: Option<Original>,
    /// What the user must know to judge the figures.
    pub(crate) notes: Vec<String>,
}

impl From<&Trace> for Recording {
    fn from(trace: &Trace) -> Self {
        let buffers = trace.rows().iter().map(|row| Lifetime {
            id: row.id.clone(),
            lower: row.lower,
            upper: row.upper,
            size: row.size,
            alignment: row.alignment,
            label: None,
            is_freed: true,
            free_id: None,
        });
        let nodes = trace.events().into_iter().enumerate().map(|(index, event)| Node {
            event: Some(event),
            after: index.checked_sub(1).into_iter().collect(),
        });
        Self { buffers: buffers.collect(), nodes: nodes.collect(), ..Self::default() }
    }
}

impl Recording {
    pub(crate) fn events(&self) -> impl Iterator<Item = Event> {
        self.nodes.iter().filter_map(|node| node.event)
    }

    /// Whether its nodes can run in only one order.
    pub(crate) fn is_chain(&self) -> bool {
        self.nodes.iter().skip(1).zip(0..).all(|(node, previous)| node.after.contains(&previous))
    }

    /// The most bytes that are live together, in any order of running. `of_graph` is asked only if it branches.
    pub(crate) fn peak_bytes<E>(
        &self,
        of_graph: impl FnOnce() -> Result<u64, E>,
    ) -> Result<u64, E> {
        if self.is_chain() { Ok(self.serial_peak_bytes()) } else { of_graph() }
    }

    pub(crate) fn serial_peak_bytes(&self) -> u64 {
        // Reading has checked that all the sizes together fit.
        let (mut live, mut peak) = (0, 0);
        for event in self.events() {
            match event {
                Event::Alloc(row) => live += self.buffers[row].size,
                Event::Free(row) => live -= self.buffers[row].size,
            }
            peak = live.max(peak);
        }
        peak
    }

    /// A plan with these nodes, built with no look-ahead, and the buffer of each lifetime.
    pub(crate) fn plan(&self, page_size: u64) -> Result<(Plan, Vec<Buffer>), Error> {
        let mut plan = Plan::new(page_size, Policy::Packed)?;
        let mut addresses = AddressCounter::new(page_size);
        let mut buffers: Vec<Option<Buffer>> = vec![None; self.buffers.len()];
        let mut ids: Vec<NodeId> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let deps: SmallVec<[NodeId; 2]> = node.after.iter().map(|&it| ids[it]).collect();
            ids.push(match node.event {
                None => plan.add_empty(&deps)?,
                Some(Event::Alloc(row)) => {
                    let Lifetime { size, alignment, .. } = self.buffers[row];
                    let reserve = |bytes| addresses.reserve(bytes);
                    let buffer = plan.add_aligned_alloc(&deps, size, alignment, reserve)?;
                    buffers[row].insert(buffer).node
                }
                Some(Event::Free(row)) => {
                    plan.add_free(&deps, buffers[row].expect("its alloc comes first").node)?
                }
            });
        }
        Ok((plan, buffers.into_iter().flatten().collect()))
    }
}
