//! The fences after a backing's work.

use crate::pool::fences::{Fence, Fences};

#[derive(Default)]
pub(super) struct WorkFences {
    launches: Fences,
    visits: Fences,
    /// The fence of the launch before last, whose event the next launch may record again.
    spare: Option<Fence>,
}

impl WorkFences {
    /// After its launches, and after all earlier work on the chunks that it holds.
    pub(super) fn launches(&self) -> &Fences {
        &self.launches
    }

    /// After other work on its escaped buffers, their frees included.
    pub(super) fn visits(&self) -> &Fences {
        &self.visits
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Fence> {
        self.launches.iter().chain(self.visits.iter())
    }

    pub(super) fn all(&self) -> Fences {
        let mut all = self.launches.clone();
        all.add_all(&self.visits);
        all
    }

    pub(super) fn take_all(&mut self) -> Fences {
        self.fold_visits();
        std::mem::take(&mut self.launches)
    }

    /// Takes on the unfinished work of a chunk's last holder.
    pub(super) fn inherit(&mut self, fences: &Fences) {
        self.launches.add_all(fences);
    }

    /// Counts the work on its escaped buffers as work on all its pieces.
    pub(super) fn fold_visits(&mut self) {
        self.launches.add_all(&std::mem::take(&mut self.visits));
    }

    pub(super) fn note_visit(&mut self, fence: &Fence) {
        self.visits.add(fence);
    }

    /// The launch was ordered after all the old fences, so its own stands for them.
    pub(super) fn note_launch(&mut self, fence: &Fence) {
        self.spare = self.launches.replace(fence.clone());
        self.visits.clear();
    }

    pub(super) fn take_spare(&mut self) -> Option<Fence> {
        self.spare.take()
    }
}
