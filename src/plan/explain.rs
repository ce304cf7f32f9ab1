//! What sets a plan's peak, and why two buffers do or do not share memory.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use super::{Buffer, Error, Layout, NodeId, Plan, layout};

/// The heaviest set of buffers that can be live together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peak {
    /// The sum of their sizes. No layout can be smaller.
    pub bytes: u64,
    /// The buffers, largest first.
    pub buffers: Vec<Labelled>,
}

/// A buffer with its label.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Labelled {
    /// The buffer.
    pub buffer: Buffer,
    /// Its label, if it was given one.
    pub label: Option<Arc<str>>,
}

impl fmt::Display for Labelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.label {
            Some(label) => write!(f, "{label:?}, {}", self.buffer),
            None => self.buffer.fmt(f),
        }
    }
}

/// Whether two buffers share memory, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sharing {
    /// They do.
    Shared {
        /// How many bytes they have in common.
        bytes: u64,
    },
    /// They may run at the same time. An edge from `free` to `alloc` would let them share.
    Unordered {
        /// The free node of one.
        free: NodeId,
        /// The alloc node of the other.
        alloc: NodeId,
    },
    /// One has no free node. Freeing it before the other's alloc would let them share.
    Escapes {
        /// The alloc node of the buffer that is never freed.
        escaping: NodeId,
        /// The alloc node of the other.
        alloc: NodeId,
    },
    /// Each is allocated before the other is freed, so no edge would help.
    LiveTogether,
    /// They are ordered, but [`Policy::ExactSize`](super::Policy::ExactSize) keeps their sizes apart.
    SizesDiffer,
    /// They are ordered and could share, but the layout gave the later one other memory.
    NotNeeded,
}

impl Sharing {
    pub(crate) fn map_nodes(self, f: impl Fn(NodeId) -> NodeId) -> Self {
        match self {
            Self::Unordered { free, alloc } => Self::Unordered { free: f(free), alloc: f(alloc) },
            Self::Escapes { escaping, alloc } => {
                Self::Escapes { escaping: f(escaping), alloc: f(alloc) }
            }
            other => other,
        }
    }
}

impl fmt::Display for Sharing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shared { bytes } => write!(f, "they share {bytes} bytes"),
            Self::Unordered { free, alloc } => write!(
                f,
                "they may be live together; an edge from {free} to {alloc} would let them share"
            ),
            Self::Escapes { escaping, alloc } => write!(
                f,
                "the buffer of {escaping} is never freed; freeing it before {alloc} would let them share"
            ),
            Self::LiveTogether => f.write_str(
                "they are live together in every run: each is allocated before the other is freed",
            ),
            Self::SizesDiffer => f.write_str(
                "they are ordered, but the ExactSize policy shares only between equal sizes",
            ),
            Self::NotNeeded => f.write_str(
                "they are ordered and could share, but the layout gave the later one other memory",
            ),
        }
    }
}

impl Plan {
    /// Names the buffer of an alloc node in reports. A label is any text, and need not be unique.
    pub fn set_label(&mut self, alloc: NodeId, label: impl Into<Arc<str>>) -> Result<(), Error> {
        let record = self.record_of(alloc)?;
        self.labels.insert(record, label.into());
        Ok(())
    }

    /// The label of an alloc node's buffer.
    pub fn label(&self, alloc: NodeId) -> Option<&str> {
        self.labels.get(&self.record_of(alloc).ok()?).map(|label| &**label)
    }

    pub(crate) fn labelled_buffers(&self) -> impl Iterator<Item = (Buffer, &Arc<str>)> {
        let labelled =
            self.labels.iter().map(|(&record, label)| (self.records[record].buffer, label));
        labelled.filter(|(buffer, _)| self.record_of(buffer.node).is_ok())
    }

    /// The peak: the heaviest set of buffers that any order of running the nodes keeps live together.
    ///
    /// This is the figure to report, and to judge a footprint by. [`Layout::peak_live_bytes`] counts
    /// one order only, so on a branching graph it can be far lower; its example shows both.
    ///
    /// A branching graph takes a maximum flow. If it is too tangled for that flow's budget of steps,
    /// the answer is that of [`Layout::peak_live_bytes`]. It fails as [`Self::layout`] does.
    pub fn peak(&self) -> Result<Peak, Error> {
        let labelled = |buffer: Buffer| {
            let label = self.record_of(buffer.node).ok().and_then(|it| self.labels.get(&it));
            Labelled { buffer, label: label.cloned() }
        };
        let mut buffers = layout::heaviest(self)?;
        buffers.sort_unstable_by_key(|buffer| (Reverse(buffer.size), buffer.node));
        let bytes = buffers.iter().map(|buffer| buffer.size).sum();
        Ok(Peak { bytes, buffers: buffers.into_iter().map(labelled).collect() })
    }

    /// Whether the buffers of two alloc nodes share memory in `layout`, which is this plan's.
    pub fn sharing(&self, layout: &Layout, a: NodeId, b: NodeId) -> Result<Sharing, Error> {
        let mut pair = [self.record_of(a)?, self.record_of(b)?];
        pair.sort_unstable();
        let [first, second] = pair.map(|record| self.records[record]);
        if a == b {
            return Ok(Sharing::Shared { bytes: first.buffer.size });
        }
        let reaches = |from, to| self.dag.reaches(from, to);
        let turns = [(first, second), (second, first)]
            .map(|(one, other)| (one.buffer.node, one.free(), other.buffer.node));
        if turns.iter().any(|(_, free, next)| free.is_some_and(|free| reaches(free, next.index))) {
            return Ok(self.when_ordered(layout, first.buffer, second.buffer));
        }
        let edge = turns.iter().find_map(|&(_, free, alloc)| {
            let free = free.filter(|&free| !reaches(alloc.index, free))?;
            Some(Sharing::Unordered { free: self.dag.id(free), alloc })
        });
        let new_free = || {
            turns.iter().find_map(|&(escaping, free, alloc)| {
                (free.is_none() && !reaches(alloc.index, escaping.index))
                    .then_some(Sharing::Escapes { escaping, alloc })
            })
        };
        Ok(edge.or_else(new_free).unwrap_or(Sharing::LiveTogether))
    }

    fn when_ordered(&self, layout: &Layout, a: Buffer, b: Buffer) -> Sharing {
        let exact_pages = |buffer: Buffer| {
            let is_exact = self.policy().is_exact(buffer.size, self.page_size());
            is_exact.then(|| buffer.size.div_ceil(self.page_size()))
        };
        match layout.bytes_in_common(a, b) {
            0 if exact_pages(a) != exact_pages(b) => Sharing::SizesDiffer,
            0 => Sharing::NotNeeded,
            bytes => Sharing::Shared { bytes },
        }
    }
}
