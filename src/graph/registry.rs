//! What lies at each address of a device.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::block::Block;
use super::space::Escaping;
use super::{Address, Extent, MemoryClass};
use crate::pool::Pool;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Registry {
    blocks: Mutex<BTreeMap<u64, Arc<Block>>>,
    /// By the base of each graph's reservation.
    pub(super) spaces: Mutex<BTreeMap<u64, Arc<Mutex<Escaping>>>>,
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

    /// The graph buffer that contains `address`, if it is live or escapes its graph.
    pub(super) fn buffer(&self, pool: &Pool, address: Address) -> Result<Extent> {
        let found = pool.live_buffer(address.0).map(|buffer| (buffer.address, buffer.size));
        let (start, size) = found.or_else(|error| {
            let spaces = self.spaces.lock();
            let nearest = spaces.range(..=address.0).next_back();
            nearest.and_then(|(_, escaping)| escaping.lock().find(address.0)).ok_or(error)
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
