//! What lies at each address of a device.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::block::Block;
use super::{Address, Extent, MemoryClass};
use crate::pool::{Pool, Reservation};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Registry {
    blocks: Mutex<BTreeMap<u64, Arc<Block>>>,
    /// The sizes of graph buffers with no free node in their own graph. Other graphs may name these,
    /// even before they are live.
    escaping: Mutex<BTreeMap<u64, u64>>,
}

impl Registry {
    pub(super) fn insert(&self, block: Arc<Block>) {
        self.blocks.lock().insert(block.extent.start.0, block);
    }

    pub(super) fn remove(&self, start: Address) -> Option<Arc<Block>> {
        self.blocks.lock().remove(&start.0)
    }

    /// The allocation that contains `address`.
    pub(super) fn block(&self, address: Address) -> Option<Arc<Block>> {
        let blocks = self.blocks.lock();
        let (start, block) = blocks.range(..=address.0).next_back()?;
        (address.0 - start < block.extent.size).then(|| block.clone())
    }

    pub(super) fn declare(&self, start: u64, size: u64) {
        self.escaping.lock().insert(start, size);
    }

    pub(super) fn retract(&self, start: u64) {
        self.escaping.lock().remove(&start);
    }

    /// The graph buffer that contains `address`, if it is live or escapes its graph.
    pub(super) fn buffer(&self, pool: &Pool, address: Address) -> Result<Extent> {
        let found = pool.live_buffer(address.0).map(|buffer| (buffer.address, buffer.size));
        let (start, size) = found.or_else(|error| {
            let escaping = self.escaping.lock();
            let nearest =
                escaping.range(..=address.0).next_back().map(|(&start, &size)| (start, size));
            nearest.filter(|(start, size)| address.0 - start < *size).ok_or(error)
        })?;
        Ok(Extent { start: Address(start), size, class: MemoryClass::Graph })
    }
}

impl Extent {
    /// Checks that `len` bytes at `address`, which is inside, do not run past the end.
    pub(super) fn check_contains(&self, address: Address, len: u64) -> Result<()> {
        if len <= self.size - (address.0 - self.start.0) {
            return Ok(());
        }
        Err(Error::OutOfBounds { address: address.0, len, start: self.start.0, size: self.size })
    }
}

/// Addresses that a graph, its clones and its execs share.
pub(super) struct Space {
    pub(super) reservation: Reservation,
    pub(super) registry: Arc<Registry>,
}

impl Drop for Space {
    fn drop(&mut self) {
        let mut escaping = self.registry.escaping.lock();
        escaping.extract_if(self.reservation.addresses(), |_, _| true).for_each(drop);
    }
}
