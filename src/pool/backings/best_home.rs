//! Which home a backing moves to.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::BackingKey;
use super::homes::HomeIndex;
use crate::pool::{PoolState, Queue};

/// A home is crowded with this many more members than the emptiest. Short of that, wanderers of like
/// size stay together, since a home costs the memory of its largest.
const MOST_IMBALANCE: usize = 3;

/// Wanderers get a home for each stream that is busy. Graphs that keep to their streams get up to
/// this many, since two streams in one home would take turns at every meeting.
const STEADY_HOMES_FOR_A_STREAM: usize = 2;

/// The members of one home, but for the backing that asks.
struct Census {
    home: HomeIndex,
    members: usize,
    largest_bytes: u64,
    /// Those that keep to the asker's stream, less those that keep to another.
    affinity: i64,
}

impl PoolState {
    /// The home for a launch on `queue`, with the footprint of its largest other member.
    pub(super) fn best_home(&self, key: BackingKey, queue: Queue) -> (HomeIndex, u64) {
        let record = &self.backings[key];
        let wanders = record.streams.wanders_to(queue);
        let homes_for_a_stream = if wanders { 1 } else { STEADY_HOMES_FOR_A_STREAM };
        let homes = self.homes_on_offer(key, queue, homes_for_a_stream * self.busy_streams(queue));
        let distance = |it: &Census| it.largest_bytes.abs_diff(record.layout.footprint_bytes());
        let best = if wanders {
            let fewest = homes.iter().map(|it| it.members).min().unwrap_or(0);
            let roomy = homes.iter().filter(|it| it.members < fewest + MOST_IMBALANCE);
            roomy.min_by_key(|it| (it.members > 0, distance(it)))
        } else {
            // Each move raises the sum of all affinities, so the moves come to an end.
            let is_a_move = |it: &Census| record.streams.home() != Some(it.home);
            homes.iter().min_by_key(|it| {
                (Reverse(it.affinity), is_a_move(it), it.members > 0, distance(it))
            })
        };
        let best = best.expect("the launch's own stream counts as busy");
        (best.home, best.largest_bytes)
    }

    /// Those that have members, the backing's own, and an empty one if there are fewer than `most`.
    fn homes_on_offer(&self, key: BackingKey, queue: Queue, most: usize) -> Vec<Census> {
        let own = self.backings[key].streams.home();
        let all = (0..=self.homes.0.len()).map(|index| self.census(HomeIndex(index), key, queue));
        let (mut homes, empty): (Vec<_>, Vec<_>) =
            all.partition(|it| it.members > 0 || Some(it.home) == own);
        if homes.len() < most {
            homes.extend(empty.into_iter().next());
        }
        homes
    }

    fn census(&self, home: HomeIndex, asker: BackingKey, queue: Queue) -> Census {
        let mut census = Census { home, members: 0, largest_bytes: 0, affinity: 0 };
        for &member in self.homes.0.get(home.0).into_iter().flatten() {
            if member == asker || !self.backings.lives_in(member, home) {
                continue;
            }
            let record = &self.backings[member];
            census.members += 1;
            census.largest_bytes = census.largest_bytes.max(record.layout.footprint_bytes());
            if let Some(stream) = record.streams.steady_stream() {
                census.affinity += if stream == queue.name() { 1 } else { -1 };
            }
        }
        census
    }

    fn busy_streams(&self, queue: Queue) -> usize {
        let fences = self.backings.active().iter().flat_map(|&key| self.backings[key].work.iter());
        let busy = fences.filter(|fence| !fence.has_passed()).map(|fence| fence.stream_name());
        busy.chain([queue.name()]).collect::<HashSet<_>>().len()
    }
}
