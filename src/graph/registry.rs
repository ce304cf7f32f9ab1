//! What lies at each address of a device.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::block::Block;
use super::escaping::Record;
use super::{Address, Extent, MemoryClass};
use crate::pool::Pool;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Registry {
    blocks: Mutex<BTreeMap<u64, Arc<Block>>>,
    /// By the base of each reservation: the records of the graphs and clones that have buffers there.
    pub(super) spaces: Mutex<BTreeMap<u64, Vec<Weak<Record>>>>,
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
    pub(super) fn buffer(&self, pool: &Pool, address: Address, len: u64) -> Result<Extent> {
        let (start, size) = match pool.live_buffer(address.0) {
            Ok(buffer) => (buffer.address, buffer.size),
            Err(error) => self.escaping(address.0, len).ok_or(error)?,
        };
        Ok(Extent { start: Address(start), size, class: MemoryClass::Graph })
    }

    /// Clones that were edited may each have another buffer there. This takes the one that best
    /// suits `len` bytes at `address`, and a launch checks it against the one that is live.
    fn escaping(&self, address: u64, len: u64) -> Option<(u64, u64)> {
        let spaces = self.spaces.lock();
        let (_, records) = spaces.range(..=address).next_back()?;
        let found = records.iter().filter_map(|record| record.upgrade()?.find(address));
        found.max_by_key(|&(start, size)| (len <= start + size - address, start == address, size))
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
