//! Addresses that let the small outputs of many graphs share a page.
//!
//! A buffer that stays live holds the pages that it touches, so each graph's small output would cost
//! one. Whether a buffer escapes is not known when it gets its address. So once several graphs have
//! such outputs, a new graph puts its small buffers in a *nook*: a reservation of one page, of which
//! it uses a stretch that begins where the last graph's ended. The pool can then put many nooks on
//! one chunk.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::escapes::EscapeList;
use crate::plan::{ALIGNMENT, Buffer, NodeId, Plan};

/// Nooks begin when this many of the last [`GRAPHS_WATCHED`] graphs with small buffers still exist
/// and let one escape. A nook can cost a graph a page, so one graph by itself is better off without.
const GRAPHS_FOR_NOOKS: usize = 4;
const GRAPHS_WATCHED: usize = 8;

/// As parts of a page: the largest buffer that is small, the longest nook, and the least room that
/// a nook has after its first buffer.
const SMALL_PER_PAGE: u64 = 4;
pub(super) const NOOKS_PER_PAGE: u64 = 2;
const ROOMS_PER_PAGE: u64 = 16;

/// Each small alloc tries every slot, so they are few.
const MOST_SLOTS: usize = 64;

pub(super) fn is_small(size: u64, page_size: u64) -> bool {
    (1..=page_size / SMALL_PER_PAGE).contains(&size)
}

/// What the graphs of one device have in common.
#[derive(Default)]
pub(super) struct DeviceNooks {
    watched: Mutex<VecDeque<Weak<EscapeList>>>,
    /// The offset at which the newest nook ends. It is a hint: the pool keeps overlapping nooks apart.
    cursor: AtomicU64,
}

impl DeviceNooks {
    /// Tells whether a graph should have a nook for its first small buffer, and watches it from now on.
    pub(super) fn are_wanted(&self, escapes: &Arc<EscapeList>, page_size: u64) -> bool {
        let mut watched = self.watched.lock();
        let others: Vec<_> = watched.iter().filter_map(Weak::upgrade).collect();
        watched.retain(|list| list.strong_count() > 0);
        watched.truncate(GRAPHS_WATCHED - 1);
        watched.push_front(Arc::downgrade(escapes));
        drop(watched);
        let has_small = |list: &&Arc<EscapeList>| list.any(|size| is_small(size, page_size));
        others.len() >= GRAPHS_FOR_NOOKS
            && others.iter().filter(has_small).count() >= GRAPHS_FOR_NOOKS
    }
}

/// Addresses that one buffer after another may have.
struct Slot {
    address: u64,
    size: u64,
    /// The alloc of the last one.
    latest: NodeId,
}

/// One graph's nook.
pub(super) struct Nook {
    page: u64,
    /// Where the next slot would begin, and where slots must end.
    next: u64,
    limit: u64,
    slots: Vec<Slot>,
}

impl Nook {
    /// A nook in the page at `page`, whose first buffer has `size` bytes.
    pub(super) fn new(page: u64, page_size: u64, size: u64, device: &DeviceNooks) -> Self {
        let cursor = device.cursor.load(Relaxed);
        let has_room = cursor + size + page_size / ROOMS_PER_PAGE <= page_size;
        let start = if has_room { cursor } else { 0 };
        let limit = page_size.min(start + page_size / NOOKS_PER_PAGE);
        Self { page, next: page + start, limit: page + limit, slots: Vec::new() }
    }

    /// An address for a buffer that follows `deps`: the smallest slot that is free by then, or a new one.
    pub(super) fn find(&self, plan: &Plan, deps: &[NodeId], size: u64) -> Option<u64> {
        let is_free = |slot: &&Slot| {
            let Some(free) = plan.free_of(slot.latest) else { return false };
            deps.iter().any(|&dep| dep == free || plan.precedes(free, dep) == Ok(true))
        };
        let roomy = self.slots.iter().filter(|slot| slot.size >= size);
        if let Some(slot) = roomy.filter(is_free).min_by_key(|slot| slot.size) {
            return Some(slot.address);
        }
        let end = self.next + size.next_multiple_of(ALIGNMENT);
        (end <= self.limit && self.slots.len() < MOST_SLOTS).then_some(self.next)
    }

    /// The buffer has been given an address from [`Self::find`].
    pub(super) fn note(&mut self, buffer: Buffer, device: &DeviceNooks) {
        if let Some(slot) = self.slots.iter_mut().find(|slot| slot.address == buffer.address) {
            slot.latest = buffer.node;
            return;
        }
        let size = buffer.size.next_multiple_of(ALIGNMENT);
        self.slots.push(Slot { address: buffer.address, size, latest: buffer.node });
        self.next += size;
        device.cursor.store(self.next - self.page, Relaxed);
    }
}
