//! An exec's memory: launching on it, and exchanging it at an update.

use std::ops::Range;

use parking_lot::Mutex;

use super::backing::ExecBacking;
use super::checking::CheckedBuffers;
use super::spares::SpareOwner;
use super::{Flat, Nodes, Occasion};
use crate::Result;
use crate::plan::Layout;
use crate::pool::{Fence, Fences, LaunchOptions, Queue, Reservation};

/// What an instantiation may ask of memory.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ExecFlags {
    /// Each launch first frees the graph's own buffers that are still live.
    pub(crate) auto_free_on_launch: bool,
    /// It keeps the chunks of its first launch or upload.
    pub(crate) pinned: bool,
}

/// The memory of the graph that an exec runs now.
pub(crate) struct ExecMemory {
    backing: ExecBacking,
    /// Some update has found one of its outputs live.
    keeps_outputs: bool,
    /// None if it keeps none.
    spares: Option<SpareOwner>,
    auto_free_on_launch: bool,
    lenient_frees: bool,
    /// What each launch does with other graphs' buffers.
    foreign_uses: Vec<Range<u64>>,
    foreign_frees: Vec<u64>,
    _foreign_reservations: Vec<Reservation>,
    /// Launches on the backings that it had before an update, until a launch has followed them. The
    /// pool orders only launches of one backing. The lock is never held during the owner's calls.
    before_update: Mutex<Fences>,
    /// Only in the checking mode.
    checked: Option<Box<CheckedBuffers>>,
}

impl<G: Nodes> Flat<'_, G> {
    /// Makes the memory of an exec from the plan's layout. It takes no chunk until it is launched.
    pub(crate) fn back(
        self,
        mut layout: Layout,
        flags: ExecFlags,
        occasion: Occasion,
    ) -> Result<ExecMemory> {
        let keeps_spares = self.device.keeps_spares() && !flags.pinned;
        let checker = self.device.checker();
        let checked = checker.map(|checker| Box::new(CheckedBuffers::of(&self, checker.clone())));
        if let Some(checked) = &checked {
            layout = checked.unshared(&layout);
        }
        Ok(ExecMemory {
            checked,
            backing: self.backing(layout, flags, occasion)?,
            keeps_outputs: occasion == Occasion::UpdateKeepingOutputs,
            spares: keeps_spares.then(|| SpareOwner::new(self.device.spares())),
            auto_free_on_launch: flags.auto_free_on_launch,
            lenient_frees: self.device.has_lenient_frees(),
            foreign_uses: self.foreign_uses,
            foreign_frees: self.foreign_frees.into_keys().collect(),
            _foreign_reservations: self.foreign_reservations,
            before_update: Mutex::default(),
        })
    }
}

impl ExecMemory {
    pub(crate) fn layout(&self) -> &Layout {
        self.backing.current().layout()
    }

    /// What to back the graph of its next update for.
    pub(crate) fn next_update(&self) -> Occasion {
        if self.keeps_outputs || self.backing.current().has_live_buffers() {
            Occasion::UpdateKeepingOutputs
        } else {
            Occasion::Update
        }
    }

    /// Whether its work touches other graphs' buffers, which only a launch needs to be live.
    pub(crate) fn uses_foreign_buffers(&self) -> bool {
        !self.foreign_uses.is_empty()
    }

    /// Leases the memory, and lets `enqueue` put the graph's work on `queue`, after every earlier
    /// launch. The rules are those of [`Backing::launch`](crate::pool::Backing::launch).
    pub(crate) fn launch(
        &self,
        queue: Queue,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<Fence> {
        let options = LaunchOptions::new()
            .auto_free(self.auto_free_on_launch)
            .uses(&self.foreign_uses)
            .frees(&self.foreign_frees)
            .lenient_frees(self.lenient_frees);
        match &self.checked {
            None => self.lease(queue, options, enqueue),
            Some(checked) => {
                checked.launch(queue, options, enqueue, |work| self.lease(queue, options, work))
            }
        }
    }

    fn lease(
        &self,
        queue: Queue,
        options: LaunchOptions<'_>,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<Fence> {
        let work = || self.after_update(queue, enqueue);
        self.backing.leasing(work, |backing, work| backing.launch(queue, options, work))
    }

    /// In the checking mode: every launch fills the whole words of these buffers with poison at their frees.
    pub(crate) fn expect_poison(&mut self, addresses: impl IntoIterator<Item = u64>) {
        if let Some(checked) = &mut self.checked {
            addresses.into_iter().for_each(|address| checked.expect_poison(address));
        }
    }

    /// Maps the memory as a launch would, and calls `prepare` while it is leased. While a changed
    /// clone's buffer is live at its addresses, it does neither, and leaves that to the launch.
    pub(crate) fn upload(&self, queue: Queue, prepare: impl FnOnce() -> Result<()>) -> Result<()> {
        if let Some(checked) = &self.checked {
            checked.before_upload();
        }
        let options = LaunchOptions::new().auto_free(self.auto_free_on_launch);
        let work = || self.after_update(queue, prepare);
        self.backing.leasing(work, |backing, work| backing.upload_or_leave(queue, options, work))
    }

    /// Runs `enqueue` with `queue` ordered after the launches from before an update. It is called
    /// under the lease, whose fence then stands for those too.
    fn after_update(&self, queue: Queue, enqueue: impl FnOnce() -> Result<()>) -> Result<()> {
        let earlier = self.before_update.lock().clone();
        if earlier.iter().next().is_none() {
            return enqueue();
        }
        for fence in earlier.iter() {
            queue.order_after(fence)?;
        }
        enqueue()?;
        *self.before_update.lock() = Fences::default();
        Ok(())
    }

    /// The fences after every launch that has returned, on this memory or on any that it replaced.
    pub(crate) fn launches(&self) -> Fences {
        let mut fences = self.backing.launches();
        fences.add_all(&self.before_update.lock());
        fences
    }

    /// Takes another graph's memory for later launches. Buffers that escaped earlier ones stay live.
    pub(crate) fn update(&mut self, mut new: Self) {
        *new.before_update.get_mut() = self.launches();
        new.spares = self.spares.take();
        let old = std::mem::replace(self, new).backing;
        if let (Some(spares), Some(spare)) = (&self.spares, old.into_spare(&self.backing)) {
            spares.keep(spare);
        }
    }
}

impl std::fmt::Debug for ExecMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.backing.current().fmt(f)
    }
}
