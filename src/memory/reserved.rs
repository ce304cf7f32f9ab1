//! A graph's reservations, and which of its buffers escape.

use std::sync::Arc;

use super::escapes::{DeviceEscapes, EscapeList};
use crate::plan::Buffer;
use crate::pool::Reservation;

/// A reservation that a graph, its clones and its execs share. The index lists it while they do.
struct Published {
    reservation: Reservation,
    index: Arc<DeviceEscapes>,
}

impl Published {
    fn base(&self) -> u64 {
        self.reservation.addresses().start
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        self.index.withdraw(self.base());
    }
}

/// The addresses of a graph's buffers. While it lasts, other graphs can name those that escape.
#[derive(Clone, Default)]
pub(crate) struct Reserved {
    reservations: Vec<Arc<Published>>,
    /// Clones share it until one of them changes, so no edit reaches another graph.
    escapes: Arc<EscapeList>,
}

impl Reserved {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Reservation> {
        self.reservations.iter().map(|published| &published.reservation)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.reservations.is_empty()
    }

    /// Where each reservation starts.
    pub(crate) fn bases(&self) -> impl Iterator<Item = u64> {
        self.reservations.iter().map(|published| published.base())
    }

    /// The reservation that `address` lies in. It is usually the newest.
    pub(super) fn around(&self, address: u64) -> Option<&Reservation> {
        let mut newest_first = self.reservations.iter().rev().map(|it| &it.reservation);
        newest_first.find(|reservation| reservation.addresses().contains(&address))
    }

    pub(super) fn add(&mut self, reservation: Reservation, index: &Arc<DeviceEscapes>) {
        let published = Published { reservation, index: index.clone() };
        index.publish(published.base(), self.unshared_escapes());
        self.reservations.push(Arc::new(published));
    }

    #[inline]
    pub(super) fn add_escape(&mut self, buffer: Buffer) {
        self.unshared_escapes().add(buffer);
    }

    #[inline]
    pub(super) fn remove_escape(&mut self, buffer: Buffer) {
        self.unshared_escapes().remove(buffer);
    }

    /// The list, copied first if another graph has it too.
    pub(super) fn unshared_escapes(&mut self) -> &Arc<EscapeList> {
        if Arc::strong_count(&self.escapes) > 1 {
            let copy = Arc::new(self.escapes.copy());
            for published in &self.reservations {
                published.index.publish(published.base(), &copy);
            }
            self.escapes = copy;
        }
        &self.escapes
    }
}
