//! Choosing among the ways to place memory.

use super::lives::Life;
use super::memory::Memory;
use super::segments::{self, Segment, Shape};
use super::timeline::Timeline;
use super::{Piece, coarsen, flow, gaps, pieces, sweep};
use crate::plan::{Error, MAX_MAPPINGS, Plan};

/// Steps that the search for gaps may take, so that the time for a layout stays near-linear.
const GAPS_BUDGET: usize = 1 << 22;

/// Past this many mappings, memory is spent to have fewer. A small graph is kept exact for as long
/// as a Linux process, which may have 65,530 mappings, could still run it.
const MANY_MAPPINGS: usize = 1 << 14;
const MANY_MAPPINGS_IF_SMALL: usize = 3 << 14;
const SMALL_GRAPH: usize = 2048;

/// The sweeps tried in turn while there are too many mappings.
const TOLERANCES: [u64; 2] = [16, 4];

/// How many more mappings it is worth to save one page by using gaps.
const MAPPINGS_PER_PAGE: usize = 32;

struct Placement {
    pieces: Vec<Piece>,
    pages: u64,
    mappings: usize,
}

pub(super) fn place(
    plan: &Plan,
    timeline: &Timeline,
    lives: &[Life],
    peak_bytes: u64,
) -> Result<Vec<Piece>, Error> {
    let page_size = plan.page_size();
    let finish = |segments: &[Segment], memory: Memory| {
        let pieces = pieces::assemble(page_size, segments, &memory);
        let pages = pieces.iter().map(|piece| piece.size / page_size).sum();
        let mappings = pieces.iter().map(|piece| piece.addresses.len()).sum();
        Placement { pieces, pages, mappings }
    };
    let segments = segments::cut(plan, timeline, lives);
    // No mapping crosses a gap in the addresses, so there is no point in trying.
    if segments.chunk_by(|a, b| a.end() == b.first).count() > MAX_MAPPINGS {
        return Err(Error::TooManyMappings);
    }
    let changes = coarsen::changes(&segments, timeline.end());
    let (peak_time, peak_pages) = coarsen::peak(&changes);
    let is_loose = segments.iter().all(|segment| segment.shape == Shape::Loose);

    let pivot = if timeline.is_chain() { peak_time } else { 0 };
    let swept = |segments: &[Segment], tolerance| {
        Some(finish(segments, sweep::place(timeline, segments, pivot, tolerance)?))
    };
    let coarse = (timeline.is_chain() && segments.len() > 1)
        .then(|| coarsen::coarsen(&segments, &changes, peak_pages));
    let mut best = swept(coarse.as_ref().unwrap_or(&segments), u64::MAX);
    // Joined segments can leave no room for a piece of fixed size.
    if coarse.is_some() && !is_loose {
        best = best
            .into_iter()
            .chain(swept(&segments, u64::MAX))
            .min_by_key(|it| (it.pages, it.mappings));
    }
    let many = if lives.len() <= SMALL_GRAPH { MANY_MAPPINGS_IF_SMALL } else { MANY_MAPPINGS };
    for tolerance in TOLERANCES {
        let mappings = best.as_ref().map_or(usize::MAX, |best| best.mappings);
        if mappings > many {
            let thrifty = swept(coarse.as_ref().unwrap_or(&segments), tolerance);
            best = thrifty.filter(|it| it.mappings <= mappings / 3 * 2).or(best);
        }
    }
    let mut best = best.ok_or(Error::TooManyMappings)?;
    let most_mappings = many.max(best.mappings);

    if is_loose
        && best.pages > peak_pages
        && let Some(memory) = flow::place(timeline, &segments, best.pages)
    {
        let exact = finish(&segments, memory);
        if exact.mappings <= most_mappings {
            best = exact;
        }
    }
    if best.pages > (peak_bytes + peak_bytes / 200) / page_size + 3
        && let Some(memory) = gaps::place(timeline, &segments, lives, page_size, GAPS_BUDGET)
    {
        let lent = finish(&segments, memory);
        let saved = best.pages.saturating_sub(lent.pages) as usize;
        if saved > 0
            && lent.mappings <= most_mappings.min(best.mappings + saved * MAPPINGS_PER_PAGE)
        {
            best = lent;
        }
    }
    Ok(best.pieces)
}
