//! The invariants of the arena's books.

use rangemap::RangeSet;

use super::{ALIGNMENT, Arena};
use crate::pool::validate::{Validity, require};

impl<B: Copy> Arena<B> {
    pub(crate) fn validate(&self) -> Validity {
        require!(self.holes.orders_agree(), "the arena's two lists of holes differ");
        let mut places: Vec<_> = self.holes.iter().collect();
        let are_apart =
            places.windows(2).all(|it| it[0].0.end < it[1].0.start || it[0].1 != it[1].1);
        require!(are_apart, "two of the arena's holes touch");
        let mut recent: Vec<_> = self.recent_frees.iter().map(|it| it.start).collect();
        recent.sort_unstable();
        let freed = self.buffers.iter().filter(|(_, buffer)| buffer.is_freed);
        require!(freed.map(|(start, _)| start).eq(recent), "the recent frees are mislisted");
        for (start, buffer) in self.buffers.iter() {
            let Some(region) = buffer.region else { continue };
            let bytes = start..start + buffer.size.next_multiple_of(ALIGNMENT);
            require!(self.is_held(&bytes), "the eager buffer at {start:#x} is not held");
            places.push((bytes, region));
        }
        places.sort_unstable_by_key(|(bytes, _)| bytes.start);
        let mut end = 0;
        for (bytes, region) in places {
            require!(end <= bytes.start, "{bytes:#x?} overlaps another buffer or hole");
            let is_inside = region.base <= bytes.start && bytes.end <= region.end;
            let is_known = self.regions.get(region.base) == Some(region);
            require!(is_inside && is_known, "{bytes:#x?} lies in no region");
            end = bytes.end;
        }
        let visitors: usize = self.buffers.iter().map(|(_, buffer)| buffer.visitors).sum();
        require!(visitors == self.visitors, "the arena's visitors are miscounted");
        let own = self.buffers().filter(|(_, buffer)| buffer.region.is_some());
        let live_bytes: u64 = own.map(|(_, buffer)| buffer.size).sum();
        require!(live_bytes == self.live_bytes, "the arena's live bytes are miscounted");
        self.validate_spans()
    }

    fn validate_spans(&self) -> Validity {
        let (mut end, mut held) = (0, RangeSet::new());
        for (pages, _) in self.spans() {
            require!(end <= pages.start, "two spans overlap at {:#x}", pages.start);
            end = pages.end;
            if self.is_held(&pages) {
                held.insert(pages);
            }
        }
        require!(held == *self.spans.held(), "the arena holds pages that are no whole span");
        Ok(())
    }
}
