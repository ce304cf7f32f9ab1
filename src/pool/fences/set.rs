//! Sets of fences.

use smallvec::SmallVec;

use super::Fence;
use crate::Result;

/// The end of work on several queues, with at most one fence for each stream.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fences(SmallVec<[Fence; 2]>);

impl Fences {
    /// More fences than this mean many short-lived streams, and are worth a poll to prune.
    const CROWDED: usize = 16;

    pub(crate) fn add(&mut self, fence: &Fence) {
        if !self.0.iter().any(|known| known.covers(fence)) && !fence.has_passed() {
            self.0.retain(|known| !fence.covers(known) && !known.has_passed());
            self.0.push(fence.clone());
        }
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        self.extend(other.iter());
    }

    pub(crate) fn extend<'a>(&mut self, fences: impl Iterator<Item = &'a Fence>) {
        for fence in fences {
            self.add(fence);
        }
    }

    /// Leaves only `fence`, which comes after all the others, and returns one of those for reuse.
    pub(crate) fn replace(&mut self, fence: Fence) -> Option<Fence> {
        if let [only] = self.0.as_mut_slice() {
            return Some(std::mem::replace(only, fence));
        }
        let old = self.0.pop();
        self.0.clear();
        self.0.push(fence);
        old
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Fence> {
        self.0.iter()
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn as_slice(&self) -> &[Fence] {
        &self.0
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.0.len() > Self::CROWDED
    }

    pub(crate) fn have_passed(&self) -> bool {
        self.iter().all(Fence::has_passed)
    }

    /// Polls every fence, and tells whether all have passed.
    pub(crate) fn poll(&self) -> Result<bool> {
        self.iter().try_fold(true, |all, fence| Ok(fence.poll()? && all))
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.iter().try_for_each(Fence::wait)
    }
}

/// Sets are equal if they have clones of the same fences, in the same order.
impl PartialEq for Fences {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.iter().zip(other.iter()).all(|(a, b)| a.is_same(b))
    }
}

impl Eq for Fences {}
