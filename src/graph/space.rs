//! A graph's addresses, and which of its buffers other graphs may name.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::registry::Registry;
use crate::pool::Reservation;

/// The buffers of one reservation that have no free node in their own graph. Other graphs may name
/// these, even before they are live.
#[derive(Default)]
pub(super) struct Escaping {
    sizes: BTreeMap<u64, u64>,
    /// Nearly every buffer is freed before anyone asks, so changes are only noted until then.
    /// A size of zero takes a buffer out.
    changes: Vec<(u64, u64)>,
}

impl Escaping {
    /// The start and the size of the buffer that contains `address`.
    pub(super) fn find(&mut self, address: u64) -> Option<(u64, u64)> {
        for (start, size) in std::mem::take(&mut self.changes) {
            if size == 0 {
                self.sizes.remove(&start)
            } else {
                self.sizes.insert(start, size)
            };
        }
        let (&start, &size) = self.sizes.range(..=address).next_back()?;
        (address - start < size).then_some((start, size))
    }
}

/// Addresses that a graph, its clones and its execs share.
pub(super) struct Space {
    pub(super) reservation: Reservation,
    escaping: Arc<Mutex<Escaping>>,
    registry: Arc<Registry>,
}

impl Space {
    pub(super) fn new(reservation: Reservation, registry: &Arc<Registry>) -> Arc<Self> {
        let escaping = Arc::<Mutex<Escaping>>::default();
        registry.spaces.lock().insert(reservation.addresses().start, escaping.clone());
        Arc::new(Self { reservation, escaping, registry: registry.clone() })
    }

    pub(super) fn holding(spaces: &[Arc<Self>], address: u64) -> Option<&Self> {
        let holds = |space: &&Arc<Self>| space.reservation.addresses().contains(&address);
        spaces.iter().rev().find(holds).map(|space| &**space)
    }

    /// Lets other graphs name a buffer.
    pub(super) fn declare(&self, start: u64, size: u64) {
        self.escaping.lock().changes.push((start, size));
    }

    pub(super) fn retract(&self, start: u64) {
        self.declare(start, 0);
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        self.registry.spaces.lock().remove(&self.reservation.addresses().start);
    }
}
