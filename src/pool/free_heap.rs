//! Idle chunks, ordered by size.

use intrusive_collections::{Bound, KeyAdapter, RBTree, RBTreeLink, intrusive_adapter};

use super::chunk::ChunkKey;

/// The two parts of the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shelf {
    /// Chunks that no backing uses.
    Unmapped,
    /// Chunks that some backing will want again.
    Shared,
}

/// A chunk's place in the heap's order.
pub(super) type Position = (Shelf, u64, ChunkKey);

/// A chunk's node. It is made once, so a chunk enters and leaves the heap with no allocation.
pub(super) struct Entry {
    link: RBTreeLink,
    position: Position,
}

impl Entry {
    pub(super) fn new() -> Box<Self> {
        Box::new(Self {
            link: RBTreeLink::new(),
            position: (Shelf::Unmapped, 0, ChunkKey::default()),
        })
    }
}

intrusive_adapter!(BySize = Box<Entry>: Entry { link => RBTreeLink });

impl KeyAdapter<'_> for BySize {
    type Key = Position;

    fn get_key(&self, entry: &Entry) -> Position {
        entry.position
    }
}

#[derive(Default)]
pub(super) struct FreeHeap {
    tree: RBTree<BySize>,
    bytes: u64,
}

impl FreeHeap {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn insert(&mut self, mut entry: Box<Entry>, position: Position) {
        entry.position = position;
        self.bytes += position.1;
        self.tree.insert(entry);
    }

    pub(super) fn remove(&mut self, position: Position) -> Box<Entry> {
        self.bytes -= position.1;
        self.tree.find_mut(&position).remove().expect("a chunk knows its place in the heap")
    }

    /// The shelf's chunks of at least `size` bytes, smallest first.
    pub(super) fn at_least(
        &self,
        shelf: Shelf,
        size: u64,
    ) -> impl Iterator<Item = (u64, ChunkKey)> {
        let mut cursor = self.tree.lower_bound(Bound::Included(&first(shelf, size)));
        std::iter::from_fn(move || {
            let (found, size, key) = cursor.get()?.position;
            cursor.move_next();
            (found == shelf).then_some((size, key))
        })
    }

    /// The shelf's chunks of at most `size` bytes, largest first.
    pub(super) fn at_most(&self, shelf: Shelf, size: u64) -> impl Iterator<Item = (u64, ChunkKey)> {
        let above = first(shelf, size.saturating_add(1));
        let mut cursor = self.tree.upper_bound(Bound::Excluded(&above));
        std::iter::from_fn(move || {
            let (found, size, key) = cursor.get()?.position;
            cursor.move_prev();
            (found == shelf).then_some((size, key))
        })
    }

    /// The smallest allowed chunk of at least `size` bytes, or else the largest.
    pub(super) fn covering(
        &self,
        shelf: Shelf,
        size: u64,
        allowed: impl Fn(ChunkKey) -> bool,
    ) -> Option<(u64, ChunkKey)> {
        self.at_least(shelf, size).chain(self.at_most(shelf, size)).find(|&(_, key)| allowed(key))
    }
}

/// A position before every chunk of this size.
fn first(shelf: Shelf, size: u64) -> Position {
    (shelf, size, slotmap::KeyData::from_ffi(0).into())
}
