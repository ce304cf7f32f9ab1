//! Which of a layout's escaping buffers are live, and so which pieces they hold.

use std::ops::Range;

use smallvec::SmallVec;

use crate::plan::{Buffer, Layout};

/// A launch makes every escaping buffer live, so only the freed ones are listed. That keeps a
/// launch's cost independent of their number.
pub(super) struct Escapes {
    /// For each buffer, the pieces under it.
    pieces: Vec<SmallVec<[usize; 2]>>,
    /// For each piece, how many buffers lie on it, and how many of those are freed.
    counts: Vec<(usize, usize)>,
    launched: bool,
    is_freed: Vec<bool>,
    freed: Vec<usize>,
}

pub(super) fn bytes_of(buffer: &Buffer) -> Range<u64> {
    buffer.address..buffer.address + buffer.size
}

/// The layout's escaping buffers that touch `range`, by index. They are sorted and never overlap.
pub(super) fn touching(layout: &Layout, range: &Range<u64>) -> Range<usize> {
    let buffers = layout.escapes();
    let first = buffers.partition_point(|buffer| bytes_of(buffer).end <= range.start);
    first..buffers.partition_point(|buffer| buffer.address < range.end).max(first)
}

impl Escapes {
    pub(super) fn new(layout: &Layout) -> Self {
        let mut pieces = vec![SmallVec::new(); layout.escapes().len()];
        let mut counts = vec![(0, 0); layout.pieces().len()];
        for (index, piece) in layout.pieces().iter().enumerate() {
            for &address in &piece.addresses {
                for buffer in touching(layout, &(address..address + piece.size)) {
                    pieces[buffer].push(index);
                    counts[index].0 += 1;
                }
            }
        }
        let is_freed = vec![false; pieces.len()];
        Self { pieces, counts, launched: false, is_freed, freed: Vec::new() }
    }

    pub(super) fn lies_on(&self, piece: usize) -> bool {
        self.counts[piece].0 > 0
    }

    pub(super) fn holds(&self, piece: usize) -> bool {
        let (buffers, freed) = self.counts[piece];
        self.launched && freed < buffers
    }

    pub(super) fn is_live(&self, buffer: usize) -> bool {
        self.launched && !self.is_freed[buffer]
    }

    pub(super) fn any_live(&self) -> bool {
        self.launched && self.freed.len() < self.pieces.len()
    }

    pub(super) fn live(&self) -> impl Iterator<Item = usize> {
        (0..self.pieces.len()).filter(|&buffer| self.is_live(buffer))
    }

    pub(super) fn free(&mut self, buffer: usize) {
        if self.is_live(buffer) {
            self.is_freed[buffer] = true;
            self.freed.push(buffer);
            self.pieces[buffer].iter().for_each(|&piece| self.counts[piece].1 += 1);
        }
    }

    /// Takes back the latest free.
    pub(super) fn undo_free(&mut self) {
        let buffer = self.freed.pop().expect("a buffer was freed");
        self.is_freed[buffer] = false;
        self.pieces[buffer].iter().for_each(|&piece| self.counts[piece].1 -= 1);
    }

    pub(super) fn make_all_live(&mut self) {
        self.launched = true;
        for buffer in self.freed.drain(..) {
            self.is_freed[buffer] = false;
            self.pieces[buffer].iter().for_each(|&piece| self.counts[piece].1 = 0);
        }
    }
}
