//! Addresses of its own for a series, so that its buffers lie side by side.
//!
//! Among other buffers, those of a series would each strand the end of a hole.
//!
//! A row that replaces another starts below it, by as much as it will gain on it. Each buffer then
//! takes the addresses that the frees before it have left, so that few pages are new:
//!
//! ```text
//!         [ 1 ][ 2 ][ 3 ]      before
//! [ 1' ][ 2' ] room [ 3 ]      once 1 and 2 are replaced
//! [ 1' ][ 2' ][ 3' ]           after
//! ```

use std::ops::Range;

use super::series::{self, Row, Series};
use super::{Hole, PackedRanges, RangeRequest, align_up};
use crate::plan::AddressNeed;
use crate::plan::dag::Dag;
use crate::plan::index::NodeIndex;
use crate::plan::tuning::{
    FRAGMENTED_DIVISOR, FRAGMENTED_PAGES, MOST_SHELVES, RECENT_SERIES, TINY_DIVISOR,
};

#[derive(Debug)]
pub(super) struct Shelf {
    /// Its pages that were never used, below and above the rest.
    below: Range<u64>,
    above: Range<u64>,
    /// Where the next buffer goes. It is not among the holes, and its pages count as busy.
    room: Hole,
    /// Whether the current row began here.
    has_whole_row: bool,
    has_slid: bool,
}

impl PackedRanges {
    /// An address on a shelf, if the buffer belongs on one. The peak is about `limit` pages.
    #[inline]
    pub(super) fn try_shelf<E>(
        &mut self,
        request: &RangeRequest,
        limit: u64,
        reserve: impl FnOnce(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<Option<u64>, E> {
        let tolerated = (limit / FRAGMENTED_DIVISOR + FRAGMENTED_PAGES) * self.page_size;
        let is_fragmented = self.idle.busy() * self.page_size > self.live_bytes + tolerated;
        let is_tiny = request.size < self.page_size / TINY_DIVISOR;
        if is_tiny || !is_fragmented && self.series.is_empty() {
            return Ok(None);
        }
        let continued = series::take_continued(&mut self.series, request.size);
        let Some(mut series) = continued.or_else(|| is_fragmented.then(Series::default)) else {
            return Ok(None);
        };
        series.note_alloc(request.size);
        let start = self.shelve(&mut series, request, is_fragmented, reserve);
        self.series.push(series);
        if self.series.len() > RECENT_SERIES {
            let oldest = self.series.remove(0);
            self.close(request.alloc.dag, oldest.shelf);
        }
        start
    }

    /// Tells each series of a free. Returns whether its addresses became room on a shelf.
    pub(super) fn free_to_shelf(
        &mut self,
        dag: &Dag,
        range: &Range<u64>,
        free: Option<NodeIndex>,
    ) -> bool {
        let (size, mut is_kept) = (range.end - range.start, false);
        for series in &mut self.series {
            series.note_free(size);
            if size == series.last_row.size
                && let Some(Shelf { room, above, .. }) = &mut series.shelf
                && (room.end() == range.start && range.end <= above.start)
                && room.is_freed_before(dag, free)
            {
                *room = Hole::new(room.start..range.end, free);
                is_kept = true;
            }
        }
        while let Some(at) = self.series.iter().position(Series::is_dead) {
            let dead = self.series.remove(at);
            self.close(dag, dead.shelf);
        }
        is_kept
    }

    /// The address for the buffer that was just counted in `series`, if that has or needs a shelf.
    fn shelve<E>(
        &mut self,
        series: &mut Series,
        request: &RangeRequest,
        is_fragmented: bool,
        reserve: impl FnOnce(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<Option<u64>, E> {
        let (dag, Series { row, last_row, .. }) = (request.alloc.dag, &*series);
        let (row, last_row) = (*row, *last_row);
        // Buffers of a size that comes and goes fit the holes that they leave.
        if row.is_broken {
            self.close(dag, series.shelf.take());
            return Ok(None);
        }
        let mut needs_shelf = is_fragmented && series.is_worth_a_shelf();
        if let Some(shelf) = &mut series.shelf {
            needs_shelf = true;
            if row.count == 1 {
                if shelf.has_slid {
                    series.shelves = 0;
                }
                self.slide(dag, shelf, row, last_row);
            } else {
                self.extend(shelf, request.size);
            }
            if shelf.room.size < request.size || !shelf.room.is_open_to(request.alloc) {
                self.close(dag, series.shelf.take());
            }
        }
        if series.shelf.is_none() && needs_shelf && series.shelves < MOST_SHELVES {
            series.shelf = Some(self.open(row, last_row, reserve)?);
            // A row that is longer than the last has only outgrown its shelf.
            series.shelves += u32::from(row.count <= last_row.count);
        }
        Ok(series.shelf.as_mut().map(|Shelf { room, .. }| {
            let start = room.start;
            *room = Hole::new(start + request.size..room.end(), room.after);
            start
        }))
    }

    /// A shelf with room for the next buffer of `row`.
    fn open<E>(
        &mut self,
        row: Row,
        last_row: Row,
        reserve: impl FnOnce(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<Shelf, E> {
        let row_bytes = align_up(row.size * row.count.max(last_row.count), self.page_size);
        // One half holds the row, and later rows slide into the other.
        let size = 2 * row_bytes;
        let start = self.find_unused(size, self.page_size, reserve)?;
        self.use_up(start..start + size);
        let middle = start + row_bytes;
        let mut shelf = Shelf {
            below: start..middle,
            above: middle..start + size,
            room: Hole::new(middle..middle, None),
            has_whole_row: row.count == 1,
            has_slid: false,
        };
        self.extend(&mut shelf, row.size);
        Ok(shelf)
    }

    /// Makes room for `size` bytes with pages from above, if the room reaches those.
    fn extend(&mut self, shelf: &mut Shelf, size: u64) {
        let Shelf { room, above, .. } = shelf;
        let end = align_up(room.start + size, self.page_size);
        if room.end() == above.start && above.start < end && end <= above.end {
            self.idle.occupy(self.pages(&(above.start..end)), (end - above.start) / self.page_size);
            *room = Hole::new(room.start..end, room.after);
            above.start = end;
        }
    }

    /// Gives up the room, and makes new room for `row` below `last_row`, if it can replace that in order.
    fn slide(&mut self, dag: &Dag, shelf: &mut Shelf, row: Row, last_row: Row) {
        self.release_room(dag, shelf);
        let Some(lead) = last_row.lead.filter(|_| shelf.has_whole_row) else { return };
        // A row whose buffers are each freed before they are replaced has left a hole at its start.
        let start = shelf.below.end;
        let left = self.holes.holding(start).filter(|hole| hole.end() >= start + last_row.size);
        let left = Hole::new(
            start..start + left.map_or(0, |_| last_row.size),
            left.and_then(|it| it.after),
        );
        let gain = lead * row.size + last_row.count * (row.size - last_row.size);
        let gain = align_up(gain.saturating_sub(left.size), self.page_size);
        if gain <= start - shelf.below.start {
            let room = start - gain..left.end();
            self.holes.carve(start..left.end());
            self.idle.occupy(self.pages(&room), gain / self.page_size);
            shelf.below.end = room.start;
            shelf.room = Hole::new(room, left.after);
            shelf.has_slid = true;
        }
    }

    fn close(&mut self, dag: &Dag, shelf: Option<Shelf>) {
        if let Some(mut shelf) = shelf {
            self.release_room(dag, &mut shelf);
        }
    }

    fn release_room(&mut self, dag: &Dag, shelf: &mut Shelf) {
        let room = std::mem::replace(&mut shelf.room, Hole::new(0..0, None));
        if room.size > 0 {
            self.release(dag, room.start..room.end(), room.after, u64::MAX);
        }
    }
}
