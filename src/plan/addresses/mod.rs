//! Giving each buffer its address, with no knowledge of the nodes to come.
//!
//! New addresses leave the layout free to place memory perfectly, but each costs mappings. Reused
//! addresses cost none, but tie buffers to the same memory. The [`Regime`] decides between the two.

mod exact;
mod holes;
mod packed;
mod regime;
mod supply;

use std::collections::BTreeMap;
use std::ops::Range;

use super::dag::Dag;
use super::index::{NodeIndex, TypedIndex};
use super::tuning::{CROWDED_DETOURS, DETOURS_PER_PERMILLE, FREE_DETOURS, SLACK_PERMILLE};
use super::{ALIGNMENT, Buffer, NodeId, Policy};
use exact::ExactRanges;
use packed::{PackedRanges, RangeRequest, Reuse};
use regime::{Regime, Trend};

#[derive(Debug)]
pub(super) struct Addresses {
    page_size: u64,
    policy: Policy,
    packed: PackedRanges,
    exact: ExactRanges,
    trend: Trend,
    /// Buffers freed since the last alloc, with their frees. A free that no alloc follows costs nothing.
    freed: Vec<(Buffer, NodeIndex)>,
    /// By their frees: buffers that keep their addresses, since those do not yet follow their allocs.
    unordered: BTreeMap<NodeIndex, Buffer>,
    /// The addresses of buffers older than this node are never given out again.
    reusable_from: NodeIndex,
    /// The last alloc or free node.
    latest: Option<NodeIndex>,
    /// The bytes live now, and the most so far, if the nodes run in the order they were made.
    live_bytes: u64,
    most_live_bytes: u64,
    whole_bytes: u64,
}

impl Addresses {
    pub(super) fn new(page_size: u64, policy: Policy) -> Self {
        Self {
            page_size,
            policy,
            packed: PackedRanges::new(page_size),
            exact: ExactRanges::new(page_size),
            trend: Trend::default(),
            freed: Vec::new(),
            unordered: BTreeMap::new(),
            reusable_from: NodeIndex::new(0),
            latest: None,
            live_bytes: 0,
            most_live_bytes: 0,
            whole_bytes: 0,
        }
    }

    /// The address for the next node of `dag`, an alloc.
    pub(super) fn take<E>(
        &mut self,
        dag: &Dag,
        deps: &[NodeId],
        size: u64,
        reserve: impl FnOnce(u64) -> Result<Range<u64>, E>,
    ) -> Result<u64, E> {
        let in_series = self.latest.is_none_or(|latest| dag.surely_reaches_any(latest, deps));
        let trend = if in_series { self.trend.continued() } else { self.trend.branched() };
        let inherited = self.inherit_address(trend, size);
        self.settle_frees(dag);
        let address = if let Some(address) = inherited {
            address
        } else if self.policy.is_exact(size, self.page_size) {
            self.exact.take(dag, deps, size, reserve)?
        } else {
            let reuse = self.reuse(trend, size);
            let alignment = self.alignment(reuse, size);
            let size = size.next_multiple_of(ALIGNMENT);
            self.packed.take(&RangeRequest { dag, deps, size, alignment, reuse }, reserve)?
        };

        let alloc = dag.next_index();
        self.trend = trend;
        self.latest = Some(alloc);
        self.live_bytes += size;
        self.most_live_bytes = self.most_live_bytes.max(self.live_bytes);
        if trend.regime() == Regime::Branching && self.packed.detours() >= CROWDED_DETOURS {
            self.trend = trend.crowded();
            // The holes so far lie far apart, and reusing them would hold them all to the end.
            self.forget_before(alloc.next());
        }
        Ok(address)
    }

    #[inline]
    pub(super) fn give_back(&mut self, buffer: Buffer, free: NodeIndex) {
        if buffer.node.index >= self.reusable_from {
            self.freed.push((buffer, free));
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

    pub(super) fn note_whole(&mut self, size: u64) {
        self.whole_bytes = self.whole_bytes.saturating_add(size);
    }

    /// Stops relying on any order among the nodes before `node`.
    pub(super) fn forget_before(&mut self, node: NodeIndex) {
        self.packed.forget();
        self.exact.forget();
        self.freed.clear();
        self.unordered.clear();
        self.reusable_from = node;
        self.latest = None;
        self.live_bytes = 0;
    }

    /// Keeps later buffers clear of that of `alloc`, which the caller placed at `address`.
    pub(super) fn avoid(&mut self, address: u64, alloc: NodeIndex) {
        if self.owns(address) {
            self.forget_before(alloc.next());
            self.packed.supply.abandon_unused();
            self.exact.supply.abandon_unused();
        }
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
            Regime::Chain if may_yet_branch && self.is_whole_pages(size) => Reuse::None,
            Regime::Branching if size >= self.page_size => Reuse::None,
            // With no hole to judge, the limit is not worth working out.
            Regime::Chain | Regime::Branching if self.packed.has_no_holes() => Reuse::Within(0),
            Regime::Chain | Regime::Branching => Reuse::Within(self.page_limit(size)),
            Regime::Crowded => Reuse::Any,
        }
    }

    /// Memory is lent in whole pages, so a buffer that is to lend all of its own starts on one.
    fn alignment(&self, reuse: Reuse, size: u64) -> u64 {
        if reuse == Reuse::None || self.is_whole_pages(size) { self.page_size } else { ALIGNMENT }
    }

    /// A page's size is a power of two, and a division would show in the cost of an alloc.
    fn is_whole_pages(&self, size: u64) -> bool {
        size & (self.page_size - 1) == 0
    }

    /// The pages that reuse by a buffer of `size` bytes may cause to be held at once.
    fn page_limit(&self, size: u64) -> u64 {
        let peak = self.most_live_bytes.max(self.live_bytes + size);
        let widening = self.packed.detours().saturating_sub(FREE_DETOURS) / DETOURS_PER_PERMILLE;
        let slack = (peak / 1000).saturating_mul(SLACK_PERMILLE + widening);
        // The memory of a whole buffer can seldom be lent, so giving up addresses would not save it.
        peak.saturating_add(slack).saturating_add(self.whole_bytes) / self.page_size + 1
    }

    /// With no holes, a buffer on a chain takes the place of the one just freed, if their sizes are
    /// equal. This only saves time: a search would make a hole there, and then find it.
    fn inherit_address(&mut self, trend: Trend, size: u64) -> Option<u64> {
        let [(last, free)] = self.freed[..] else { return None };
        let follows_its_free = trend.is_long_series() && self.latest == Some(free);
        let is_only_choice = last.size == size && self.packed.has_no_holes();
        if !(follows_its_free && is_only_choice && self.owns(last.address)) {
            return None;
        }
        self.freed.clear();
        self.live_bytes -= size;
        Some(last.address)
    }

    /// Turns the buffers that were freed since the last alloc into holes.
    fn settle_frees(&mut self, dag: &Dag) {
        for &(buffer, free) in &self.freed {
            if !self.owns(buffer.address) {
                continue;
            }
            self.live_bytes -= buffer.size;
            if self.policy.is_exact(buffer.size, self.page_size) {
                self.exact.give_back(buffer, free);
            } else {
                self.packed.give_back(dag, buffer, free, self.trend.regime());
            }
        }
        self.freed.clear();
    }

    fn owns(&self, address: u64) -> bool {
        self.packed.supply.reservation_of(address).is_some()
            || self.exact.supply.reservation_of(address).is_some()
    }
}
