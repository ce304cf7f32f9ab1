//! What PyTorch's allocator took for the buffers of a history.
//!
//! That is the most that it held at once: in the segments that it made meanwhile, and in the pages of
//! older ones that it put such a buffer on. Older buffers, such as weights, are in no footprint of
//! ours, so their pages never count, even once they are freed. The figure is thus exact for a history
//! from the start, and otherwise errs in PyTorch's favour.

use std::ops::Range;

use rangemap::RangeSet;

use super::fields::Fields;
use super::{Action, Entry};
use crate::input::Parsed;

/// PyTorch's segments are made of these.
const PAGE: u64 = 2 << 20;

#[derive(Default)]
pub(super) struct Segments {
    older_pages: RangeSet<u64>,
    counted: RangeSet<u64>,
    counted_bytes: u64,
    peak_bytes: u64,
}

impl Segments {
    /// Works back from the buffers that the snapshot shows to those that were live at the start.
    pub(super) fn at_start(fields: &Fields, device: u32, entries: &[Entry]) -> Parsed<Self> {
        let mut older_buffers = RangeSet::new();
        for &segment in fields.items(fields.find(fields.root(), "segments"))? {
            if fields.number(segment, "device")? != u64::from(device) {
                continue;
            }
            let mut start = fields.number(segment, "address")?;
            for &block in fields.items(fields.find(segment, "blocks"))? {
                // The history gives a buffer the size that was asked for.
                let size = fields.number(block, "size")?;
                let end =
                    start.saturating_add(fields.number(block, "requested_size").unwrap_or(size));
                if fields.text(block, "state") != b"inactive" && start < end {
                    older_buffers.insert(start..end);
                }
                start = start.saturating_add(size);
            }
        }
        for Entry { action, bytes, .. } in entries.iter().rev() {
            match action {
                Action::Alloc => older_buffers.remove(bytes.clone()),
                Action::Free => older_buffers.insert(bytes.clone()),
                Action::Reserve | Action::Release => {}
            }
        }
        let older_pages = older_buffers.iter().map(pages_of).collect();
        Ok(Self { older_pages, ..Self::default() })
    }

    pub(super) fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    pub(super) fn note_alloc(&mut self, bytes: &Range<u64>) {
        if self.uncounted_in(bytes) == 0 {
            return;
        }
        for pages in Vec::from_iter(self.older_pages.gaps(&pages_of(bytes))) {
            self.reserve(pages);
        }
    }

    pub(super) fn reserve(&mut self, bytes: Range<u64>) {
        self.counted_bytes += self.uncounted_in(&bytes);
        self.counted.insert(bytes);
        self.peak_bytes = self.peak_bytes.max(self.counted_bytes);
    }

    pub(super) fn release(&mut self, bytes: Range<u64>) {
        self.counted_bytes -= bytes.end - bytes.start - self.uncounted_in(&bytes);
        self.counted.remove(bytes.clone());
        self.older_pages.remove(bytes);
    }

    fn uncounted_in(&self, bytes: &Range<u64>) -> u64 {
        self.counted.gaps(bytes).map(|gap| gap.end - gap.start).sum()
    }
}

fn pages_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / PAGE * PAGE..bytes.end.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX)
}
