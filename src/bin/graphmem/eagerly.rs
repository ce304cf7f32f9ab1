//! A trace as calls on a stream, with no graph.

use graphmem::{Address, Alloc, NodeParams, Result, Stream};

use crate::chain::Builder;

/// It makes each node's call at once. The stream is the chain, so nodes need no names.
pub(crate) struct Eagerly<'a>(pub(crate) &'a Stream);

impl Builder for Eagerly<'_> {
    type Node = ();

    fn alloc(&mut self, _: &[()], alloc: Alloc) -> Result<((), Address)> {
        Ok(((), self.0.malloc_eager(alloc)?))
    }

    fn join(&mut self, _: &[()]) -> Result<()> {
        Ok(())
    }

    fn free(&mut self, _: &[()], buffer: Address) -> Result<()> {
        self.0.free_async(buffer)
    }

    fn work(&mut self, _: &[()], work: impl Into<NodeParams>) -> Result<()> {
        let NodeParams::Kernel(call) = work.into() else {
            unreachable!("a trace has only kernels")
        };
        self.0.launch_kernel(call)
    }
}
