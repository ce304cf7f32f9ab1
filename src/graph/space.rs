//! A graph's addresses.

use std::sync::Arc;

use super::escaping::Record;
use super::registry::Registry;
use crate::pool::Reservation;

/// Addresses that a graph, its clones and its execs share.
pub(super) struct Space {
    pub(super) reservation: Reservation,
    registry: Arc<Registry>,
}

impl Space {
    pub(super) fn new(reservation: Reservation, registry: &Arc<Registry>) -> Arc<Self> {
        Arc::new(Self { reservation, registry: registry.clone() })
    }

    pub(super) fn holding(spaces: &[Arc<Self>], address: u64) -> Option<&Self> {
        let holds = |space: &&Arc<Self>| space.reservation.addresses().contains(&address);
        spaces.iter().rev().find(holds).map(|space| &**space)
    }

    /// Lets other graphs find a record by these addresses, for as long as it lasts.
    pub(super) fn publish(&self, record: &Arc<Record>) {
        let mut spaces = self.registry.spaces.lock();
        let records = spaces.entry(self.reservation.addresses().start).or_default();
        records.retain(|other| other.strong_count() > 0);
        records.push(Arc::downgrade(record));
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        self.registry.spaces.lock().remove(&self.reservation.addresses().start);
    }
}
