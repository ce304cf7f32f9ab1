//! Homes, in which graphs that would otherwise keep remapping share memory.
//!
//! A graph that finds its memory in use on another stream remaps, and mostly that is the end of it.
//! A *wanderer*, which keeps changing streams, would remap at most launches. So would one of many
//! graphs that keep taking each other's memory. That costs a short graph more than it gains, so it
//! moves to a *home*. Homes share no chunks, so they run side by side, and the graphs of one home take
//! turns. `best_home` chooses among them.
//!
//! None of this bears on safety, and at the limit all of it gives way.

use super::steal::Obstacle;
use super::{BackingKey, BackingRecord, Backings, PieceId};
use crate::pool::fences::StreamName;
use crate::pool::pages::{ChunkKey, PageStore};
use crate::pool::{PoolState, Queue};

/// A wanderer has changed streams this often in its last 32 launches. A warm-up on a stream of its
/// own makes one change.
const WANDERING_CHANGES: u32 = 2;

/// A graph that keeps to its stream moves once other streams have made it remap this often. A few
/// graphs sort themselves out sooner, and never take turns.
const DISPLACEMENTS: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct HomeIndex(pub(super) usize);

/// The members of each home, with some that have left or are gone.
#[derive(Default)]
pub(crate) struct Homes(pub(super) Vec<Vec<BackingKey>>);

/// Where one backing has been launched.
#[derive(Default)]
pub(super) struct StreamHistory {
    last: Option<StreamName>,
    /// A bit for each launch, newest lowest, that is set if it changed streams.
    changes: u32,
    lodging: Lodging,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lodging {
    /// With how often it has remapped because of another stream.
    Homeless(u32),
    At(HomeIndex),
    /// The limit left no room for its home, so it takes turns wherever it is.
    Cramped,
}

impl Default for Lodging {
    fn default() -> Self {
        Self::Homeless(0)
    }
}

/// Whose chunks a cold launch may share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Housing {
    Anywhere,
    /// Another stream has its memory. It remaps, and stays clear of all homes.
    Apart,
    /// It should move and cannot yet, as while its own work runs.
    Waiting,
    Cramped,
    At(HomeIndex),
    /// It brings along at most `brings` bytes: what it needs beyond the home's largest member.
    Moving {
        home: HomeIndex,
        brings: u64,
    },
}

/// Which homes a chunk's other users have, as one launch sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Neighbours {
    Housemates,
    Homeless,
    Strangers,
}

impl StreamHistory {
    pub(super) fn note_launch(&mut self, stream: StreamName) {
        self.changes = self.changes_with(stream);
        self.last = Some(stream);
    }

    fn changes_with(&self, stream: StreamName) -> u32 {
        self.changes << 1 | u32::from(self.last.is_some_and(|last| last != stream))
    }

    pub(super) fn wanders_to(&self, queue: Queue) -> bool {
        self.changes_with(queue.name()).count_ones() >= WANDERING_CHANGES
    }

    /// The stream that it keeps to, unless it wanders.
    pub(super) fn steady_stream(&self) -> Option<StreamName> {
        self.last.filter(|_| self.changes.count_ones() < WANDERING_CHANGES)
    }

    pub(super) fn home(&self) -> Option<HomeIndex> {
        match self.lodging {
            Lodging::At(home) => Some(home),
            Lodging::Homeless(_) | Lodging::Cramped => None,
        }
    }
}

impl BackingRecord {
    /// Whether a launch on `queue` is ordered after other streams with no thought of a move.
    pub(super) fn stays_put_on(&self, queue: Queue) -> bool {
        match self.streams.lodging {
            Lodging::Homeless(_) => false,
            Lodging::At(_) => self.streams.steady_stream() != Some(queue.name()),
            Lodging::Cramped => true,
        }
    }
}

impl Housing {
    pub(super) fn home(self) -> Option<HomeIndex> {
        match self {
            Self::At(home) | Self::Moving { home, .. } => Some(home),
            Self::Anywhere | Self::Apart | Self::Waiting | Self::Cramped => None,
        }
    }

    /// Whether the launch is ordered after other streams, where it would otherwise remap.
    pub(super) fn takes_turns(self) -> bool {
        !matches!(self, Self::Anywhere | Self::Apart)
    }

    /// What becomes of it when the launch must share whatever it can.
    pub(super) fn at_the_limit(self) -> Self {
        if self.takes_turns() { Self::Cramped } else { Self::Anywhere }
    }

    pub(super) fn neighbours(
        self,
        chunk: ChunkKey,
        asker: BackingKey,
        pages: &PageStore<PieceId>,
        backings: &Backings,
    ) -> Neighbours {
        if matches!(self, Self::Anywhere | Self::Waiting | Self::Cramped) {
            return Neighbours::Homeless;
        }
        let mut others = pages.users(chunk).iter().filter(|user| user.backing != asker);
        match others.find_map(|user| backings[user.backing].streams.home()) {
            None => Neighbours::Homeless,
            home if home == self.home() => Neighbours::Housemates,
            Some(_) => Neighbours::Strangers,
        }
    }
}

impl PoolState {
    /// Decides for a launch on `queue`, and changes nothing.
    pub(super) fn housing(&self, key: BackingKey, queue: Queue) -> Housing {
        let record = &self.backings[key];
        let (wanders, is_pinned) = (record.streams.wanders_to(queue), record.status.is_pinned());
        let has_chunks = record.tiling.chunks().next().is_some();
        let is_contested = || {
            let obstacle = |chunk| self.obstacle(chunk, key, is_pinned, queue);
            record.tiling.chunks().any(|chunk| obstacle(chunk) == Obstacle::OtherStream)
        };
        let staying = match record.streams.lodging {
            Lodging::Cramped => return Housing::Cramped,
            _ if !has_chunks => return Housing::Anywhere,
            Lodging::At(home) if record.stays_put_on(queue) || !is_contested() => {
                return Housing::At(home);
            }
            Lodging::At(home) => Housing::At(home),
            Lodging::Homeless(_) if !is_contested() => return Housing::Anywhere,
            Lodging::Homeless(times) if !wanders && times < DISPLACEMENTS => return Housing::Apart,
            Lodging::Homeless(_) => Housing::Waiting,
        };
        if !record.work.all().have_passed() {
            return staying;
        }
        let (home, largest) = self.best_home(key, queue);
        // Chunks in the middle of a launch cannot be had, and new ones in their place would stay for good.
        let is_busy = self.backings.claimed().iter().any(|&it| self.backings.lives_in(it, home));
        if is_busy || staying == Housing::At(home) {
            return staying;
        }
        Housing::Moving { home, brings: record.layout.footprint_bytes().saturating_sub(largest) }
    }

    /// Tells whether a backing keeps this chunk in its move, if it is making one. A chunk that has no
    /// part in the new home yet counts against what it may bring.
    pub(super) fn pack_for_move(
        &self,
        piece: PieceId,
        chunk: ChunkKey,
        obstacle: Obstacle,
        housing: &mut Housing,
    ) -> bool {
        let seen_from = *housing;
        let Housing::Moving { brings, .. } = housing else { return true };
        if self.backings[piece.backing].keeps(piece.index) || self.commons.contains(chunk) {
            return true;
        }
        match seen_from.neighbours(chunk, piece.backing, &self.pages, &self.backings) {
            Neighbours::Housemates => true,
            Neighbours::Homeless
                if obstacle == Obstacle::None && self.pages.size(chunk) <= *brings =>
            {
                *brings -= self.pages.size(chunk);
                true
            }
            Neighbours::Homeless | Neighbours::Strangers => false,
        }
    }

    /// The launch has its chunks, and has given some up for them or not.
    pub(super) fn note_housing(&mut self, key: BackingKey, housing: Housing, gave_up: bool) {
        let lodging = &mut self.backings[key].streams.lodging;
        *lodging = match (housing, *lodging) {
            (Housing::At(home) | Housing::Moving { home, .. }, _) => Lodging::At(home),
            (Housing::Cramped, _) => Lodging::Cramped,
            (Housing::Apart, Lodging::Homeless(times)) => {
                Lodging::Homeless(times + u32::from(gave_up))
            }
            (_, Lodging::Homeless(times)) => Lodging::Homeless(times),
            (_, Lodging::At(_) | Lodging::Cramped) => Lodging::default(),
        };
        if let Housing::Moving { home, .. } = housing {
            self.homes.0.resize_with(self.homes.0.len().max(home.0 + 1), Vec::new);
            let is_member = |&member: &BackingKey| self.backings.lives_in(member, home);
            let members = &mut self.homes.0[home.0];
            members.retain(|member| *member != key && is_member(member));
            members.push(key);
        }
    }

    /// There may be more room now, so the graphs that had no room for a home may try again.
    pub(crate) fn forget_cramping(&mut self) {
        for record in self.backings.all_mut() {
            if record.streams.lodging == Lodging::Cramped {
                record.streams.lodging = Lodging::default();
            }
        }
    }
}

impl Backings {
    /// A trim that takes all a backing's chunks ends its stay.
    pub(super) fn lives_in(&self, key: BackingKey, home: HomeIndex) -> bool {
        self.get(key).is_some_and(|record| {
            record.streams.home() == Some(home) && record.tiling.chunks().next().is_some()
        })
    }
}
