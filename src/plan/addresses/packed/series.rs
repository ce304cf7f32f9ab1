//! Noticing buffers of one size that pile up, such as a graph's outputs, or a cache in each layer.

use super::shelf::Shelf;
use crate::plan::tuning::{LASTING_ROW, LONG_ROW, ROW_GROWTH_DIVISOR};

/// Allocs of one size. Those of other sizes may come between them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Row {
    pub(super) size: u64,
    pub(super) count: u64,
    /// The frees of its size before a next row began.
    frees: u64,
    /// How many buffers it had when the first of the row before was freed.
    pub(super) lead: Option<u64>,
    /// Whether those frees were ever more than chance would explain.
    pub(super) is_broken: bool,
}

/// Rows of growing sizes, of which each replaces the one before. Most series have one row.
#[derive(Debug, Default)]
pub(super) struct Series {
    pub(super) row: Row,
    pub(super) last_row: Row,
    pub(super) shelf: Option<Shelf>,
    /// The shelves that its rows have needed since one last slid from end to end.
    pub(super) shelves: u32,
}

impl Series {
    pub(super) fn is_worth_a_shelf(&self) -> bool {
        self.row.count >= LASTING_ROW || self.row.lead.or(self.last_row.lead).is_some()
    }

    fn is_long(&self) -> bool {
        self.row.count >= LONG_ROW
    }

    fn may_grow_to(&self, size: u64) -> bool {
        let most = self.row.size + self.row.size / ROW_GROWTH_DIVISOR;
        self.is_long() && self.row.size < size && size <= most
    }

    pub(super) fn note_alloc(&mut self, size: u64) {
        if size != self.row.size {
            self.last_row = std::mem::replace(&mut self.row, Row { size, ..Row::default() });
        }
        self.row.count += 1;
    }

    pub(super) fn note_free(&mut self, size: u64) {
        let row = &mut self.row;
        if size == row.size {
            row.frees += 1;
            row.is_broken |= row.frees > row.count / LASTING_ROW;
        } else if size == self.last_row.size {
            row.lead.get_or_insert(row.count);
        }
    }

    /// Whether it proved to be temporaries. A long row that is freed may yet be replaced.
    pub(super) fn is_dead(&self) -> bool {
        self.row.is_broken && !self.is_long()
    }
}

/// Takes out of `recent`, which is oldest first, the series that a buffer of `size` bytes continues.
pub(super) fn take_continued(recent: &mut Vec<Series>, size: u64) -> Option<Series> {
    if let Some(at) = recent.iter().position(|series| series.row.size == size) {
        return Some(recent.remove(at));
    }
    let at = recent.iter().rposition(|series| series.may_grow_to(size))?;
    // A row that has never been replaced may go on, and this buffer be near its size by chance.
    let Series { row, .. } = recent[at];
    Some(if row.lead.is_some() { recent.remove(at) } else { Series { row, ..Series::default() } })
}
