//! Which of the arena's pages have a span, and which spans are held.

use std::collections::BTreeMap;
use std::ops::Range;

use rangemap::RangeSet;

use super::{Arena, Place, Region, Zone};
use crate::pool::fences::{Fences, Queue};

/// Beyond this many, the next search for empty spans looks at them all.
const MOST_NEW_HOLES: usize = 256;

#[derive(Default)]
pub(super) struct Spans<B> {
    /// The end and the name of each, by its start.
    by_start: BTreeMap<u64, (u64, B)>,
    /// The pages of those that are held.
    held: RangeSet<u64>,
    /// Every held span that lies wholly in a hole touches one of these.
    new_holes: Vec<Range<u64>>,
}

impl<B: Copy> Spans<B> {
    pub(super) fn note_new_hole(&mut self, bytes: Range<u64>) {
        const ALL: Range<u64> = 0..u64::MAX;
        if self.new_holes.len() == MOST_NEW_HOLES {
            self.new_holes = vec![ALL];
        } else if self.new_holes.first() != Some(&ALL) {
            self.new_holes.push(bytes);
        }
    }

    /// Those that touch `bytes`, in order.
    fn touching(&self, bytes: Range<u64>) -> impl Iterator<Item = (Range<u64>, B)> {
        let first = self.by_start.range(..=bytes.start).next_back().map_or(0, |(&start, _)| start);
        let spans = self.by_start.range(first..bytes.end);
        spans
            .map(|(&start, &(end, name))| (start..end, name))
            .filter(move |it| it.0.end > bytes.start)
    }

    fn inside(&self, bytes: Range<u64>) -> impl Iterator<Item = (Range<u64>, B)> {
        let spans = self.by_start.range(bytes.clone());
        spans
            .map(|(&start, &(end, name))| (start..end, name))
            .filter(move |it| it.0.end <= bytes.end)
    }

    pub(super) fn held(&self) -> &RangeSet<u64> {
        &self.held
    }
}

impl Place {
    /// The pages that must have spans for a buffer to lie here.
    fn pages(&self, page_size: u64) -> Range<u64> {
        if self.region.is_whole {
            return self.region.base..self.region.end;
        }
        self.bytes.start / page_size * page_size..self.bytes.end.next_multiple_of(page_size)
    }
}

impl<B: Copy> Arena<B> {
    pub(crate) fn is_held(&self, bytes: &Range<u64>) -> bool {
        self.first_unheld(bytes).is_none()
    }

    /// The first of these bytes that is not held.
    pub(crate) fn first_unheld(&self, bytes: &Range<u64>) -> Option<u64> {
        let held_to = self.spans.held.get(&bytes.start).map_or(bytes.start, |held| held.end);
        (held_to < bytes.end).then_some(held_to)
    }

    /// All spans, by address.
    pub(crate) fn spans(&self) -> impl Iterator<Item = (Range<u64>, B)> {
        self.spans.inside(0..u64::MAX)
    }

    pub(crate) fn span_at(&self, address: u64) -> Option<B> {
        self.spans.touching(address..address + 1).next().map(|(_, name)| name)
    }

    /// The place's pages that have no span.
    pub(crate) fn pages_with_no_span(&self, place: &Place, page_size: u64) -> Vec<Range<u64>> {
        let pages = place.pages(page_size);
        let covered: RangeSet<u64> = self.spans.touching(pages.clone()).map(|it| it.0).collect();
        covered.gaps(&pages).collect()
    }

    /// The place's spans that are not held.
    pub(crate) fn spans_to_hold(&self, place: &Place) -> Vec<(Range<u64>, B)> {
        self.spans.touching(place.bytes.clone()).filter(|(pages, _)| !self.is_held(pages)).collect()
    }

    /// How much more memory the arena must hold for a buffer to lie at the place.
    pub(crate) fn bytes_to_hold(&self, place: &Place, page_size: u64) -> u64 {
        let spans = self.spans_to_hold(place).into_iter().map(|(pages, _)| pages);
        spans.chain(self.pages_with_no_span(place, page_size)).map(|it| it.end - it.start).sum()
    }

    pub(crate) fn add_span(&mut self, pages: Range<u64>, name: B) {
        self.spans.by_start.insert(pages.start, (pages.end, name));
    }

    /// The span has its memory, on which `earlier` comes after all work so far.
    pub(crate) fn note_held(&mut self, pages: Range<u64>, earlier: Fences) {
        self.hazards.replace(pages.clone(), earlier);
        self.spans.held.insert(pages);
    }

    /// Has the next search for empty spans look at a place whose spans were held for no buffer.
    pub(crate) fn note_unused(&mut self, place: Place) {
        self.spans.note_new_hole(place.bytes);
    }

    /// Stops holding the spans that lie wholly in holes. Returns each, with the fences after its work.
    pub(crate) fn let_go_of_empty_spans(&mut self) -> Vec<(B, Fences)> {
        self.prepare_search(Queue::CALLER);
        let mut let_go = Vec::new();
        while let Some(bytes) = self.spans.new_holes.pop() {
            for (pages, name) in self.spans.touching(bytes).collect::<Vec<_>>() {
                let hole = self.holes.around(pages.start);
                if self.is_held(&pages) && hole.is_some_and(|(hole, _)| pages.end <= hole.end) {
                    let mut work = Fences::default();
                    work.extend(self.hazards.on(&pages));
                    self.spans.held.remove(pages);
                    let_go.push((name, work));
                }
            }
        }
        let_go
    }

    /// Forgets those of the spans in holes that are not held and not wanted, and returns them.
    pub(crate) fn remove_spans(
        &mut self,
        is_unwanted: impl Fn(B) -> bool,
        page_size: u64,
    ) -> Vec<B> {
        let mut unwanted = Vec::new();
        for zone in [Zone::Small, Zone::Large] {
            for (hole, _) in self.holes.at_least(zone, page_size) {
                unwanted.extend(self.spans.inside(hole).filter(|it| is_unwanted(it.1)));
            }
        }
        self.remove_unless_held(unwanted)
    }

    /// The same for all the spans of private buffers that have been freed.
    pub(crate) fn remove_private_spans(&mut self) -> Vec<B> {
        let holes = self.holes.at_least(Zone::Private, 0);
        let spans = holes.flat_map(|(hole, _)| self.spans.inside(hole)).collect();
        self.remove_unless_held(spans)
    }

    fn remove_unless_held(&mut self, spans: Vec<(Range<u64>, B)>) -> Vec<B> {
        let mut removed = Vec::new();
        for (pages, name) in spans {
            if !self.is_held(&pages) {
                self.spans.by_start.remove(&pages.start);
                self.hazards.replace(pages, Fences::default());
                removed.push(name);
            }
        }
        removed
    }

    /// Forgets the regions of these zones that have no buffer and no span, and returns them.
    pub(crate) fn remove_unused_regions(&mut self, zones: &[Zone], page_size: u64) -> Vec<Region> {
        let mut unused = Vec::new();
        for &zone in zones {
            for (hole, region) in self.holes.at_least(zone, page_size) {
                if hole == (region.base..region.end) && self.spans.inside(hole).next().is_none() {
                    unused.push(region);
                }
            }
        }
        for region in &unused {
            self.holes.remove(&(region.base..region.end));
            self.regions.remove(region.base);
        }
        unused
    }
}
