//! Homes, in which graphs that wander between streams share memory.
//!
//! Graphs that keep to their streams remap once, and run side by side from then on. A *wanderer*
//! would remap at most launches, which costs a short graph more than it gains. So it moves once, to
//! one of as many *homes* as streams have been busy together. Homes share no chunks, so they run
//! side by side, and the graphs of one home take turns.
//!
//! None of this bears on safety, and at the limit all of it gives way.

use std::collections::HashSet;

use super::steal::Obstacle;
use super::{BackingKey, BackingRecord, Backings, PieceId};
use crate::pool::fences::StreamName;
use crate::pool::pages::{ChunkKey, PageStore};
use crate::pool::{PoolState, Queue};

/// A wanderer has changed streams this often in its last 32 launches. A warm-up on a stream of its
/// own makes one change.
const WANDERING_CHANGES: u32 = 2;

/// A home is crowded with this many more members than the emptiest. Short of that, graphs of like
/// size stay together, since a home costs the memory of its largest.
const MOST_IMBALANCE: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct HomeIndex(usize);

/// The members of each home, with some that have left or are gone.
#[derive(Default)]
pub(crate) struct Homes(Vec<Vec<BackingKey>>);

/// Where one backing has been launched.
#[derive(Default)]
pub(super) struct StreamHistory {
    last: Option<StreamName>,
    /// A bit for each launch, newest lowest, that is set if it changed streams.
    changes: u32,
    home: Option<HomeIndex>,
}

/// Whose chunks a cold launch may share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Housing {
    Anywhere,
    /// It keeps to its stream, and stays clear of all homes.
    Apart,
    /// A wanderer that cannot move yet, as while its own work runs.
    Waiting,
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

    fn wanders_to(&self, queue: Queue) -> bool {
        self.changes_with(queue.name()).count_ones() >= WANDERING_CHANGES
    }
}

impl BackingRecord {
    /// The home that it stays in for a launch on `queue`. A trim that takes all its chunks ends that.
    pub(super) fn home_on(&self, queue: Queue) -> Option<HomeIndex> {
        let has_chunks = || self.tiling.chunks().next().is_some();
        self.streams.home.filter(|_| self.streams.wanders_to(queue) && has_chunks())
    }
}

impl Housing {
    pub(super) fn home(self) -> Option<HomeIndex> {
        match self {
            Self::At(home) | Self::Moving { home, .. } => Some(home),
            Self::Anywhere | Self::Apart | Self::Waiting => None,
        }
    }

    /// Whether the launch is ordered after other streams, where it would otherwise remap.
    pub(super) fn takes_turns(self) -> bool {
        self == Self::Waiting || self.home().is_some()
    }

    pub(super) fn neighbours(
        self,
        chunk: ChunkKey,
        asker: BackingKey,
        pages: &PageStore<PieceId>,
        backings: &Backings,
    ) -> Neighbours {
        if matches!(self, Self::Anywhere | Self::Waiting) {
            return Neighbours::Homeless;
        }
        let mut others = pages.users(chunk).iter().filter(|user| user.backing != asker);
        match others.find_map(|user| backings[user.backing].streams.home) {
            None => Neighbours::Homeless,
            home if home == self.home() => Neighbours::Housemates,
            Some(_) => Neighbours::Strangers,
        }
    }
}

impl PoolState {
    /// Decides for a launch on `queue`. Only the number of homes changes.
    pub(super) fn housing(&mut self, key: BackingKey, queue: Queue) -> Housing {
        let record = &self.backings[key];
        if let Some(home) = record.home_on(queue) {
            return Housing::At(home);
        }
        let is_pinned = record.status.is_pinned();
        let is_contested =
            |chunk| self.obstacle(chunk, key, is_pinned, queue) == Obstacle::OtherStream;
        if !record.tiling.chunks().any(is_contested) {
            Housing::Anywhere
        } else if !record.streams.wanders_to(queue) {
            if self.homes.0.is_empty() { Housing::Anywhere } else { Housing::Apart }
        } else if !record.work.all().have_passed() {
            Housing::Waiting
        } else {
            let count = self.homes.0.len().max(self.busy_streams(queue));
            self.homes.0.resize_with(count, Vec::new);
            self.best_home(self.backings[key].layout.footprint_bytes())
        }
    }

    /// Whether a backing that is moving gives up this chunk. Otherwise the chunk counts as brought.
    pub(super) fn leaves_behind(
        &self,
        piece: PieceId,
        chunk: ChunkKey,
        obstacle: Obstacle,
        housing: &mut Housing,
    ) -> bool {
        let seen_from = *housing;
        let Housing::Moving { brings, .. } = housing else { return false };
        if self.backings[piece.backing].keeps(piece.index) || self.commons.contains(chunk) {
            return false;
        }
        match seen_from.neighbours(chunk, piece.backing, &self.pages, &self.backings) {
            Neighbours::Housemates => false,
            Neighbours::Homeless
                if obstacle == Obstacle::None && self.pages.size(chunk) <= *brings =>
            {
                *brings -= self.pages.size(chunk);
                false
            }
            Neighbours::Homeless | Neighbours::Strangers => true,
        }
    }

    /// The launch has its chunks.
    pub(super) fn note_housing(&mut self, key: BackingKey, housing: Housing) {
        self.backings[key].streams.home = housing.home();
        if let Housing::Moving { home, .. } = housing {
            let is_member = |&member: &BackingKey| self.backings.lives_in(member, home);
            let members = &mut self.homes.0[home.0];
            members.retain(|member| *member != key && is_member(member));
            members.push(key);
        }
    }

    fn busy_streams(&self, queue: Queue) -> usize {
        let fences = self.backings.active().iter().flat_map(|&key| self.backings[key].work.iter());
        let busy = fences.filter(|fence| !fence.has_passed()).map(|fence| fence.stream_name());
        busy.chain([queue.name()]).collect::<HashSet<_>>().len()
    }

    /// Of the homes that are not crowded, an empty one, or else the nearest in size.
    fn best_home(&self, bytes: u64) -> Housing {
        let census = (self.homes.0.iter().zip(0..)).map(|(members, index)| {
            let home = HomeIndex(index);
            let members = members.iter().filter(|&&member| self.backings.lives_in(member, home));
            let sizes = members.map(|&member| self.backings[member].layout.footprint_bytes());
            (home, sizes.clone().count(), sizes.max().unwrap_or(0))
        });
        let fewest = census.clone().map(|(_, members, _)| members).min().unwrap_or(0);
        let roomy = census.filter(|&(_, members, _)| members < fewest + MOST_IMBALANCE);
        let best =
            roomy.min_by_key(|&(_, members, largest)| (members > 0, largest.abs_diff(bytes)));
        let (home, _, largest) = best.expect("the launch's own stream counts as busy");
        // Chunks in the middle of a launch cannot be had, and new ones in their place would stay for good.
        if self.backings.claimed().iter().any(|&claimed| self.backings.lives_in(claimed, home)) {
            return Housing::Waiting;
        }
        Housing::Moving { home, brings: bytes.saturating_sub(largest) }
    }
}

impl Backings {
    fn lives_in(&self, key: BackingKey, home: HomeIndex) -> bool {
        self.get(key).is_some_and(|record| record.streams.home == Some(home))
    }
}
