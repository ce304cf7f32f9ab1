//! The graphs that are measured, for any builder.

use graphmem::*;

use super::{Kit, MIB};
use crate::chain::{Builder, add_trace};
use crate::recording::Recording;

#[derive(Clone, Copy)]
pub(crate) enum Workload<'a> {
    /// This many allocs in series, then their frees.
    AllocsThenFrees(usize),
    /// 100 allocs, then as many memsets, kernels, copies and frees, all in series.
    Serial,
    /// Ten branches from one root, joined by a copy.
    Branches,
    IndependentBranches,
    /// This many allocs in series, for AutoFreeOnLaunch.
    AutoFree(usize),
    /// This many times an alloc, a kernel and a free.
    Chain(usize),
    /// One buffer of this size, filled and freed.
    Lone(u64),
    Trace(&'a Recording),
}

impl Workload<'_> {
    /// The graphs of AMD's hipPerfGraphLaunch.cc.
    pub(crate) const FIVE: [(&'static str, Workload<'static>); 5] = [
        ("1,024 allocs, 1,024 frees", Workload::AllocsThenFrees(1024)),
        ("100 buffers with work, in series", Workload::Serial),
        ("10 branches from one root", Workload::Branches),
        ("10 independent branches", Workload::IndependentBranches),
        ("1,024 allocs, AutoFreeOnLaunch", Workload::AutoFree(1024)),
    ];

    pub(crate) fn auto_frees(self) -> bool {
        matches!(self, Self::AutoFree(_))
    }

    pub(crate) fn branches(self) -> bool {
        matches!(self, Self::Branches | Self::IndependentBranches)
    }

    pub(crate) fn build(self, kit: &Kit) -> Result<Graph> {
        let mut graph = Graph::new(&kit.device);
        self.add_to(&mut graph, kit).map(|()| graph)
    }

    pub(crate) fn instantiate(self, graph: &Graph) -> Result<Exec> {
        graph.instantiate_with(ExecOptions::new().auto_free_on_launch(self.auto_frees()))
    }

    pub(crate) fn exec(self, kit: &Kit) -> Result<Exec> {
        self.instantiate(&self.build(kit)?)
    }

    pub(crate) fn add_to(self, graph: &mut impl Builder, kit: &Kit) -> Result<()> {
        let mut series = Series { graph, kit, last: None };
        match self {
            Self::AllocsThenFrees(count) => {
                series.allocs(count, 4)?.into_iter().try_for_each(|buffer| series.free(buffer))
            }
            Self::Serial => series.one_byte_buffers(0, 100),
            Self::Branches => series.branches(),
            Self::IndependentBranches => (0..10).try_for_each(|branch| {
                series.last = None;
                series.one_byte_buffers(branch, 1)
            }),
            Self::AutoFree(count) => series.allocs(count, 4).map(drop),
            Self::Chain(count) => (0..count).try_for_each(|_| series.scratch(4096)),
            Self::Lone(size) => series.scratch(size),
            Self::Trace(trace) => {
                assert!(4 * trace.buffers.len() as u64 <= 3 * MIB, "the kit has too few flags");
                // SAFETY: there is a flag for each row, and the kit outlives every graph.
                unsafe { add_trace(series.graph, trace, &kit.pattern, kit.flags()) }
            }
        }
    }
}

const FILL: usize = 0;
const INCREMENT: usize = 1;
const ACCUMULATE: usize = 2;

/// Adds each node after the last.
struct Series<'a, B: Builder> {
    graph: &'a mut B,
    kit: &'a Kit,
    last: Option<B::Node>,
}

impl<B: Builder> Series<'_, B> {
    fn alloc(&mut self, size: u64) -> Result<Address> {
        let (node, buffer) = self.graph.alloc(self.last.as_slice(), size.into())?;
        self.last = Some(node);
        Ok(buffer)
    }

    fn allocs(&mut self, count: usize, size: u64) -> Result<Vec<Address>> {
        (0..count).map(|_| self.alloc(size)).collect()
    }

    fn free(&mut self, buffer: Address) -> Result<()> {
        self.graph.free(self.last.as_slice(), buffer).map(|node| self.last = Some(node))
    }

    fn work(&mut self, work: impl Into<NodeParams>) -> Result<()> {
        self.graph.work(self.last.as_slice(), work).map(|node| self.last = Some(node))
    }

    /// Runs a kernel of cases.cu on `count` values of `u32` at `out`.
    fn kernel(
        &mut self,
        which: usize,
        out: Address,
        count: u64,
        more: Option<&dyn KernelArg>,
    ) -> Result<()> {
        let (blocks, threads) = (count.div_ceil(256).min(4096) as u32, count.min(256) as u32);
        let args: [&dyn KernelArg; 3] = [&out, &count, more.unwrap_or(&0u8)];
        let args = &args[..2 + usize::from(more.is_some())];
        // SAFETY: the callers match each kernel's parameters, on a live buffer padded to 512 bytes.
        self.work(unsafe { self.kit.kernels[which].call(blocks, threads, args) })
    }

    fn scratch(&mut self, size: u64) -> Result<()> {
        let buffer = self.alloc(size)?;
        self.kernel(FILL, buffer, size / 4, Some(&1u32))?;
        self.free(buffer)
    }

    fn one_byte_buffers(&mut self, first: u64, count: usize) -> Result<()> {
        let (buffers, results) = (self.allocs(count, 1)?, self.kit.on_host.address() + first);
        buffers.iter().try_for_each(|&buffer| self.work(Memset::new(buffer, 1u8, 1)))?;
        buffers.iter().try_for_each(|&buffer| self.kernel(INCREMENT, buffer, 1, None))?;
        let mut copies =
            (0..).zip(&buffers).map(|(at, &buffer)| Memcpy::new(results + at, buffer, 1));
        copies.try_for_each(|copy| self.work(copy))?;
        buffers.into_iter().try_for_each(|buffer| self.free(buffer))
    }

    fn branches(&mut self) -> Result<()> {
        const COUNT: u64 = 1024;
        const BYTES: u64 = 4 * COUNT;
        let (input, terms) = (self.kit.on_host.address(), self.kit.on_device.address());
        let (sums, gathered) = (input + BYTES, input + 11 * BYTES);
        self.work(Memcpy::new(terms, input, BYTES))?;
        let (root, mut ends) = (self.last, Vec::new());
        for branch in 0..10 {
            self.last = root;
            let buffer = self.alloc(BYTES)?;
            self.kernel(FILL, buffer, COUNT, Some(&100u32))?;
            self.kernel(ACCUMULATE, buffer, COUNT, Some(&terms))?;
            self.work(Memcpy::new(sums + branch * BYTES, buffer, BYTES))?;
            self.free(buffer)?;
            ends.extend(self.last);
        }
        self.graph.work(&ends, Memcpy::new(gathered, sums, 10 * BYTES)).map(drop)
    }
}
