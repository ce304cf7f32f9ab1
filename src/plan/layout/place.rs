//! Choosing among the ways to place memory.

use super::blocks::Blocks;
use super::lives::Life;
use super::segments::{self, Segments, Shape};
use super::timeline::{Time, Timeline};
use super::{Piece, coarsen, flow, gaps, pieces, sweep};
use crate::plan::tuning::{
    MANY_MAPPINGS, MANY_MAPPINGS_IF_SMALL, MAPPINGS_PER_PAGE, NEAR_PEAK_PAGES, NEAR_PEAK_PERMILLE,
    SMALL_GRAPH, THRIFTY_THIRDS, TOLERANCES,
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
    lives: &'a [Life],
    segments: Segments,
    /// On a chain, the segments joined wherever that costs no memory.
    joined: Option<Segments>,
    /// Whether any pieces may lie under every segment.
    is_loose: bool,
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
    let many = if lives.len() <= SMALL_GRAPH { MANY_MAPPINGS_IF_SMALL } else { MANY_MAPPINGS };
    let mut best = placer.by_sweep_within(many).ok_or(Error::TooManyMappings)?;
    let most_mappings = many.max(best.mappings);

    if let Some(exact) = placer.by_flow(best.pages)
        && exact.mappings <= most_mappings
    {
        best = exact;
    }
    if !is_near_peak(&best, serial_peak_bytes, plan.page_size())
        && let Some(lent) = placer.by_gaps()
        && lent.mappings <= most_mappings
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

impl<'a> Placer<'a> {
    fn new(plan: &Plan, timeline: &'a Timeline, lives: &'a [Life]) -> Result<Self, Error> {
        let segments = segments::cut(plan, timeline, lives);
        // No mapping crosses a gap in the addresses, so there is no point in trying.
        if segments.values().chunk_by(|a, b| a.end() == b.first).count() > MAX_MAPPINGS {
            return Err(Error::TooManyMappings);
        }
        let changes = coarsen::changes(&segments, timeline);
        let (peak_time, serial_peak_pages) = coarsen::serial_peak(&changes);
        let joined = (timeline.is_chain() && segments.len() > 1)
            .then(|| coarsen::coarsen(&segments, &changes, serial_peak_pages));
        Ok(Self {
            page_size: plan.page_size(),
            timeline,
            lives,
            is_loose: segments.values().iter().all(|segment| segment.shape == Shape::Loose),
            segments,
            joined,
            pivot: if timeline.is_chain() { peak_time } else { Time::START },
            serial_peak_pages,
        })
    }

    /// Each segment on memory of its own.
    fn apart(&self) -> Option<Placement> {
        let mut blocks = Blocks::default();
        for (index, segment) in self.segments.iter() {
            blocks.create(segment.pages, index, segment);
        }
        Some(self.assemble(&self.segments, &blocks)).filter(|it| it.mappings <= MAX_MAPPINGS)
    }

    /// The smallest sweep, unless it has over `many` mappings and a larger one has far fewer.
    fn by_sweep_within(&self, many: usize) -> Option<Placement> {
        let segments = self.joined.as_ref().unwrap_or(&self.segments);
        let mut best = self.by_sweep(segments, u64::MAX);
        // Joined segments can leave no room for a piece of fixed size.
        if self.joined.is_some() && !self.is_loose {
            let both = [best, self.by_sweep(&self.segments, u64::MAX)];
            best = both.into_iter().flatten().min_by_key(|it| (it.pages, it.mappings));
        }
        for tolerance in TOLERANCES {
            let mappings = best.as_ref().map_or(usize::MAX, |best| best.mappings);
            if mappings > many
                && let Some(thrifty) = self.by_sweep(segments, tolerance)
                && thrifty.mappings <= mappings / 3 * THRIFTY_THIRDS
            {
                best = Some(thrifty);
            }
        }
        best
    }

    fn by_sweep(&self, segments: &Segments, tolerance: u64) -> Option<Placement> {
        let blocks = sweep::place(self.timeline, segments, self.pivot, tolerance)?;
        Some(self.assemble(segments, &blocks))
    }

    /// `None` unless it takes fewer pages than `to_beat`.
    fn by_flow(&self, to_beat: u64) -> Option<Placement> {
        if !self.is_loose || to_beat <= self.serial_peak_pages {
            return None;
        }
        let blocks = flow::place(self.timeline, &self.segments, to_beat)?;
        Some(self.assemble(&self.segments, &blocks))
    }

    fn by_gaps(&self) -> Option<Placement> {
        let blocks = gaps::place(self.timeline, &self.segments, self.lives, self.page_size)?;
        Some(self.assemble(&self.segments, &blocks))
    }

    fn assemble(&self, segments: &Segments, blocks: &Blocks) -> Placement {
        let pieces = pieces::assemble(self.page_size, segments, blocks);
        let pages = pieces.iter().map(|piece| piece.size / self.page_size).sum();
        let mappings = pieces.iter().map(|piece| piece.addresses.len()).sum();
        Placement { pieces, pages, mappings }
    }
}
