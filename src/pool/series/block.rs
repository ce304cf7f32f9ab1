//! One block of a series' memory: which of its bytes are free, and to whom.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

/// Who asks for memory.
#[derive(Clone, Copy)]
pub(super) struct Taker {
    pub(super) stream: u64,
    pub(super) is_captured: bool,
}

/// Whose work may be on a block's free bytes, and so who can have them with no more order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// Nobody's.
    Anyone,
    /// That of this stream. The next capture follows it on any stream, by the series' promise.
    UntilCapture(u64),
    Stream(u64),
}

pub(super) struct Block {
    pub(super) size: u64,
    /// The first slot that it was mapped in.
    pub(super) home: usize,
    /// As offsets, ascending. No two touch.
    holes: SmallVec<[Range<u64>; 2]>,
    /// The sizes of the hole at its start, the one at its end, and the largest. Every search reads them.
    head: u64,
    tail: u64,
    largest_hole: u64,
    /// Only a block that is all free has any but [`Owner::Stream`].
    owner: Owner,
}

impl Block {
    pub(super) fn new(size: u64, home: usize) -> Self {
        let (holes, owner) = (smallvec![0..size], Owner::Anyone);
        Self { size, home, holes, head: size, tail: size, largest_hole: size, owner }
    }

    pub(super) fn is_free(&self) -> bool {
        self.head() == self.size
    }

    pub(super) fn is_unused(&self) -> bool {
        self.owner == Owner::Anyone
    }

    /// The free bytes at its start.
    pub(super) fn head(&self) -> u64 {
        self.head
    }

    /// The free bytes at its end.
    pub(super) fn tail(&self) -> u64 {
        self.tail
    }

    pub(super) fn largest_hole(&self) -> u64 {
        self.largest_hole
    }

    fn measure_holes(&mut self) {
        let size_of = |hole: &Range<u64>| hole.end - hole.start;
        self.head = self.holes.first().filter(|hole| hole.start == 0).map_or(0, size_of);
        self.tail = self.holes.last().filter(|hole| hole.end == self.size).map_or(0, size_of);
        self.largest_hole = self.holes.iter().map(size_of).max().unwrap_or(0);
    }

    pub(super) fn holes(&self) -> &[Range<u64>] {
        &self.holes
    }

    pub(super) fn admits(&self, taker: Taker) -> bool {
        match self.owner {
            Owner::Anyone => true,
            Owner::UntilCapture(stream) => taker.is_captured || stream == taker.stream,
            Owner::Stream(stream) => stream == taker.stream,
        }
    }

    /// Whether the bytes are free, and no other stream has a buffer here.
    pub(super) fn can_revive(&self, bytes: &Range<u64>, stream: u64) -> bool {
        let is_inside = |hole: &Range<u64>| hole.start <= bytes.start && bytes.end <= hole.end;
        self.is_free() || (self.owner == Owner::Stream(stream) && self.holes.iter().any(is_inside))
    }

    /// The bytes lie in one hole.
    pub(super) fn take(&mut self, bytes: Range<u64>, stream: u64) {
        let index = self.holes.partition_point(|hole| hole.end < bytes.end);
        let hole = self.holes.remove(index);
        for rest in [bytes.end..hole.end, hole.start..bytes.start] {
            if !rest.is_empty() {
                self.holes.insert(index, rest);
            }
        }
        self.owner = Owner::Stream(stream);
        self.measure_holes();
    }

    pub(super) fn give_back(&mut self, mut bytes: Range<u64>) {
        let mut index = self.holes.partition_point(|hole| hole.end <= bytes.start);
        if self.holes.get(index).is_some_and(|above| above.start == bytes.end) {
            bytes.end = self.holes.remove(index).end;
        }
        if index > 0 && self.holes[index - 1].end == bytes.start {
            index -= 1;
            bytes.start = self.holes.remove(index).start;
        }
        self.holes.insert(index, bytes);
        self.measure_holes();
    }

    pub(super) fn open_to_captures(&mut self) {
        if let (true, Owner::Stream(stream)) = (self.is_free(), self.owner) {
            self.owner = Owner::UntilCapture(stream);
        }
    }

    /// All work on it has ended.
    pub(super) fn open_to_all(&mut self) {
        if self.is_free() {
            self.owner = Owner::Anyone;
        }
    }
}
