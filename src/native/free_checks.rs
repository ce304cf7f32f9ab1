//! The checks of a free that need the real graph, since a draft sees no edit and no child.

use super::marking::Marking;
use super::reader::Reader;
use super::records::OriginId;
use super::sketch::Sketch;
use crate::memory::{FreeOwner, owner_of_next_free};
use crate::{Error, Result};

impl Marking<'_> {
    /// Checks a free that the draft refuses. That misses a buffer that has lost its free node, or
    /// lies in a clone made before the original freed it.
    pub(super) fn check_doubtful_free(&self, address: u64) -> Result<()> {
        if self.allocator.pool().is_eager(address) {
            return Err(Error::NotGraphMemory { address });
        }
        let (mut allocs, mut frees) = (0, 0);
        for (_, marker) in self.read_graph()?.markers() {
            match marker.alloc() {
                _ if marker.address != address => {}
                Some(_) => allocs += 1,
                None => frees += 1,
            }
        }
        let memory = &self.allocator.memory;
        let escapes = || memory.escapes_at(address) || memory.pool().has_escape_at(address);
        if owner_of_next_free(address, allocs, frees)? == FreeOwner::AnotherGraph && !escapes() {
            let reason =
                format!("{address:#x} is not the start of a buffer that outlives its graph");
            return Err(Error::invalid("free", reason));
        }
        Ok(())
    }

    /// The vendors let a buffer be freed by its own graph or by others, but not by both, and under
    /// the preload library a program gets their answer. If this graph is one of the others, it gives
    /// the buffer's origin.
    pub(super) fn check_single_freer(
        &mut self,
        address: u64,
        is_own: bool,
    ) -> Result<Option<OriginId>> {
        if !self.allocator.options.is_interposed {
            return Ok(None);
        }
        let origin = if is_own { Some(self.draft.origin) } else { self.origin_of_escape(address) };
        let Some(id) = origin else { return Ok(None) };
        if !self.graph_includes(id)? {
            return Ok(Some(id));
        }
        // A clone or a parent has the alloc too, but is not held to this.
        let origin = self.records.origin(id);
        if origin.graph == self.site.graph && origin.freed_by_others.contains(&address) {
            let reason =
                format!("another graph frees {address:#x} already, so its own graph may not");
            return Err(Error::invalid("free", reason));
        }
        Ok(None)
    }

    fn origin_of_escape(&self, address: u64) -> Option<OriginId> {
        if !self.allocator.memory.escapes_at(address) {
            return None;
        }
        let base = self.allocator.pool().reservation_at(address)?.addresses().start;
        self.records.reservers.get(&base).copied()
    }

    /// Whether the graph has markers of this origin.
    fn graph_includes(&mut self, origin: OriginId) -> Result<bool> {
        if origin == self.draft.origin {
            return Ok(true);
        }
        if let Some(&known) = self.draft.includes.get(&origin) {
            return Ok(known);
        }
        let includes = self.read_graph()?.origins().contains(&origin);
        self.draft.includes.insert(origin, includes);
        Ok(includes)
    }

    fn read_graph(&self) -> Result<Sketch> {
        Reader::new(self.allocator, self.calls, self.records).read(self.site.graph)
    }
}
