//! The record of escaping buffers, by which other graphs can name them even before they are live.
//!
//! Each graph has an [`EscapeList`]. [`DeviceEscapes`] refers to those weakly, so a
//! buffer is known for exactly as long as some graph has it. No two of these locks are held together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Bounds;
use crate::plan::Buffer;
use crate::pool::Reservation;

/// A buffer's address, and the index of its alloc node: several may have one address.
type ListKey = (u64, usize);

enum ListEdit {
    Add(ListKey, u64),
    Remove(ListKey),
}

#[derive(Default)]
struct Sizes {
    applied: BTreeMap<ListKey, u64>,
    /// Nearly every buffer is freed before anyone asks, so edits are only noted until then.
    edits: Vec<ListEdit>,
}

impl Sizes {
    fn current(&mut self) -> &BTreeMap<ListKey, u64> {
        for edit in std::mem::take(&mut self.edits) {
            match edit {
                ListEdit::Add(key, size) => self.applied.insert(key, size),
                ListEdit::Remove(key) => self.applied.remove(&key),
            };
        }
        &self.applied
    }
}

/// The buffers that escape one graph, and those of its clones that have the same.
#[derive(Default)]
pub(super) struct EscapeList(Mutex<Sizes>);

impl EscapeList {
    #[inline]
    pub(super) fn add(&self, buffer: Buffer) {
        let key = (buffer.address, buffer.node.index());
        self.0.lock().edits.push(ListEdit::Add(key, buffer.size));
    }

    #[inline]
    pub(super) fn remove(&self, buffer: Buffer) {
        self.0.lock().edits.push(ListEdit::Remove((buffer.address, buffer.node.index())));
    }

    pub(super) fn copy(&self) -> Self {
        let applied = self.0.lock().current().clone();
        Self(Mutex::new(Sizes { applied, edits: Vec::new() }))
    }

    /// Whether some buffer's size passes the test.
    pub(super) fn any(&self, test: impl Fn(u64) -> bool) -> bool {
        self.0.lock().current().values().any(|&size| test(size))
    }

    fn find(&self, address: u64) -> Option<Bounds> {
        let mut sizes = self.0.lock();
        let (&(start, _), &size) = sizes.current().range(..=(address, usize::MAX)).next_back()?;
        Some(Bounds { start, size }).filter(|bounds| bounds.contains(address))
    }
}

/// The escaping buffers of all the graphs of one device.
#[derive(Default)]
pub(super) struct DeviceEscapes {
    /// By the base of each reservation: the lists of the graphs and clones that have buffers there.
    lists: Mutex<BTreeMap<u64, Vec<Weak<EscapeList>>>>,
    /// By address: the buffers that stay known until they are freed, whatever becomes of their graphs.
    held: Mutex<BTreeMap<u64, (Bounds, Reservation)>>,
}

impl DeviceEscapes {
    /// Lets `list` be found by the addresses of the reservation at `base`, for as long as it lasts.
    pub(super) fn publish(&self, base: u64, list: &Arc<EscapeList>) {
        let mut lists = self.lists.lock();
        let here = lists.entry(base).or_default();
        here.retain(|other| other.strong_count() > 0);
        here.push(Arc::downgrade(list));
    }

    pub(super) fn has_reservation(&self, base: u64) -> bool {
        self.lists.lock().contains_key(&base)
    }

    /// No graph has the reservation at `base` any more.
    pub(super) fn withdraw(&self, base: u64) {
        self.lists.lock().remove(&base);
    }

    /// Keeps a buffer known, and its address reserved, until [`Self::let_go`].
    pub(super) fn hold(&self, buffer: Buffer, reservation: Reservation) {
        let bounds = Bounds::from(buffer);
        // Dropping a reservation takes the pool's lock, so ours is let go first.
        let replaced = self.held.lock().insert(bounds.start, (bounds, reservation));
        drop(replaced);
    }

    pub(super) fn let_go(&self, address: u64) {
        let removed = self.held.lock().remove(&address);
        drop(removed);
    }

    /// The buffer that contains `address`.
    ///
    /// Clones that were edited may each have another buffer there. This takes the one that best
    /// suits `len` bytes at `address`, and a launch checks it against the one that is live.
    pub(super) fn find(&self, address: u64, len: u64) -> Option<Bounds> {
        let suitability = |bounds: &Bounds| {
            let fits = len <= bounds.start + bounds.size - address;
            (fits, bounds.start == address, bounds.size)
        };
        let lists = self.lists_around(address);
        let listed = lists.iter().filter_map(|list| list.find(address));
        listed.max_by_key(suitability).or_else(|| self.find_held(address))
    }

    fn lists_around(&self, address: u64) -> Vec<Arc<EscapeList>> {
        match self.lists.lock().range(..=address).next_back() {
            Some((_, lists)) => lists.iter().filter_map(Weak::upgrade).collect(),
            None => Vec::new(),
        }
    }

    fn find_held(&self, address: u64) -> Option<Bounds> {
        let held = self.held.lock();
        let (_, &(bounds, _)) = held.range(..=address).next_back()?;
        bounds.contains(address).then_some(bounds)
    }

    pub(super) fn starts(&self) -> BTreeSet<u64> {
        let mut lists: Vec<_> =
            self.lists.lock().values().flatten().filter_map(Weak::upgrade).collect();
        // A list is there once for each of its graph's reservations.
        lists.sort_unstable_by_key(Arc::as_ptr);
        lists.dedup_by_key(|list| Arc::as_ptr(list));
        let mut starts: BTreeSet<u64> = self.held.lock().keys().copied().collect();
        for list in lists {
            starts.extend(list.0.lock().current().keys().map(|&(address, _)| address));
        }
        starts
    }
}
