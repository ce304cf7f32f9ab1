//! Finding a buffer's place at addresses that are mapped already.
//!
//! A block that is all free can serve any buffer, by another mapping. The free bytes of one that is
//! partly used cannot: they are *stranded*. So holes come first, and a series that is growing takes
//! the run that strands least. That scatters buffers over windows, which then need ever more of them.
//! So one that has stopped takes the oldest run, and the same calls get the same addresses again.

use super::block::Taker;
use super::books::{Books, Place};

/// A place at the start of a run: the tail of a block, free blocks, and a head, in neighbouring slots.
struct Fit {
    place: Place,
    /// How many more bytes are stranded once it is taken.
    strands: i64,
}

impl Books {
    pub(super) fn find_place(&self, size: u64, taker: Taker) -> Option<Place> {
        self.best_hole(size, taker).or_else(|| {
            let mut fits = self.fits(size, taker);
            let fit =
                if self.is_growing() { fits.min_by_key(|it| it.strands) } else { fits.next() };
            fit.map(|it| it.place)
        })
    }

    /// The smallest hole that will do, in a block that is partly used.
    fn best_hole(&self, size: u64, taker: Taker) -> Option<Place> {
        let mut best = None::<(u64, Place)>;
        let roomy = self.blocks.iter().filter(|it| it.largest_hole() >= size);
        for block in roomy.filter(|it| !it.is_free() && it.admits(taker)) {
            for hole in block.holes() {
                let room = hole.end - hole.start;
                if room >= size && best.is_none_or(|(least, _)| room < least) {
                    // What is left of a head stays one.
                    let offset = if hole.start == 0 { hole.end - size } else { hole.start };
                    best = Some((room, Place { slot: block.home, offset, size }));
                }
            }
        }
        best.map(|(_, place)| place)
    }

    /// One for each run that is long enough, oldest first.
    fn fits(&self, size: u64, taker: Taker) -> impl Iterator<Item = Fit> {
        // Its size is what the run has so far.
        let mut run = None::<Place>;
        self.slots.iter().enumerate().filter_map(move |(index, slot)| {
            let block = &self.blocks[slot.block];
            if block.largest_hole() == 0 || !block.admits(taker) {
                run = None;
                return None;
            }
            let start = Place { slot: index, offset: 0, size: 0 };
            let before = run.filter(|_| slot.continues).unwrap_or(start);
            let longer = Place { size: before.size + block.head(), ..before };
            let tail = Place { slot: index, offset: block.size - block.tail(), size: block.tail() };
            run = if block.is_free() { Some(longer) } else { Some(tail).filter(|it| it.size > 0) };

            (before.size < size && size <= longer.size).then(|| {
                let first = self.block_in(before.slot);
                let used_tail = if first.is_free() { 0 } else { first.tail() };
                let used_head = if block.is_free() { 0 } else { block.head() };
                let strands = (longer.size - size) as i64 - (used_tail + used_head) as i64;
                Fit { place: Place { size, ..before }, strands }
            })
        })
    }
}
