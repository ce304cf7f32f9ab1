//! Giving each buffer its address, with no knowledge of the nodes to come.
//!
//! New addresses leave the layout free to place memory perfectly, but each costs mappings. Reused
//! addresses cost none, but tie buffers to the same memory. This module decides between the two.

mod exact;
mod heap;
mod holes;
mod ledger;
mod space;

use super::dag::Dag;
use super::{ALIGNMENT, Buffer, NodeId, Policy};
use exact::ExactRanges;
use heap::{Heap, Request, Reuse};

/// After this many allocs in series, the graph is taken to go on as a chain.
const SERIES: u32 = 16;

/// A branching graph gets this many new ranges before its large buffers reuse addresses too.
const BRANCHING_DETOURS: u64 = 2048;

/// The memory that reuse may cost, in thousandths of the peak, on top of one page.
const SLACK_PERMILLE: u64 = 2;

/// Past this many new ranges the slack grows, so that mappings stay bounded on any graph.
const FREE_DETOURS: u64 = 512;
const DETOURS_PER_PERMILLE: u64 = 64;

#[derive(Debug)]
pub(super) struct Addresses {
    page_size: u64,
    policy: Policy,
    heap: Heap,
    exact: ExactRanges,
    /// Frees since the last alloc. Those that no alloc follows are never worked on.
    freed: Vec<(Buffer, u32)>,
    /// The addresses of buffers older than this node are never given out again.
    reusable_from: u32,
    /// The last alloc or free node.
    latest: Option<u32>,
    /// How many allocs in a row have each followed the alloc or free before; `None` if all have.
    series: Option<u32>,
    allocs: u32,
    /// Whether a branching graph has had all the new ranges that it gets.
    is_crowded: bool,
    live_bytes: u64,
    peak_bytes: u64,
    whole_bytes: u64,
}

impl Addresses {
    pub(super) fn new(page_size: u64, policy: Policy) -> Self {
        Self {
            page_size,
            policy,
            heap: Heap::new(page_size),
            exact: ExactRanges::default(),
            freed: Vec::new(),
            reusable_from: 0,
            latest: None,
            series: None,
            allocs: 0,
            is_crowded: false,
            live_bytes: 0,
            peak_bytes: 0,
            whole_bytes: 0,
        }
    }

    /// The address for the next node of `dag`, an alloc.
    pub(super) fn take<E>(
        &mut self,
        dag: &Dag,
        deps: &[NodeId],
        size: u64,
        reserve: impl FnOnce(u64) -> Result<u64, E>,
    ) -> Result<u64, E> {
        let follows = self.latest.is_none_or(|latest| dag.surely_reaches_any(latest, deps));
        let series = if follows { self.series.map(|run| run + 1) } else { Some(0) };
        let successor = self.succeed(size, follows && series.is_none_or(|run| run >= SERIES));
        self.settle_frees(dag);
        let peak_bytes = self.peak_bytes.max(self.live_bytes + size);
        let address = if let Some(address) = successor {
            address
        } else if self.is_exact(size) {
            let size = size.next_multiple_of(self.page_size);
            self.exact.take(dag, deps, size, self.page_size, reserve)?
        } else {
            let whole_pages = size.is_multiple_of(self.page_size);
            // What reuse costs can be told only on a chain. Elsewhere new addresses keep the layout
            // exact, and buffers of whole pages lose nothing by them, so these wait for evidence.
            let in_series =
                series.map_or(!whole_pages || self.allocs >= SERIES, |run| run >= SERIES);
            let reuse = if self.is_crowded && !in_series {
                Reuse::Any
            } else if in_series || size < self.page_size {
                Reuse::Within(self.limit(peak_bytes))
            } else {
                Reuse::None
            };
            let aligned = whole_pages || matches!(reuse, Reuse::None);
            let request = Request {
                dag,
                deps,
                size: size.next_multiple_of(ALIGNMENT),
                alignment: if aligned { self.page_size } else { ALIGNMENT },
                reuse,
            };
            self.heap.take(&request, reserve)?
        };
        (self.latest, self.series, self.peak_bytes) = (Some(dag.made()), series, peak_bytes);
        self.allocs += 1;
        self.live_bytes += size;
        if !self.is_crowded && self.is_branching() && self.heap.detours >= BRANCHING_DETOURS {
            // The holes so far lie far apart, and reusing them would hold them all to the end.
            self.is_crowded = true;
            self.forget(dag.made() + 1);
        }
        Ok(address)
    }

    /// With no holes, a buffer on a chain takes the place of the one just freed, if their sizes are
    /// equal. The heap would choose the same, after making a hole there and searching for it.
    fn succeed(&mut self, size: u64, on_chain: bool) -> Option<u64> {
        let [(last, free)] = self.freed[..] else { return None };
        let suits = (on_chain && self.allocs >= SERIES && self.latest == Some(free))
            && (last.size == size && self.heap.has_no_holes() && self.owns(last.address));
        suits.then(|| {
            self.freed.pop();
            self.live_bytes -= size;
            last.address
        })
    }

    pub(super) fn give_back(&mut self, buffer: Buffer, free: u32) {
        if buffer.node.index >= self.reusable_from {
            self.freed.push((buffer, free));
            self.latest = Some(free);
        }
    }

    pub(super) fn note_whole(&mut self, size: u64) {
        self.whole_bytes = self.whole_bytes.saturating_add(size);
    }

    /// Stops relying on any order among the first `nodes` nodes.
    pub(super) fn forget(&mut self, nodes: u32) {
        self.heap.forget();
        self.exact.forget();
        self.freed.clear();
        (self.reusable_from, self.latest, self.live_bytes) = (nodes, None, 0);
    }

    /// Keeps later buffers clear of the next node, an alloc that the caller placed at `address`.
    pub(super) fn avoid(&mut self, address: u64, nodes: u32) {
        if self.owns(address) {
            self.forget(nodes + 1);
            (self.heap.space.unused, self.exact.space.unused) = (0..0, 0..0);
        }
    }

    /// The pages that reuse may cause to be held at once.
    fn limit(&self, peak_bytes: u64) -> u64 {
        let permille =
            SLACK_PERMILLE + self.heap.detours.saturating_sub(FREE_DETOURS) / DETOURS_PER_PERMILLE;
        // The memory of a whole buffer can seldom be lent, so giving up addresses would not save it.
        let slack = (peak_bytes / 1000).saturating_mul(permille).saturating_add(self.whole_bytes);
        peak_bytes.saturating_add(slack) / self.page_size + 1
    }

    fn settle_frees(&mut self, dag: &Dag) {
        for at in 0..self.freed.len() {
            let (buffer, free) = self.freed[at];
            if !self.owns(buffer.address) {
                continue;
            }
            self.live_bytes -= buffer.size;
            if self.is_exact(buffer.size) {
                self.exact
                    .give_back(buffer.address..buffer.end().next_multiple_of(self.page_size), free);
            } else {
                self.heap.give_back(
                    dag,
                    buffer.address..buffer.padded_end(),
                    free,
                    self.is_branching(),
                );
            }
        }
        self.freed.clear();
    }

    fn is_branching(&self) -> bool {
        self.series.is_some_and(|run| run < SERIES)
    }

    fn is_exact(&self, size: u64) -> bool {
        self.policy == Policy::ExactSize && size >= self.page_size
    }

    fn owns(&self, address: u64) -> bool {
        [&self.heap.space, &self.exact.space]
            .iter()
            .any(|space| space.reservation_of(address).is_some())
    }
}
