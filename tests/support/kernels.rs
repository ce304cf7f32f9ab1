//! Calls of the test kernels. Each case vouches for the memory that it names in them.

use graphmem::{Address, KernelArg, KernelCall, Module};

use super::Rig;

const BLOCK: u32 = 256;

impl Rig {
    pub(crate) fn module(&self) -> &Module {
        &self.module
    }

    pub(crate) fn write(&self, buffer: Address, size: u64, seed: u64) -> KernelCall {
        // SAFETY: the case vouches for the buffer.
        unsafe { self.pattern.write(buffer, size, seed) }
    }

    /// A failed check fails the case, at its end.
    pub(crate) fn check(&self, buffer: Address, size: u64, seed: u64) -> KernelCall {
        // SAFETY: the case vouches for the buffer, and the call keeps the flag alive.
        unsafe { self.pattern.check(buffer, size, seed, self.corrupt.address()) }
    }

    /// The kernels below work on `count` values of `u32` at `out`.
    pub(crate) fn fill(&self, out: Address, count: u64, value: u32) -> KernelCall {
        self.over("fill", count, &[&out, &count, &value])
    }

    pub(crate) fn increment(&self, out: Address, count: u64) -> KernelCall {
        self.over("increment", count, &[&out, &count])
    }

    pub(crate) fn accumulate(&self, out: Address, count: u64, terms: Address) -> KernelCall {
        self.over("accumulate", count, &[&out, &count, &terms])
    }

    pub(crate) fn square(&self, out: Address, count: u64, input: Address) -> KernelCall {
        self.over("square", count, &[&out, &count, &input])
    }

    pub(crate) fn churn(&self, out: Address, count: u64, rounds: u32) -> KernelCall {
        self.over("churn", count, &[&out, &count, &rounds])
    }

    pub(super) fn over(&self, name: &str, count: u64, args: &[&dyn KernelArg]) -> KernelCall {
        let kernel = self.module.kernel(name).unwrap();
        let blocks = count.div_ceil(BLOCK.into()).min(4096) as u32;
        // SAFETY: the callers above match each kernel's parameters, and the case vouches for the memory.
        unsafe { kernel.call(blocks, BLOCK.min(count as u32), args) }
    }
}
