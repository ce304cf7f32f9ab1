//! Choosing among the ways to place memory.

use super::blocks::Blocks;
use super::coarsen::coarsen;
use super::flow::Flow;
use super::lives::Life;
use super::segments::{self, Segments, Shape};
use super::timeline::{Time, Timeline};
use super::{Piece, gaps, held, pieces, sweep};
use crate::plan::tuning::{
    MANY_MAPPINGS, MAPPINGS_PER_PAGE, NEAR_PEAK_PAGES, NEAR_PEAK_PERMILLE, SMALL_GRAPH,
    THRIFT_DIVISOR, THRIFT_PAGES, THRIFTY_THIRDS, TOLERANCES, TOO_MANY_MAPPINGS,
};
use crate::plan::{Error, MAX_MAPPINGS, Plan, Policy};

/// The result of one method.
struct Placement {
    pieces: Vec<Piece>,
    pages: u64,
    mappings: usize,
}

/// What every method starts from.
struct Placer<'a> {
    page_size: u64,
    timeline: &'a Timeline<'a>,
    segments: Segments,
    /// The time from which sweeps run outward.
    pivot: Time,
    /// The most pages that segments hold at one time. No sweep or flow needs fewer.
    serial_peak_pages: u64,
}

pub(super) fn place(
    plan: &Plan,
    timeline: &Timeline,
    lives: &[Life],
    serial_peak_bytes: u64,
) -> Result<Vec<Piece>, Error> {
    let placer = Placer::new(plan, timeline, lives)?;
    if plan.policy() == Policy::Unaliased {
        return placer.apart().map(|it| it.pieces).ok_or(Error::TooManyMappings);
    }
    let many = if lives.len() <= SMALL_GRAPH { TOO_MANY_MAPPINGS } else { MANY_MAPPINGS };
    let (joined, smallest) = placer.smallest();
    let mut best = placer.thrifty(&joined, smallest, many).ok_or(Error::TooManyMappings)?;
    if !is_near_peak(&best, serial_peak_bytes, plan.page_size())
        && let Some(lent) = placer.by_gaps(lives)
        && lent.mappings <= many.max(best.mappings)
        && is_worth_its_mappings(&lent, &best)
    {
        best = lent;
    }
    Ok(best.pieces)
}

fn is_near_peak(placement: &Placement, peak_bytes: u64, page_size: u64) -> bool {
    let near_bytes = peak_bytes + peak_bytes / (1000 / NEAR_PEAK_PERMILLE);
    placement.pages <= near_bytes / page_size + NEAR_PEAK_PAGES
}

fn is_worth_its_mappings(new: &Placement, old: &Placement) -> bool {
    let saved = old.pages.saturating_sub(new.pages) as usize;
    saved > 0 && new.mappings <= old.mappings + saved * MAPPINGS_PER_PAGE
}

fn smaller(a: Option<Placement>, b: Option<Placement>) -> Option<Placement> {
    [a, b].into_iter().flatten().min_by_key(|it| (it.pages, it.mappings))
}

impl<'a> Placer<'a> {
    fn new(plan: &Plan, timeline: &'a Timeline, lives: &[Life]) -> Result<Self, Error> {
        let segments = segments::cut(plan, timeline, lives);
        // No mapping crosses a gap in the addresses, so there is no point in trying.
        if segments.values().chunk_by(|a, b| a.end() == b.first).count() > MAX_MAPPINGS {
            return Err(Error::TooManyMappings);
        }
        let (peak_time, serial_peak_pages) = held::serial_peak(timeline, &segments);
        let pivot = if timeline.is_chain() { peak_time } else { Time::START };
        Ok(Self { page_size: plan.page_size(), timeline, segments, pivot, serial_peak_pages })
    }

    /// Each segment on memory of its own.
    fn apart(&self) -> Option<Placement> {
        let mut blocks = Blocks::default();
        for (index, segment) in self.segments.iter() {
            blocks.create(segment.pages, index, segment);
        }
        Some(self.assemble(&self.segments, &blocks)).filter(|it| it.mappings <= MAX_MAPPINGS)
    }

    /// The segments, joined where that costs no memory, and the smallest sweep or flow.
    fn smallest(&self) -> (Segments, Option<Placement>) {
        let is_loose = self.segments.values().iter().all(|it| it.shape == Shape::Loose);
        if is_loose && self.timeline.is_chain() {
            return self.by_joined_sweep(self.serial_peak_pages);
        }
        if is_loose && let Some(flow) = Flow::solve(self.timeline, &self.segments) {
            return self.by_flow(&flow);
        }
        // Joined segments can leave no room for a piece of fixed size, so they may do worse.
        let unjoined = self.by_sweep(&self.segments, u64::MAX);
        let capacity = match &unjoined {
            Some(sweep) if !self.timeline.is_chain() => sweep.pages,
            _ => self.serial_peak_pages,
        };
        let (joined, sweep) = self.by_joined_sweep(capacity);
        (joined, smaller(sweep, unjoined))
    }

    /// A placement in no more pages than `flow` needs, by the first method that finds one.
    fn by_flow(&self, flow: &Flow) -> (Segments, Option<Placement>) {
        let falls_short =
            |best: &Option<Placement>| best.as_ref().is_none_or(|best| best.pages > flow.pages());
        let place = |flow: &Flow| Some(self.assemble(flow.segments(), &flow.place()?));
        let (joined, mut best) = self.by_joined_sweep(flow.pages());
        if falls_short(&best)
            && let Some(flow) = Flow::solve(self.timeline, &joined)
        {
            best = smaller(best, place(&flow));
        }
        if falls_short(&best) {
            best = smaller(best, place(flow));
        }
        (joined, best)
    }

    /// `best`, unless it has over `many` mappings and a larger sweep has far fewer.
    fn thrifty(
        &self,
        segments: &Segments,
        mut best: Option<Placement>,
        many: usize,
    ) -> Option<Placement> {
        let least = best.as_ref().map_or(0, |best| best.pages);
        let affordable = least + least / THRIFT_DIVISOR + THRIFT_PAGES;
        for tolerance in TOLERANCES {
            let mappings = best.as_ref().map_or(usize::MAX, |best| best.mappings);
            if mappings > many
                && let Some(thrifty) = self.by_sweep(segments, tolerance)
                && thrifty.mappings <= mappings / 3 * THRIFTY_THIRDS
                && (thrifty.pages <= affordable || mappings > TOO_MANY_MAPPINGS)
            {
                best = Some(thrifty);
            }
        }
        best
    }

    fn by_joined_sweep(&self, capacity: u64) -> (Segments, Option<Placement>) {
        let joined = coarsen(self.timeline, &self.segments, capacity);
        let sweep = self.by_sweep(&joined, u64::MAX);
        (joined, sweep)
    }

    fn by_sweep(&self, segments: &Segments, tolerance: u64) -> Option<Placement> {
        // A sweep gives each segment at least one mapping.
        if segments.len() > MAX_MAPPINGS {
            return None;
        }
        let blocks = sweep::place(self.timeline, segments, self.pivot, tolerance)?;
        Some(self.assemble(segments, &blocks))
    }

    fn by_gaps(&self, lives: &[Life]) -> Option<Placement> {
        let blocks = gaps::place(self.timeline, &self.segments, lives, self.page_size)?;
        Some(self.assemble(&self.segments, &blocks))
    }

    fn assemble(&self, segments: &Segments, blocks: &Blocks) -> Placement {
        let pieces = pieces::assemble(self.page_size, segments, blocks);
        let pages = pieces.iter().map(|piece| piece.size / self.page_size).sum();
        let mappings = pieces.iter().map(|piece| piece.addresses.len()).sum();
        Placement { pieces, pages, mappings }
    }
}
