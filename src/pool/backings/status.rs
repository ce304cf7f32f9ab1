//! The states that a backing goes through.

/// Whether any launch or other work concerns it now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Activity {
    /// Its work has ended, and it holds only the chunks that it keeps.
    #[default]
    Settled,
    /// It may have chunks to give up once its fences pass.
    Unsettled,
    /// A thread is enqueueing work that its fences do not yet cover.
    Claimed,
}

/// How much its next launch has to do.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Readiness {
    /// Some address lacks a chunk or a mapping.
    #[default]
    Incomplete,
    /// Every address is mapped, but the chunks must be taken back.
    Mapped,
    /// It is mapped, and has held every chunk since its last launch.
    Warm,
}

/// What its launches and uploads so far have earned it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Standing {
    /// It has had none.
    #[default]
    New,
    Placed,
    /// It has had one while pinned, so it keeps all its chunks until no handle pins it.
    Anchored,
}

#[derive(Default)]
pub(super) struct BackingStatus {
    /// How many [`Backing`](super::Backing) values there are, and how many of them pin.
    handles: usize,
    pins: usize,
    activity: Activity,
    readiness: Readiness,
    standing: Standing,
}

impl BackingStatus {
    pub(super) fn add_handle(&mut self, pins: bool) {
        self.handles += 1;
        self.pins += usize::from(pins);
    }

    pub(super) fn remove_handle(&mut self, pins: bool) {
        self.handles -= 1;
        self.pins -= usize::from(pins);
        if self.is_anchored() && !self.is_pinned() {
            self.standing = Standing::Placed;
        }
    }

    pub(super) fn is_destroyed(&self) -> bool {
        self.handles == 0
    }

    pub(super) fn has_one_handle(&self) -> bool {
        self.handles == 1
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.pins > 0
    }

    pub(super) fn is_new(&self) -> bool {
        self.standing == Standing::New
    }

    pub(super) fn is_anchored(&self) -> bool {
        self.standing == Standing::Anchored
    }

    pub(super) fn activity(&self) -> Activity {
        self.activity
    }

    pub(super) fn is_claimed(&self) -> bool {
        self.activity == Activity::Claimed
    }

    /// For [`Backings`](super::Backings), whose lists must follow.
    pub(super) fn set_activity(&mut self, activity: Activity) {
        self.activity = activity;
    }

    pub(super) fn is_mapped(&self) -> bool {
        self.readiness >= Readiness::Mapped
    }

    pub(super) fn is_warm(&self) -> bool {
        self.readiness == Readiness::Warm
    }

    pub(super) fn note_lost_mapping(&mut self) {
        self.readiness = Readiness::Incomplete;
    }

    pub(super) fn note_lost_chunk(&mut self) {
        self.readiness = self.readiness.min(Readiness::Mapped);
    }

    /// A warm one stays so: its remap has only swept garbage.
    pub(super) fn note_mapped(&mut self) {
        self.readiness = self.readiness.max(Readiness::Mapped);
    }

    /// After a launch or an upload.
    pub(super) fn note_placed(&mut self) {
        self.readiness = Readiness::Warm;
        self.standing = if self.is_pinned() { Standing::Anchored } else { Standing::Placed };
    }
}
