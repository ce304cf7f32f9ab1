//! Buffers that need more than the usual alignment.
//!
//! Such a buffer takes enough addresses to hold an aligned place, wherever they start. The rest of
//! them get no memory on its account, since a layout covers only the pages that buffers touch.

use std::ops::Range;

use super::{AddressNeed, Addresses};
use crate::plan::dag::Dag;
use crate::plan::{ALIGNMENT, Buffer, NodeId};

impl Addresses {
    /// The address for the next node of `dag`, an alloc. `alignment` is at most a page.
    #[inline]
    pub(in crate::plan) fn take_aligned<E>(
        &mut self,
        dag: &Dag,
        deps: &[NodeId],
        size: u64,
        alignment: u64,
        reserve: impl FnMut(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        // A buffer of an exact size starts a page.
        if alignment <= ALIGNMENT || self.policy.is_exact(size, self.page_size) {
            return self.take(dag, deps, size, reserve);
        }
        let widened_size = size + alignment - ALIGNMENT;
        let start = self.take(dag, deps, widened_size, reserve)?;
        self.widened.insert(dag.next_index(), start..start + widened_size);
        Ok(start.next_multiple_of(alignment))
    }

    /// The buffer with all the addresses that were taken for it.
    #[inline]
    pub(super) fn as_taken(&self, buffer: Buffer) -> Buffer {
        match self.widened.get(&buffer.node.index) {
            Some(taken) => Buffer { address: taken.start, size: taken.end - taken.start, ..buffer },
            None => buffer,
        }
    }
}
