//! Settings going into the pool, and counters coming out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::plan::Buffer;

/// The settings of a [`Pool`](super::Pool).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolOptions {
    budget: u64,
    release_threshold: u64,
    patience: Duration,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self { budget: u64::MAX, release_threshold: u64::MAX, patience: Duration::from_secs(1) }
    }
}

impl PoolOptions {
    /// No budget, idle memory kept until a trim, and a second of patience.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the most bytes that the pool may hold from the driver.
    #[must_use]
    pub fn budget(self, budget: u64) -> Self {
        Self { budget, ..self }
    }

    /// Sets the most idle bytes that the pool keeps once it sees that they are idle.
    #[must_use]
    pub fn release_threshold(self, release_threshold: u64) -> Self {
        Self { release_threshold, ..self }
    }

    /// Sets how long a graph's first launch may wait for earlier work on its own stream, when that
    /// lets it cut up that work's chunks and not grow the pool. With zero it grows at once.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The [budget](Self::budget), or `u64::MAX` if there is none.
    pub fn get_budget(&self) -> u64 {
        self.budget
    }

    /// The [release threshold](Self::release_threshold), or `u64::MAX` if there is none.
    pub fn get_release_threshold(&self) -> u64 {
        self.release_threshold
    }

    /// The [patience](Self::patience).
    pub fn get_patience(&self) -> Duration {
        self.patience
    }
}

/// The settings of a [`Backing`](super::Backing).
#[derive(Clone, Debug, Default)]
pub struct BackingOptions {
    pinned: bool,
    peers: Vec<(Range<u64>, u32)>,
    nooks: Vec<Range<u64>>,
    labels: Labels,
    is_for_a_heap: bool,
}

/// The names that a backing has in reports.
#[derive(Clone, Debug, Default)]
pub(crate) struct Labels {
    /// Those of its escaping buffers, by address.
    outputs: BTreeMap<u64, Arc<str>>,
    /// That of its largest labelled buffer, with that one's size.
    largest: Option<(u64, Arc<str>)>,
}

impl Labels {
    pub(crate) fn of_output(&self, address: u64) -> Option<Arc<str>> {
        self.outputs.get(&address).cloned()
    }

    pub(crate) fn of_graph(&self) -> Option<Arc<str>> {
        self.largest.as_ref().map(|(_, label)| label.clone())
    }
}

impl BackingOptions {
    /// Not pinned, and for this device alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the chunks of the first launch or upload for good: no other graph, and no trim, gets them.
    #[must_use]
    pub fn pinned(self, pinned: bool) -> Self {
        Self { pinned, ..self }
    }

    /// Gives the device numbered `peer` access to these addresses, whenever they are mapped.
    #[must_use]
    pub fn peer_access(mut self, addresses: Range<u64>, peer: u32) -> Self {
        self.peers.push((addresses, peer));
        self
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.pinned
    }

    /// Says that the layout uses only these bytes of a page, so that other backings may have the
    /// rest. That page must be a piece, with no other address.
    pub(crate) fn nook(mut self, bytes: Range<u64>) -> Self {
        self.nooks.push(bytes);
        self
    }

    /// Gives one of the layout's buffers a name in reports.
    pub(crate) fn label(mut self, buffer: Buffer, escapes: bool, label: &Arc<str>) -> Self {
        if escapes {
            self.labels.outputs.insert(buffer.address, label.clone());
        }
        if self.labels.largest.as_ref().is_none_or(|&(size, _)| size < buffer.size) {
            self.labels.largest = Some((buffer.size, label.clone()));
        }
        self
    }

    /// Says that the layout is a lasting heap, which a pause saves whatever it is told.
    pub(crate) fn for_a_heap(self) -> Self {
        Self { is_for_a_heap: true, ..self }
    }

    pub(super) fn is_for_a_heap(&self) -> bool {
        self.is_for_a_heap
    }

    pub(super) fn labels(&self) -> &Labels {
        &self.labels
    }

    pub(super) fn peers(&self) -> &[(Range<u64>, u32)] {
        &self.peers
    }

    pub(super) fn nooks(&self) -> &[Range<u64>] {
        &self.nooks
    }
}

/// What one launch does with buffers that outlive a launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchOptions<'a> {
    auto_free: bool,
    uses: &'a [Range<u64>],
    frees: &'a [u64],
    lenient_frees: bool,
}

impl<'a> LaunchOptions<'a> {
    /// A launch that touches only its own buffers, and fails if one of them is still live.
    pub fn new() -> Self {
        Self::default()
    }

    /// Frees the backing's own live buffers first, as `AutoFreeOnLaunch` does.
    #[must_use]
    pub fn auto_free(self, auto_free: bool) -> Self {
        Self { auto_free, ..self }
    }

    /// Names bytes of other graphs' live buffers that the work touches. It is ordered after the
    /// launches that made them, and their memory is not reused until it ends.
    #[must_use]
    pub fn uses(self, uses: &'a [Range<u64>]) -> Self {
        Self { uses, ..self }
    }

    /// Names other graphs' live buffers that the work frees, by address.
    #[must_use]
    pub fn frees(self, frees: &'a [u64]) -> Self {
        Self { frees, ..self }
    }

    /// Passes over those of [`Self::frees`] that are not live, with one warning for the pool.
    #[allow(dead_code, reason = "only native graphs need it")]
    pub(crate) fn lenient_frees(self, lenient_frees: bool) -> Self {
        Self { lenient_frees, ..self }
    }

    pub(super) fn auto_frees(&self) -> bool {
        self.auto_free
    }

    pub(crate) fn used(&self) -> &'a [Range<u64>] {
        self.uses
    }

    pub(crate) fn freed(&self) -> &'a [u64] {
        self.frees
    }

    pub(super) fn is_lenient(&self) -> bool {
        self.lenient_frees
    }

    /// Whether the work uses or frees the buffer with these bytes.
    pub(super) fn names(&self, buffer: Range<u64>) -> bool {
        let mut starts = self.uses.iter().map(|range| &range.start).chain(self.frees);
        starts.any(|start| buffer.contains(start))
    }
}

/// A pool's memory, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Chunks under at least one graph or live buffer: `hipGraphMemAttrUsedMemCurrent`.
    pub mapped: u64,
    /// Chunks held by unfinished launches, live buffers and pinned graphs.
    pub in_use: u64,
    /// The most that `in_use` has been: `hipGraphMemAttrUsedMemHigh`.
    pub peak_in_use: u64,
    /// All chunks held from the driver: `hipGraphMemAttrReservedMemCurrent`.
    pub reserved: u64,
    /// The most that `reserved` has been: `hipGraphMemAttrReservedMemHigh`.
    pub peak_reserved: u64,
    /// Virtual addresses held from the driver.
    pub address_space: u64,
}
