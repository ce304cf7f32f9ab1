//! What PyTorch's allocator took for the buffers of a history.
//!
//! That is the most that it held at once: in the segments that it made meanwhile, and in the pages of
//! older ones that it put such a buffer on. A page that an older buffer holds anyway, such as a
//! weight, does not count. So the figure is exact for a history from the start, and never too high.

use std::ops::Range;

use rangemap::RangeSet;

use super::fields::Fields;
use super::{Action, Entry};
use crate::input::Parsed;

/// PyTorch's segments are made of these.
const PAGE: u64 = 2 << 20;

#[derive(Default)]
pub(super) struct Segments {
    older_buffers: RangeSet<u64>,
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
                let end = start.saturating_add(fields.number(block, "requested_size")?);
                if fields.text(block, "state") != b"inactive" && start < end {
                    older_buffers.insert(start..end);
                }
                start = start.saturating_add(fields.number(block, "size")?);
            }
        }
        for Entry { action, bytes, .. } in entries.iter().rev() {
            match action {
                Action::Alloc => older_buffers.remove(bytes.clone()),
                Action::Free => older_buffers.insert(bytes.clone()),
                Action::Reserve | Action::Release => {}
            }
        }
        Ok(Self { older_buffers, ..Self::default() })
    }

    pub(super) fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    pub(super) fn note_alloc(&mut self, bytes: &Range<u64>) {
        if self.uncounted_in(bytes) == 0 {
            return;
        }
        let page_of =
            |address: u64| address / PAGE * PAGE..(address | (PAGE - 1)).saturating_add(1);
        let (first, last) = (page_of(bytes.start), page_of(bytes.end - 1));
        let start = if self.older_buffers.overlaps(&first) { first.end } else { first.start };
        let end = if self.older_buffers.overlaps(&last) { last.start } else { last.end };
        if start < end {
            self.reserve(start..end);
        }
    }

    pub(super) fn note_free(&mut self, bytes: Range<u64>) {
        self.older_buffers.remove(bytes);
    }

    pub(super) fn reserve(&mut self, bytes: Range<u64>) {
        self.counted_bytes += self.uncounted_in(&bytes);
        self.counted.insert(bytes);
        self.peak_bytes = self.peak_bytes.max(self.counted_bytes);
    }

    pub(super) fn release(&mut self, bytes: Range<u64>) {
        self.counted_bytes -= bytes.end - bytes.start - self.uncounted_in(&bytes);
        self.counted.remove(bytes);
    }

    fn uncounted_in(&self, bytes: &Range<u64>) -> u64 {
        self.counted.gaps(bytes).map(|gap| gap.end - gap.start).sum()
    }
}
