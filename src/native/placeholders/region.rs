//! What is mapped in one reservation, and where its buffers lie.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Sort;
use super::chunks::Taken;
use super::prepared::Preparer;
use crate::backend::RawChunk;
use crate::memory::Bounds;

#[derive(Clone, Copy)]
pub(super) struct Mapped {
    pub(super) end: u64,
    /// None for the pool's own, and those inherited from it.
    pub(super) sort: Option<Sort>,
    pub(super) chunk: Taken,
    /// The driver accepts a node that writes there.
    pub(super) is_writable: bool,
}

/// Mappings by first address. The pool's and the placeholders are apart, so that it is quick to
/// tell that a region of many mappings has no placeholder.
#[derive(Default)]
pub(super) struct Contents {
    pool: BTreeMap<u64, Mapped>,
    placeholders: BTreeMap<u64, Mapped>,
}

impl Contents {
    pub(super) fn insert(&mut self, start: u64, mapping: Mapped) {
        match mapping.sort {
            Some(_) => self.placeholders.insert(start, mapping),
            None => self.pool.insert(start, mapping),
        };
    }

    pub(super) fn remove(&mut self, start: &u64) -> Option<Mapped> {
        self.pool.remove(start).or_else(|| self.placeholders.remove(start))
    }
}

/// The mappings that touch `pages`, last first.
fn touching<'a>(
    mappings: &'a BTreeMap<u64, Mapped>,
    pages: &Range<u64>,
) -> impl Iterator<Item = (u64, Mapped)> + use<'a> {
    let first = pages.start;
    let earlier = mappings.range(..pages.end).rev().map(|(&start, &mapping)| (start, mapping));
    earlier.take_while(move |(_, mapping)| mapping.end > first)
}

/// Adds `pages` to ranges that are kept by their starts, and returns the one that they are now in.
pub(super) fn merge(ranges: &mut BTreeMap<u64, u64>, mut pages: Range<u64>) -> Range<u64> {
    while let Some((&start, &end)) = ranges.range(..pages.end).next_back()
        && end > pages.start
    {
        ranges.remove(&start);
        pages = pages.start.min(start)..pages.end.max(end);
    }
    ranges.insert(pages.start, pages.end);
    pages
}

#[derive(Default)]
pub(super) struct Region {
    pub(super) addresses: Range<u64>,
    pub(super) mappings: Contents,
    /// For each address at which buffers start, where the longest ends.
    buffers: BTreeMap<u64, u64>,
    /// The pages of its buffers, by first address. Those that overlap are merged.
    extents: BTreeMap<u64, u64>,
    /// On ROCm, the pages of each buffer that its graph has not freed, by the buffer's address.
    pub(super) live: BTreeMap<u64, Range<u64>>,
    /// The pages that stay readable while it is sealed, ascending. Each range lies in one extent.
    kept: Vec<Range<u64>>,
    pub(super) loans: usize,
    pub(super) is_open: bool,
    /// Its graph found it mapped, and builds on the pool's mappings in place of placeholders.
    pub(super) is_second_hand: bool,
    /// The starts of the buffers whose extents must stay writable, and the threads that have asked for each.
    pub(super) prepared: BTreeMap<u64, Vec<Preparer>>,
    /// The pool's mappings that it has done with, and which stay for a prepared address.
    pub(super) inherited: Vec<(Range<u64>, RawChunk)>,
}

impl Region {
    pub(super) fn new(addresses: Range<u64>) -> Self {
        Self { addresses, ..Self::default() }
    }

    /// Notes a buffer's bytes and pages.
    pub(super) fn declare(&mut self, bytes: Range<u64>, pages: Range<u64>) {
        let end = self.buffers.entry(bytes.start).or_default();
        *end = bytes.end.max(*end);
        merge(&mut self.extents, pages);
    }

    pub(super) fn forget_buffers(&mut self) {
        self.extents.clear();
        self.buffers.clear();
        self.live.clear();
    }

    pub(super) fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.extents.range(..=address).next_back()?;
        (address < end).then_some(start..end)
    }

    /// `pages`, with those of every live buffer that shares a page with them, directly or not.
    pub(super) fn live_run(&self, pages: Range<u64>) -> Range<u64> {
        let mut run = pages.clone();
        for (_, earlier) in self.live.range(..pages.end).rev() {
            if earlier.end <= run.start {
                break;
            }
            run = run.start.min(earlier.start)..run.end.max(earlier.end);
        }
        for (_, later) in self.live.range(pages.end..) {
            if later.start >= run.end {
                break;
            }
            run.end = run.end.max(later.end);
        }
        run
    }

    /// The start of the last buffer to start at or before `address` and hold it, or else `address`.
    pub(super) fn buffer_start(&self, address: u64) -> u64 {
        let first = self.extent_at(address).map_or(address, |extent| extent.start);
        let holding = self.buffers.range(first..=address).rev().find(|&(_, &end)| end > address);
        holding.map_or(address, |(&start, _)| start)
    }

    /// The pages of every buffer that has ever held `address`.
    pub(super) fn pages_around(&self, address: u64, page: u64) -> Option<Range<u64>> {
        let nearby = self.buffers.range(self.extent_at(address)?.start..=address);
        let holding = nearby.filter(|&(_, &end)| end > address).map(|(&start, &end)| start..end);
        let bytes = holding.reduce(|all, next| all.start..all.end.max(next.end))?;
        Some(Bounds { start: bytes.start, size: bytes.end - bytes.start }.pages(page))
    }

    pub(super) fn extents(&self) -> Vec<Range<u64>> {
        self.extents.iter().map(|(&start, &end)| start..end).collect()
    }

    /// Sets the pages to keep, which are in order of their starts.
    pub(super) fn keep(&mut self, all: impl IntoIterator<Item = Range<u64>>) {
        self.kept.clear();
        for pages in all {
            match self.kept.last_mut() {
                Some(last) if pages.start < last.end => last.end = last.end.max(pages.end),
                _ => self.kept.push(pages),
            }
        }
    }

    pub(super) fn also_keep(&mut self, pages: Range<u64>) {
        let mut all = std::mem::take(&mut self.kept);
        all.insert(all.partition_point(|kept| kept.start < pages.start), pages);
        self.keep(all);
    }

    /// Whether `pages` touch an extent that has a prepared address.
    pub(super) fn is_prepared(&self, pages: &Range<u64>) -> bool {
        let start = self.extent_at(pages.start).map_or(pages.start, |extent| extent.start);
        let end = self.extent_at(pages.end - 1).map_or(pages.end, |extent| extent.end);
        self.prepared.range(start..end).next().is_some()
    }

    pub(super) fn kept(&self) -> Vec<Range<u64>> {
        self.kept.clone()
    }

    pub(super) fn keeps(&self, pages: &Range<u64>) -> bool {
        let next = self.kept.partition_point(|kept| kept.end < pages.end);
        self.kept.get(next).is_some_and(|kept| kept.start <= pages.start)
    }

    /// All the mappings that touch `pages`.
    pub(super) fn touching(&self, pages: &Range<u64>) -> impl Iterator<Item = (u64, Mapped)> {
        touching(&self.mappings.pool, pages).chain(touching(&self.mappings.placeholders, pages))
    }

    /// The one mapping that has all of `pages`.
    pub(super) fn covering(&self, pages: &Range<u64>) -> Option<Mapped> {
        let (start, mapping) = self.touching(pages).next()?;
        (start <= pages.start && pages.end <= mapping.end).then_some(mapping)
    }

    /// The placeholders that touch `pages`.
    pub(super) fn placeholders(&self, pages: &Range<u64>) -> Vec<(Range<u64>, Mapped)> {
        let found = touching(&self.mappings.placeholders, pages);
        found.map(|(start, mapping)| (start..mapping.end, mapping)).collect()
    }

    pub(super) fn note_access(&mut self, pages: Range<u64>, is_writable: bool) {
        let Contents { pool, placeholders } = &mut self.mappings;
        for (_, mapping) in pool.range_mut(pages.clone()).chain(placeholders.range_mut(pages)) {
            mapping.is_writable = is_writable;
        }
    }

    /// The parts of `pages` that the pool has not mapped.
    pub(super) fn gaps_in_pool(&self, pages: &Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut end) = (Vec::new(), pages.end);
        for (start, mapping) in touching(&self.mappings.pool, pages) {
            gaps.push(mapping.end..end);
            end = start;
        }
        gaps.push(pages.start..end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    /// The unmapped range that starts at the first unmapped page of `pages`. It may reach past them.
    pub(super) fn first_hole(&self, pages: &Range<u64>) -> Option<Range<u64>> {
        let mut start = pages.start;
        while start < pages.end {
            let Some(mapping) = self.covering(&(start..start + 1)) else {
                let all = [&self.mappings.pool, &self.mappings.placeholders];
                let later = all.into_iter().filter_map(|it| it.range(start..).next());
                let end = later.map(|(&next, _)| next).min().unwrap_or(self.addresses.end);
                return Some(start..end);
            };
            start = mapping.end;
        }
        None
    }
}
