//! Exact placement of loose segments on a branching graph.
//!
//! A page that one segment ends with can travel along edges to a segment that starts later. The
//! most pages that can be handed on like this is a maximum flow, and all others must be new. By
//! duality, those are as many as the heaviest set of segments that can be held together.

use std::collections::BTreeSet;

use super::blocks::{BlockIndex, Blocks};
use super::network::Network;
use super::segments::{SegmentIndex, Segments};
use super::timeline::{Span, Timeline};
use crate::plan::index::{IndexVec, TypedIndex};
use crate::plan::tuning::FLOW_BUDGET;

/// Idle blocks at one node: each with its pages.
type Stock = BTreeSet<(u64, BlockIndex)>;

/// Hands on as much as possible between spans that each need some amount. `None` if that takes too long.
pub(super) fn solve(
    timeline: &Timeline,
    needs: impl Iterator<Item = (Span, u64)>,
) -> Option<Network> {
    let edges =
        timeline.node_times().flat_map(|time| timeline.before(time).map(move |dep| [dep, time]));
    let mut network = Network::new(timeline.len(), edges.collect());
    for (span, amount) in needs {
        network.supply[span.end] += amount;
        network.demand[span.start] += amount;
    }
    network.solve(FLOW_BUDGET).map(|()| network)
}

/// How many pages travel along each edge.
pub(super) struct Flow<'a> {
    segments: &'a Segments,
    network: Network,
}

impl<'a> Flow<'a> {
    /// `None` if it would take too long.
    pub(super) fn solve(timeline: &Timeline, segments: &'a Segments) -> Option<Self> {
        let needs = segments.values().iter().map(|segment| (segment.span, segment.pages));
        Some(Self { segments, network: solve(timeline, needs)? })
    }

    pub(super) fn segments(&self) -> &Segments {
        self.segments
    }

    /// The pages that must be new.
    pub(super) fn pages(&self) -> u64 {
        self.network.demand.values().iter().sum()
    }

    /// `None` if it would need too many mappings.
    pub(super) fn place(&self) -> Option<Blocks> {
        let Self { segments, network } = self;
        let mut users: Vec<SegmentIndex> = segments.indices().collect();
        users.sort_by_key(|&user| segments[user].span.start);
        let mut users = users.into_iter().peekable();
        let mut blocks = Blocks::default();
        let mut stocks = IndexVec::filled(Stock::new(), network.demand.len());
        for time in stocks.indices() {
            let mut stock = std::mem::take(&mut stocks[time]);
            let mut new = network.demand[time];
            while let Some(user) = users.next_if(|&user| segments[user].span.start == time) {
                let segment = &segments[user];
                let fresh = new.min(segment.pages);
                new -= fresh;
                let mut taken = withdraw(&mut stock, segment.pages - fresh, &mut blocks);
                for &(_, id) in &taken {
                    blocks.share(id, user, segment);
                }
                if fresh > 0 {
                    taken.insert((fresh, blocks.create(fresh, user, segment)));
                }
                deposit(&mut stocks[segment.span.end], taken);
            }
            // The largest outflow takes all that is left, which spares a split and a walk of the stock.
            let mut outflows: Vec<_> = network.outflows(time).collect();
            outflows.sort_by_key(|&(_, pages)| pages);
            let largest = outflows.pop();
            for (next, pages) in outflows {
                deposit(&mut stocks[next], withdraw(&mut stock, pages, &mut blocks));
            }
            if let Some((next, _)) = largest {
                deposit(&mut stocks[next], stock);
            }
            blocks.within_limit()?;
        }
        Some(blocks)
    }
}

/// Takes exactly `pages` from a stock that has at least as many, with at most one split.
fn withdraw(stock: &mut Stock, mut pages: u64, blocks: &mut Blocks) -> Stock {
    let mut taken = Stock::new();
    while pages > 0 {
        let fitting = stock.range(..(pages + 1, BlockIndex::new(0))).next_back();
        let &(size, id) = fitting.or(stock.first()).expect("a node sends no more than it has");
        stock.remove(&(size, id));
        if size > pages {
            stock.insert((size - pages, blocks.split(id, pages)));
        }
        taken.insert((size.min(pages), id));
        pages -= size.min(pages);
    }
    taken
}

fn deposit(stock: &mut Stock, mut more: Stock) {
    if more.len() > stock.len() {
        std::mem::swap(stock, &mut more);
    }
    stock.extend(more);
}
