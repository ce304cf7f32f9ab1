//! Nodes that name another graph's memory outside the life of a buffer there.

use crate::memory::{Flat, Nodes};
use crate::plan::NodeId;

impl<G: Nodes> Flat<'_, G> {
    /// What is wrong with a node that names `address`, which is in none of the graph's own buffers.
    pub(crate) fn fault_in_foreign_use(&self, user: NodeId, address: u64) -> Option<String> {
        let base = self.device.pool().reservation_at(address)?.addresses().start;
        if self.reservations.contains_key(&base) || !self.device.escapes().has_reservation(base) {
            return None;
        }
        // A pointer may mark a buffer's end.
        let find = |address| self.device.find_buffer(address, 1).ok();
        let Some(buffer) = find(address).or_else(|| find(address - 1)) else {
            return Some(format!(
                "names {address:#x}, which is another graph's memory, and in no buffer that outlasts that graph"
            ));
        };
        let &free = self.foreign_frees.get(&buffer.start)?;
        (self.plan().precedes(user, free) != Ok(true)).then(|| {
            format!(
                "may run after the free of the {}-byte buffer at {:#x}, which it names; order it before the free",
                buffer.size, buffer.start
            )
        })
    }
}
