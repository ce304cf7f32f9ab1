//! From the caller's graph to its memory, and to the graph that the driver gets.

use std::collections::BTreeSet;

use super::allocator::AllocatorState;
use super::driver::Calls;
use super::flatten::{TransferNodes, flatten};
use super::lowered::Lowered;
use super::placeholders::{Fit, Want};
use super::sketch::Sketch;
use super::vendor_buffers::VendorBuffers;
use super::{ExecOptions, RawGraph};
use crate::memory::{Bounds, ExecMemory, Occasion};
use crate::{Error, Result};

/// What an exec takes from a graph, at instantiation and at each update.
pub(super) struct Prepared {
    pub(super) lowered: Lowered,
    pub(super) memory: ExecMemory,
    /// Where its reservations start.
    pub(super) bases: Vec<u64>,
    pub(super) vendor_buffers: Option<VendorBuffers>,
}

impl AllocatorState {
    /// Backs the graph, and lets `hand_over` give it to the driver while its addresses are mapped.
    pub(super) fn prepare<T>(
        &self,
        calls: &Calls,
        graph: RawGraph,
        exec: ExecOptions,
        occasion: Occasion,
        fit: Fit,
        hand_over: impl FnOnce(&Sketch, &Lowered) -> Result<T>,
    ) -> Result<(T, Prepared)> {
        if graph.0 == 0 {
            return Err(Error::invalid("graph", "it is null"));
        }
        let is_checking = self.memory.checker().is_some();
        if is_checking {
            self.refuse_stray_uses(calls, graph)?;
        }
        let (mut lowered, sketch) = Lowered::read(self, calls, graph)?;
        let (mut flat, transfers) = flatten(&self.memory, &sketch)?;
        let bases: Vec<u64> = flat.bases().collect();
        let mut wants = self.wants(&bases, &transfers, fit);
        if is_checking {
            wants.extend(self.wants_for_poison(&sketch));
        }
        for &end in &transfers.foreign_ends {
            flat.keep_reserved(end);
        }
        let layout = flat.plan().layout()?;
        let mut memory = flat.back(layout, exec.memory_flags(), occasion)?;

        lowered.edit(self, calls, &sketch, exec.is_device_launched())?;
        memory.expect_poison(std::mem::take(&mut lowered.poisoned));
        let loan = self.placeholders.lend(wants)?;
        let value =
            lowered.hand_over(self, calls, &sketch, |lowered| hand_over(&sketch, lowered))?;
        drop(loan);

        let mut records = self.records();
        let built: BTreeSet<u64> =
            sketch.origins().into_iter().flat_map(|it| records.note_seen(it)).collect();
        drop(records);
        self.placeholders.unprepare_regions(&built);
        self.placeholders.seal(built, memory.layout().escapes());
        for end in transfers.foreign_ends {
            self.placeholders.unprepare(end);
        }
        self.pool().count_overhead();
        Ok((value, Prepared { lowered, memory, bases, vendor_buffers: VendorBuffers::of(&sketch) }))
    }

    /// What must be mapped while the driver takes the graph's memsets and copies.
    fn wants(&self, bases: &[u64], transfers: &TransferNodes, fit: Fit) -> Vec<Want> {
        if transfers.ends.is_empty() {
            return Vec::new();
        }
        // On tiles a memset is refused, and a pitched copy can crash ROCm 6. ROCm 7 refuses it.
        let has_memset = transfers.ends.iter().any(|&[from, to]| from == to && to != 0);
        let is_old = self.backend.0.rocm().is_some_and(|rocm| !rocm.describes_copies());
        let fit = if has_memset || is_old { Fit::Whole } else { fit };
        let mut wants: Vec<_> = bases.iter().map(|&base| Want::Region(base)).collect();
        wants.extend(self.guesses(&transfers.ends));
        wants.extend(transfers.foreign_ends.iter().map(|&end| Want::Buffer(end, fit)));
        for &buffer in &transfers.whole {
            wants.push(Want::Pages(Bounds::from(buffer).pages(self.pool().page_size()), fit));
        }
        wants
    }

    /// If ROCm does not tell where some copy goes, it may go to any buffer that outlives its graph.
    /// One that is not mapped when the graph is instantiated is left out of its launches, in silence.
    pub(super) fn guesses(&self, ends: &[[u64; 2]]) -> Vec<Want> {
        let Some(rocm) = self.backend.0.rocm() else { return Vec::new() };
        let is_in_doubt =
            |&[from, to]: &[u64; 2]| from == 0 || (from != to && !rocm.describes_copies());
        if !ends.iter().any(is_in_doubt) {
            return Vec::new();
        }
        // Graphs that are gone are forgotten first.
        drop(self.records());
        self.memory.escaping_addresses().into_iter().map(Want::Guess).collect()
    }
}
