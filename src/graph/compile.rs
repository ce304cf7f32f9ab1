//! From a graph to what an exec needs: uses checked, memory laid out, memory nodes contracted away.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::block::Block;
use super::builder::Node;
use super::flat::Flat;
use super::operation::Operation;
use super::space::Space;
use super::{Address, Extent, Graph};
use crate::plan::{self, Layout, NodeId};
use crate::pool::{BackingOptions, Reservation};
use crate::{Error, Result};

/// The work of a graph, with no memory nodes.
pub(super) struct Program {
    /// For each step, the earlier steps that it follows.
    pub(super) dependencies: Arc<[Vec<usize>]>,
    /// None for a step that only orders others.
    pub(super) operations: Vec<Option<Arc<Operation>>>,
    /// The step of each work node of the outermost graph, by node index.
    pub(super) step_of: Vec<Option<u32>>,
    /// What it does with other graphs' buffers.
    pub(super) uses: Vec<Range<u64>>,
    pub(super) frees: Vec<u64>,
    /// The allocations that must hear of every launch.
    pub(super) tracked: Vec<Arc<Block>>,
}

impl Program {
    /// Whether a driver will take it only while graph memory is mapped.
    pub(super) fn needs_mappings(&self) -> bool {
        self.operations.iter().flatten().any(|operation| !operation.memory.buffers.is_empty())
    }

    pub(super) fn find_tracked(&mut self) {
        let blocks =
            self.operations.iter().flatten().flat_map(|operation| &operation.memory.blocks);
        let mut seen = HashSet::new();
        let tracked =
            blocks.filter(|block| block.tracks_launches() && seen.insert(block.extent.start));
        self.tracked = tracked.cloned().collect();
    }
}

pub(super) struct Compiled {
    pub(super) program: Program,
    pub(super) layout: Layout,
    pub(super) reservations: Vec<Reservation>,
    pub(super) options: BackingOptions,
}

impl Graph {
    pub(super) fn compile(&self) -> Result<Compiled> {
        let mut flat = Flat::of(self)?;
        let (uses, layout) = flat.lay_out()?;
        let mut step_of = vec![None; self.nodes.len()];
        let steps = flat.plan().contract();
        let mut dependencies = Vec::with_capacity(steps.len());
        let mut operations = Vec::with_capacity(steps.len());
        for (index, step) in steps.into_iter().enumerate() {
            step_of[flat.origin(step.node).index()] = Some(index as u32);
            operations.push(flat.operation(step.node).cloned());
            dependencies.push(step.dependencies);
        }
        let mut options = BackingOptions::new();
        for buffer in flat.plan().buffers() {
            let Node::Alloc(Some(alloc)) = flat.node(buffer.node) else { continue };
            for &peer in &alloc.peers {
                options = options.peer_access(buffer.address..buffer.address + buffer.size, peer);
            }
        }
        let (dependencies, frees) = (dependencies.into(), flat.frees.into_keys().collect());
        let mut program =
            Program { dependencies, operations, step_of, uses, frees, tracked: Vec::new() };
        program.find_tracked();
        let reservations = flat.reservations.into_values().cloned().collect();
        Ok(Compiled { program, layout, reservations, options })
    }
}

impl Flat<'_> {
    /// Makes every check of an instantiation. Returns the uses of other graphs' buffers, and the layout.
    pub(super) fn lay_out(&mut self) -> Result<(Vec<Range<u64>>, Layout)> {
        let checked = self.check_uses().and_then(|uses| Ok((uses, self.plan().layout()?)));
        checked.map_err(|error| self.blame(error))
    }

    /// Checks that every memset and copy runs while its buffers are live, and keeps whole those that
    /// the back end needs whole. Returns the uses of other graphs' buffers.
    fn check_uses(&mut self) -> Result<Vec<Range<u64>>> {
        let (plan, backend) = (self.plan(), self.graph.device.execution());
        if let Some(buffer) = self.frees.keys().find_map(|&at| plan.buffer_holding(at, 1)) {
            return Err(plan::Error::FreeBeforeAlloc { buffer }.into());
        }
        let (mut foreign, mut whole) = (Vec::new(), Vec::new());
        for node in plan.nodes() {
            let Some(operation) = self.operation(node) else { continue };
            for range in &operation.memory.buffers {
                match plan.check_use(node, range.start, range.end - range.start)? {
                    Some(buffer) => {
                        whole.extend(backend.needs_whole(&operation.command).then_some(buffer.node))
                    }
                    None => {
                        self.check_foreign_use(node, range)?;
                        foreign.push(range.clone());
                    }
                }
            }
        }
        if backend.needs_whole_escapes() {
            let buffers = plan.buffers().map(|buffer| buffer.node);
            whole.extend(buffers.filter(|&node| plan.free_of(node).is_none()));
        }
        whole.retain(|&buffer| !plan.is_whole(buffer));
        whole.into_iter().try_for_each(|buffer| self.plan_mut().keep_whole(buffer))?;
        foreign.sort_unstable_by_key(|range| (range.start, range.end));
        foreign.dedup();
        Ok(foreign)
    }

    fn check_foreign_use(&self, node: NodeId, range: &Range<u64>) -> Result<()> {
        let refuse = |problem: String| {
            Err(Error::invalid("graph", format!("{} {problem}", self.origin(node))))
        };
        let (graph, address) = (self.graph, Address(range.start));
        let own = Space::holding(&graph.spaces, address.0).is_some();
        match graph.device.extent(address) {
            Err(_) if own => {
                return refuse(format!("uses {address}, whose alloc node was removed"));
            }
            // Both cannot be live, and AutoFreeOnLaunch would take that one for ours and unmap it.
            Ok(Extent { start, .. }) if self.plan().buffer_at(start.0).is_some() => {
                return refuse(format!(
                    "uses another graph's buffer at {start}, where this graph has one of its own"
                ));
            }
            _ => {}
        }
        match self.frees.range(..=range.start).next_back() {
            Some((&start, &(size, free)))
                if range.start - start < size && !self.plan().precedes(node, free)? =>
            {
                let free = self.origin(free);
                refuse(format!(
                    "may run after {free} frees the buffer at {start:#x}; order it before the free"
                ))
            }
            _ => Ok(()),
        }
    }
}
