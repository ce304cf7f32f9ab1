//! Which of a graph's buffers have no free node. Other graphs may name these, even before they are live.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::space::Space;
use crate::plan::Buffer;

/// A buffer's address, and the index of its alloc node: several may have one address.
type Key = (u64, usize);

#[derive(Default)]
struct Buffers {
    sizes: BTreeMap<Key, u64>,
    /// Nearly every buffer is freed before anyone asks, so changes are only noted until then.
    /// None takes a buffer out.
    changes: Vec<(Key, Option<u64>)>,
}

impl Buffers {
    fn sizes(&mut self) -> &BTreeMap<Key, u64> {
        for (key, size) in std::mem::take(&mut self.changes) {
            match size {
                Some(size) => self.sizes.insert(key, size),
                None => self.sizes.remove(&key),
            };
        }
        &self.sizes
    }
}

/// The escaping buffers of a graph, and of those of its clones that have the same.
#[derive(Default)]
pub(super) struct Record(Mutex<Buffers>);

impl Record {
    /// The start and the size of the buffer that contains `address`.
    pub(super) fn find(&self, address: u64) -> Option<(u64, u64)> {
        let mut buffers = self.0.lock();
        let (&(start, _), &size) = buffers.sizes().range(..=(address, usize::MAX)).next_back()?;
        (address - start < size).then_some((start, size))
    }
}

/// A graph's record. Clones share it until one of them changes, so no edit reaches another graph.
#[derive(Clone, Default)]
pub(super) struct Escaping(Arc<Record>);

impl Escaping {
    /// Adds `space` to the graph's `spaces`.
    pub(super) fn add_space(&mut self, spaces: &mut Vec<Arc<Space>>, space: Arc<Space>) {
        space.publish(self.own(spaces));
        spaces.push(space);
    }

    pub(super) fn note(&mut self, spaces: &[Arc<Space>], buffer: Buffer, escapes: bool) {
        let key = (buffer.address, buffer.node.index());
        self.own(spaces).0.lock().changes.push((key, escapes.then_some(buffer.size)));
    }

    /// The record, copied first if another graph has it too.
    fn own(&mut self, spaces: &[Arc<Space>]) -> &Arc<Record> {
        if Arc::strong_count(&self.0) > 1 {
            let sizes = self.0.0.lock().sizes().clone();
            let copy = Arc::new(Record(Mutex::new(Buffers { sizes, changes: Vec::new() })));
            spaces.iter().for_each(|space| space.publish(&copy));
            self.0 = copy;
        }
        &self.0
    }
}
