//! Exact placement of loose segments on a branching graph.
//!
//! A page that one segment ends with can travel along edges to a segment that starts later. The
//! most pages that can be handed on like this is a maximum flow, and all others must be new. By
//! duality, those are as many as the heaviest set of segments that can be held together.

use std::collections::BTreeSet;

use super::memory::Memory;
use super::network::Network;
use super::segments::Segment;
use super::timeline::{Span, Timeline};

/// The steps that a flow may take, so that the time for a layout stays near-linear.
const BUDGET: usize = 1 << 25;

/// Idle blocks at one node: the pages and the number of each.
type Stock = BTreeSet<(u64, usize)>;

/// Hands on as much as possible between spans that each need some amount. `None` if that takes too long.
pub(super) fn solve(
    timeline: &Timeline,
    needs: impl Iterator<Item = (Span, u64)>,
) -> Option<Network> {
    let edges =
        (1..timeline.end()).flat_map(|time| timeline.before(time).map(move |dep| [dep, time]));
    let mut network = Network::new(timeline.end() as usize + 1, edges.collect());
    for (span, amount) in needs {
        network.supply[span.end as usize] += amount;
        network.demand[span.start as usize] += amount;
    }
    network.solve(BUDGET).map(|()| network)
}

/// `None` if it would need `to_beat` pages or more, or take too long.
pub(super) fn place(timeline: &Timeline, segments: &[Segment], to_beat: u64) -> Option<Memory> {
    let times = timeline.end() as usize + 1;
    let network = solve(timeline, segments.iter().map(|segment| (segment.span, segment.pages)))?;
    if network.demand.iter().sum::<u64>() >= to_beat {
        return None;
    }

    let mut users: Vec<u32> = (0..segments.len() as u32).collect();
    users.sort_by_key(|&user| segments[user as usize].span.start);
    let mut users = users.into_iter().peekable();
    let mut memory = Memory::default();
    let mut stocks = vec![Stock::new(); times];
    for time in 0..times {
        let mut stock = std::mem::take(&mut stocks[time]);
        let mut new = network.demand[time];
        while let Some(user) =
            users.next_if(|&user| segments[user as usize].span.start as usize == time)
        {
            let segment = &segments[user as usize];
            let fresh = new.min(segment.pages);
            new -= fresh;
            let mut blocks = withdraw(&mut stock, segment.pages - fresh, &mut memory);
            for &(_, id) in &blocks {
                memory.share(id, user, segment);
            }
            if fresh > 0 {
                blocks.insert((fresh, memory.create(fresh, user, segment)));
            }
            deposit(&mut stocks[segment.span.end as usize], blocks);
        }
        // The largest outflow takes all that is left, which spares a split and a walk of the stock.
        let mut outflows: Vec<_> = network.outflows(time).collect();
        outflows.sort_by_key(|&(_, pages)| pages);
        let largest = outflows.pop();
        for (next, pages) in outflows {
            deposit(&mut stocks[next], withdraw(&mut stock, pages, &mut memory));
        }
        if let Some((next, _)) = largest {
            deposit(&mut stocks[next], stock);
        }
        memory.within_limit()?;
    }
    Some(memory)
}

/// Takes exactly `pages` from a stock that has at least as many, with at most one split.
fn withdraw(stock: &mut Stock, mut pages: u64, memory: &mut Memory) -> Stock {
    let mut taken = Stock::new();
    while pages > 0 {
        let fitting = stock.range(..=(pages, usize::MAX)).next_back();
        let &(size, id) = fitting.or(stock.first()).expect("a node sends no more than it has");
        stock.remove(&(size, id));
        if size > pages {
            stock.insert((size - pages, memory.split(id, pages)));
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
