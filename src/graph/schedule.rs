//! What an exec runs: a graph's work, with its memory nodes contracted away.

use std::collections::HashSet;
use std::sync::Arc;

use super::operation::Operation;
use super::{Graph, Memset};
use crate::Result;
use crate::memory::{ExecFlags, ExecMemory, Nodes, Occasion, POISON};
use crate::plan::{Buffer, Plan};
use crate::runtime::{Address, Storage};

/// The work of a graph, with no memory nodes.
pub(super) struct ExecSchedule {
    /// For each step, the earlier steps that it follows.
    pub(super) dependencies: Arc<[Vec<usize>]>,
    /// None for a step that only orders others.
    pub(super) operations: Vec<Option<Arc<Operation>>>,
    /// The step of each work node of the outermost graph, by node index.
    pub(super) step_of: Vec<Option<u32>>,
    /// The allocations that must hear of every launch.
    pub(super) tracked: Vec<Arc<Storage>>,
}

impl ExecSchedule {
    /// Whether a driver will take it only while graph memory is mapped.
    pub(super) fn needs_mappings(&self) -> bool {
        self.operations.iter().flatten().any(|operation| !operation.operands.buffers.is_empty())
    }

    pub(super) fn find_tracked(&mut self) {
        let storages =
            self.operations.iter().flatten().flat_map(|operation| &operation.operands.storages);
        let mut seen = HashSet::new();
        let tracked = storages
            .filter(|storage| storage.tracks_launches() && seen.insert(storage.extent.start));
        self.tracked = tracked.cloned().collect();
    }
}

impl Graph {
    /// Checks the graph, and splits it into its work and its memory.
    pub(super) fn compile(
        &self,
        flags: ExecFlags,
        occasion: Occasion,
    ) -> Result<(ExecSchedule, ExecMemory)> {
        let mut flat = self.memory.flatten()?;
        let layout = flat.lay_out()?;
        let is_checking = self.device.memory().checker().is_some();
        let poisoned_by = |node| {
            let buffer = flat.plan().buffer(node).filter(|it| it.size >= 4)?;
            (buffer.node != node).then_some(buffer)
        };
        let steps = match is_checking {
            true => flat.plan().contract_keeping(|node| poisoned_by(node).is_some()),
            false => flat.plan().contract(),
        };
        let mut poisoned = Vec::new();
        let mut step_of = vec![None; self.memory.index_bound()];
        let mut dependencies = Vec::with_capacity(steps.len());
        let mut operations = Vec::with_capacity(steps.len());
        for (index, step) in steps.into_iter().enumerate() {
            step_of[flat.outermost(step.node).index()] = Some(index as u32);
            if is_checking && let Some(buffer) = poisoned_by(step.node) {
                operations.push(Some(self.poisoning(flat.plan(), buffer)?));
                poisoned.push(buffer.address);
            } else {
                operations.push(flat.work(step.node).cloned());
            }
            dependencies.push(step.dependencies);
        }
        let mut schedule = ExecSchedule {
            dependencies: dependencies.into(),
            operations,
            step_of,
            tracked: Vec::new(),
        };
        schedule.find_tracked();
        let mut memory = flat.back(layout, flags, occasion)?;
        memory.expect_poison(poisoned);
        Ok((schedule, memory))
    }

    /// What a buffer's free runs in the checking mode.
    fn poisoning(&self, plan: &Plan, buffer: Buffer) -> Result<Arc<Operation>> {
        let memset = Memset::new(Address(buffer.address), POISON, buffer.size / 4);
        Operation::new(&self.device, Some(plan), memset.into()).map(Arc::new)
    }
}
