//! A global allocator that counts what each thread takes.

#![allow(dead_code, reason = "each program reads part of it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) allocations: u64,
    bytes: isize,
    pub(crate) peak_bytes: isize,
}

const NOTHING: Usage = Usage { allocations: 0, bytes: 0, peak_bytes: 0 };

thread_local!(static USAGE: Cell<Usage> = const { Cell::new(NOTHING) });

/// What this thread allocates during `work`.
pub(crate) fn usage_of<T>(work: impl FnOnce() -> T) -> (Usage, T) {
    USAGE.set(NOTHING);
    let value = work();
    (USAGE.get(), value)
}

fn note(allocations: u64, change: isize) {
    let old = USAGE.get();
    let (allocations, bytes) = (old.allocations + allocations, old.bytes + change);
    USAGE.set(Usage { allocations, bytes, peak_bytes: old.peak_bytes.max(bytes) });
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call is the system allocator's.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(1, layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note(1, size as isize - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note(0, -(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
