//! Giving each buffer its address, with no knowledge of the nodes to come.
//!
//! New addresses leave the layout free to place memory perfectly, but each costs mappings. Reused
//! addresses cost none, but tie buffers to the same memory. The [`Regime`] decides between the two,
//! unless the graph proves to be a few [`Streams`].

mod aligned;
mod allowance;
mod exact;
mod holes;
mod packed;
mod regime;
mod streams;
mod supply;

use std::collections::BTreeMap;
use std::ops::Range;

use super::dag::Dag;
use super::index::{NodeIndex, TypedIndex};
use super::tuning::CROWDED_DETOURS;
use super::{Buffer, NodeId, Policy};
use allowance::Allowance;
use exact::ExactRanges;
use packed::{PackedRanges, Reuse};
use regime::{Regime, Trend};
use streams::{StreamIndex, Streams};
pub(crate) use supply::AddressNeed;

/// An alloc that is about to become the next node of `dag`.
#[derive(Clone, Copy)]
struct NextAlloc<'a> {
    dag: &'a Dag,
    deps: &'a [NodeId],
    size: u64,
}

impl NextAlloc<'_> {
    fn node(&self) -> NodeIndex {
        self.dag.next_index()
    }

    /// Whether it surely follows `node`.
    #[inline]
    fn follows(&self, node: NodeIndex) -> bool {
        self.dag.surely_reaches_any(node, self.deps)
    }
}

#[derive(Debug)]
pub(super) struct Addresses {
    page_size: u64,
    policy: Policy,
    packed: PackedRanges,
    exact: ExactRanges,
    /// For the buffers of `packed` and `exact`.
    allowance: Allowance,
    streams: Streams,
    trend: Trend,
    /// Buffers freed since the last alloc, with their frees. A free that no alloc follows costs nothing.
    freed: Vec<(Buffer, NodeIndex)>,
    /// By their frees: buffers that keep their addresses, since those do not yet follow their allocs.
    unordered: BTreeMap<NodeIndex, Buffer>,
    /// By their allocs: the addresses that were taken for buffers with an alignment of their own.
    widened: BTreeMap<NodeIndex, Range<u64>>,
    /// The addresses of buffers older than this node are never given out again.
    reusable_from: NodeIndex,
    /// The last alloc or free node, and the last alloc.
    latest: Option<NodeIndex>,
    latest_alloc: Option<NodeIndex>,
}

impl Addresses {
    pub(super) fn new(page_size: u64, policy: Policy) -> Self {
        let mut packed = PackedRanges::new(page_size);
        if policy != Policy::Packed {
            packed.stop_shelving();
        }
        Self {
            page_size,
            policy,
            packed,
            exact: ExactRanges::new(page_size),
            allowance: Allowance::default(),
            streams: Streams::new(page_size),
            trend: Trend::default(),
            freed: Vec::new(),
            unordered: BTreeMap::new(),
            widened: BTreeMap::new(),
            reusable_from: NodeIndex::new(0),
            latest: None,
            latest_alloc: None,
        }
    }

    /// The address for the next node of `dag`, an alloc.
    fn take<E>(
        &mut self,
        dag: &Dag,
        deps: &[NodeId],
        size: u64,
        reserve: impl FnMut(AddressNeed) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        let alloc = NextAlloc { dag, deps, size };
        let in_series = self.is_in_series(alloc);
        let trend = if in_series { self.trend.continued() } else { self.trend.branched() };
        let inherited = self.inherit_address(trend, size);
        if !self.freed.is_empty() {
            self.settle_frees(dag);
        }
        let stream = self.stream_of(alloc);
        let address = if let Some(stream) = stream.filter(|_| self.streams.is_serving()) {
            self.streams.take(alloc, stream, reserve)?
        } else {
            let address = match inherited {
                Some(address) => address,
                None if self.policy.is_exact(size, self.page_size) => {
                    self.exact.take(alloc, reserve)?
                }
                None => self.packed.take(alloc, self.reuse(trend, size), reserve)?,
            };
            self.allowance.note_alloc(size);
            address
        };

        self.trend = trend;
        self.latest = Some(alloc.node());
        self.latest_alloc = self.latest;
        if let Some(stream) = stream {
            self.streams.note_alloc(alloc, stream, trend);
        } else if !in_series && self.policy == Policy::Packed {
            self.streams.watch_after(alloc.node());
        }
        if trend.regime() == Regime::Branching && self.packed.detours() >= CROWDED_DETOURS {
            self.trend = trend.crowded();
            // The holes so far lie far apart, and reusing them would hold them all to the end.
            self.forget_before(alloc.node().next());
        }
        Ok(address)
    }

    #[inline]
    pub(super) fn give_back(&mut self, buffer: Buffer, free: NodeIndex) {
        if buffer.node.index >= self.reusable_from {
            self.freed.push((self.as_taken(buffer), free));
            self.latest = Some(free);
        }
    }

    /// Gives the buffer back once an edge to `free` puts that after its alloc.
    pub(super) fn expect_edge(&mut self, buffer: Buffer, free: NodeIndex) {
        self.unordered.insert(free, buffer);
    }

    pub(super) fn note_edge_to(&mut self, dag: &Dag, node: NodeIndex) {
        if let Some(&buffer) = self.unordered.get(&node)
            && dag.surely_reaches(buffer.node.index, node)
        {
            self.unordered.remove(&node);
            self.give_back(buffer, node);
        }
    }

    pub(super) fn note_whole(&mut self, buffer: Buffer) {
        let buffer = self.as_taken(buffer);
        self.allowance.note_whole(buffer.size);
        self.packed.stop_shelving();
        self.streams.note_whole(buffer);
    }

    /// Stops relying on any order among the nodes before `node`.
    pub(super) fn forget_before(&mut self, node: NodeIndex) {
        self.packed.forget();
        self.exact.forget();
        self.allowance.forget_live();
        self.streams.forget_before(node);
        self.freed.clear();
        self.unordered.clear();
        self.reusable_from = node;
        self.latest = None;
        self.latest_alloc = None;
    }

    /// Keeps later buffers clear of that of `alloc`, which the caller placed at `address`.
    pub(super) fn avoid(&mut self, address: u64, alloc: NodeIndex) {
        if self.owns(address) {
            self.forget_before(alloc.next());
            self.packed.supply.abandon_unused();
            self.exact.supply.abandon_unused();
            self.streams.abandon_unused();
        }
    }

    /// Whether it follows the last alloc and the last free. A stream that frees a buffer just before
    /// each alloc follows that free, whatever the others do.
    #[inline]
    fn is_in_series(&self, alloc: NextAlloc) -> bool {
        let follows = |node: Option<NodeIndex>| node.is_none_or(|node| alloc.follows(node));
        matches!(alloc.deps, [dep] if alloc.dag.surely_follows_all(dep.index))
            || follows(self.latest) && follows(self.latest_alloc)
    }

    /// The stream that it is on, if the graph's streams are being watched, and still suit that.
    #[inline]
    fn stream_of(&mut self, alloc: NextAlloc) -> Option<StreamIndex> {
        if !self.streams.is_watching() {
            return None;
        }
        let stream = self.streams.stream_of(alloc);
        if stream.is_none() {
            let was_serving = self.streams.is_serving();
            self.streams.give_up(alloc.node());
            // The holes here have lent their memory to the streams.
            if was_serving {
                self.forget_before(alloc.node());
            }
        }
        stream
    }

    /// Which holes a buffer of `size` bytes may take.
    #[inline]
    fn reuse(&self, trend: Trend, size: u64) -> Reuse {
        if self.policy == Policy::Unaliased {
            return Reuse::Any;
        }
        // A young chain may yet branch, and a buffer of whole pages loses no memory by new addresses.
        let may_yet_branch = !trend.is_long_series();
        match trend.regime() {
            Regime::Chain if may_yet_branch && is_whole_pages(size, self.page_size) => Reuse::None,
            Regime::Branching if size >= self.page_size => Reuse::None,
            // With no hole to judge, the limit is not worth working out.
            Regime::Chain | Regime::Branching if self.packed.has_no_holes() => Reuse::Within(0),
            Regime::Chain | Regime::Branching => {
                Reuse::Within(self.allowance.pages(size, self.packed.detours(), self.page_size))
            }
            Regime::Crowded => Reuse::Any,
        }
    }

    /// With no holes, a buffer on a chain takes the place of the one just freed, if their sizes are
    /// equal. This only saves time: a search would make a hole there, and then find it.
    fn inherit_address(&mut self, trend: Trend, size: u64) -> Option<u64> {
        let [(last, free)] = self.freed[..] else { return None };
        let follows_its_free = trend.is_long_series() && self.latest == Some(free);
        let is_only_choice = last.size == size && self.packed.has_no_holes();
        let is_ours = || !self.streams.is_watching() && self.owns(last.address);
        if !(follows_its_free && is_only_choice && is_ours()) {
            return None;
        }
        self.freed.clear();
        self.allowance.note_free(size);
        Some(last.address)
    }

    /// Turns the buffers that were freed since the last alloc into holes.
    fn settle_frees(&mut self, dag: &Dag) {
        let most_joined = match self.trend.regime() {
            Regime::Chain => u64::MAX,
            // A joined hole is open only to nodes after its last free, so one branch must not
            // swallow much.
            Regime::Branching | Regime::Crowded => self.page_size,
        };
        for &(buffer, free) in &self.freed {
            if !self.owns(buffer.address) {
                continue;
            }
            self.streams.give_back(dag, buffer, free);
            if self.streams.is_serving() {
                continue;
            }
            self.allowance.note_free(buffer.size);
            if self.policy.is_exact(buffer.size, self.page_size) {
                self.exact.give_back(buffer.address, buffer.size, free);
            } else {
                self.packed.give_back(dag, buffer, Some(free), most_joined);
            }
        }
        self.freed.clear();
    }

    #[inline]
    fn owns(&self, address: u64) -> bool {
        self.packed.supply.has(address)
            || self.exact.supply.has(address)
            || self.streams.owns(address)
    }
}

/// A page's size is a power of two, and a division would show in the cost of an alloc.
fn is_whole_pages(size: u64, page_size: u64) -> bool {
    size & (page_size - 1) == 0
}
