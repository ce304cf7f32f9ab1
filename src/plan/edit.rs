//! Changing the edges and nodes that a plan already has.

use super::build::NodeRole;
use super::records::Fate;
use super::{Error, NodeId, Plan};

impl Plan {
    /// Makes `to` depend on `from`, whichever was made first.
    pub fn add_edge(&mut self, from: NodeId, to: NodeId) -> Result<(), Error> {
        self.dag.add_edge(from, to)?;
        self.addresses.note_edge_to(&self.dag, to.index);
        Ok(())
    }

    /// Removes an edge. If buffers relied on its order, [`layout`](Self::layout) fails until that is restored.
    pub fn remove_edge(&mut self, from: NodeId, to: NodeId) -> Result<(), Error> {
        self.dag.remove_edge(from, to)?;
        self.addresses.forget_before(self.dag.next_index());
        Ok(())
    }

    /// Removes a node and its edges, as [`remove_edge`](Self::remove_edge) would. Removing a free
    /// makes its buffer escape. An alloc can go only once it has no free.
    pub fn remove_node(&mut self, node: NodeId) -> Result<(), Error> {
        let index = self.dag.find(node)?;
        match self.roles[index] {
            NodeRole::Alloc(record) => {
                if let Some(free) = self.records[record].free() {
                    let (buffer, free) = (self.records[record].buffer, self.dag.id(free));
                    return Err(Error::AllocHasFree { buffer, free });
                }
                self.records.set_fate(record, Fate::Removed);
            }
            NodeRole::Free(record) => self.records.set_fate(record, Fate::Escapes),
            NodeRole::Work | NodeRole::Empty => {}
        }
        self.dag.remove_node(index);
        self.addresses.forget_before(self.dag.next_index());
        Ok(())
    }
}
