//! The pool's chunks: who uses each, who holds it, and whether it lies in the free heap.

use slotmap::SlotMap;
use smallvec::SmallVec;

use super::free_heap::{Entry, FreeHeap, Position, Shelf};
use super::tenant::TenantKey;
use crate::backend::RawChunk;

slotmap::new_key_type! { pub(super) struct ChunkKey; }

/// One piece of one tenant's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct User {
    pub(super) tenant: TenantKey,
    pub(super) piece: usize,
}

enum Link {
    Inside(Position),
    Outside(Box<Entry>),
}

pub(super) struct Chunk {
    pub(super) size: u64,
    /// None while its claimed holder has yet to create it.
    pub(super) raw: Option<RawChunk>,
    pub(super) holder: Option<User>,
    pub(super) users: SmallVec<[User; 2]>,
    /// Mappings that the driver has, garbage included.
    pub(super) mappings: usize,
    /// It has no users, and is released once it has no mappings.
    pub(super) doomed: bool,
    link: Option<Link>,
}

#[derive(Default)]
pub(super) struct Chunks {
    pub(super) all: SlotMap<ChunkKey, Chunk>,
    pub(super) heap: FreeHeap,
    /// The bytes of all chunks that are not doomed, created or not. The budget bounds this.
    pub(super) committed: u64,
    /// The part of that which is not created yet, and may never be.
    pub(super) unborn: u64,
}

impl Chunks {
    /// Adds a chunk that `holder` must create.
    pub(super) fn add(&mut self, size: u64, holder: User) -> ChunkKey {
        self.committed += size;
        self.unborn += size;
        self.all.insert(Chunk {
            size,
            raw: None,
            holder: Some(holder),
            users: SmallVec::new(),
            mappings: 0,
            doomed: false,
            link: Some(Link::Outside(Entry::new())),
        })
    }

    /// The bytes that have a holder.
    pub(super) fn held(&self) -> u64 {
        self.committed - self.heap.bytes()
    }

    /// The bytes that have a holder, and exist.
    pub(super) fn in_use(&self) -> u64 {
        self.held() - self.unborn
    }

    /// Changes a chunk, and moves it to where it then belongs.
    pub(super) fn update(&mut self, key: ChunkKey, change: impl FnOnce(&mut Chunk)) {
        change(&mut self.all[key]);
        self.put_back(key);
    }

    /// Puts a chunk in the heap if it is idle, and takes it out if not.
    pub(super) fn put_back(&mut self, key: ChunkKey) {
        let chunk = &self.all[key];
        self.set_in_heap(key, chunk.holder.is_none() && !chunk.doomed);
    }

    /// Moves a chunk whatever its state. Choosing chunks does this on trial, and then puts them back.
    pub(super) fn set_in_heap(&mut self, key: ChunkKey, inside: bool) {
        let chunk = &mut self.all[key];
        let entry = match chunk.link.take().expect("a chunk always has a link") {
            Link::Inside(position) => self.heap.remove(position),
            Link::Outside(entry) => entry,
        };
        chunk.link = Some(if inside {
            let shelf = if chunk.users.is_empty() { Shelf::Unmapped } else { Shelf::Shared };
            self.heap.insert(entry, (shelf, chunk.size, key));
            Link::Inside((shelf, chunk.size, key))
        } else {
            Link::Outside(entry)
        });
    }
}
