//! An ordered map in a few short arrays.
//!
//! A framework runs so much code between two allocations that each finds the caches cold. Its cost
//! is then how much code it runs through, and a `BTreeMap` has many times that of a binary search.

/// A change moves up to this many entries.
const LONGEST_RUN: usize = 64;

pub(super) struct SortedMap<K, V> {
    /// Each is sorted, and lies below the next. None is empty, unless it is the only one.
    runs: Vec<Vec<(K, V)>>,
    /// One fewer. Each is above all keys of the run with its index, and above none of the next.
    bounds: Vec<K>,
}

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self { runs: vec![Vec::new()], bounds: Vec::new() }
    }
}

impl<K: Copy + Ord, V: Copy> SortedMap<K, V> {
    /// The run that `key` belongs in, and the index that it has there or would get.
    #[inline(never)]
    fn locate(&self, key: K) -> (usize, Result<usize, usize>) {
        let run = self.bounds.partition_point(|&bound| bound <= key);
        (run, self.runs[run].binary_search_by_key(&key, |&(key, _)| key))
    }

    pub(super) fn get(&self, key: K) -> Option<V> {
        let (run, index) = self.locate(key);
        Some(self.runs[run][index.ok()?].1)
    }

    /// The entry with the least key that is at least `key`.
    pub(super) fn at_or_above(&self, key: K) -> Option<(K, V)> {
        let (run, Ok(index) | Err(index)) = self.locate(key);
        self.runs[run].get(index).or_else(|| self.runs.get(run + 1)?.first()).copied()
    }

    /// The entry with the greatest key that is at most `key`.
    pub(super) fn at_or_below(&self, key: K) -> Option<(K, V)> {
        match self.locate(key) {
            (run, Ok(index)) => Some(self.runs[run][index]),
            (run, Err(0)) => self.runs[..run].last()?.last().copied(),
            (run, Err(index)) => Some(self.runs[run][index - 1]),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (K, V)> {
        self.runs.iter().flatten().copied()
    }

    /// It replaces any value that the key has.
    pub(super) fn insert(&mut self, key: K, value: V) {
        let (run, index) = self.locate(key);
        match index {
            Ok(index) => self.runs[run][index].1 = value,
            Err(index) => self.runs[run].insert(index, (key, value)),
        }
        if self.runs[run].len() > LONGEST_RUN {
            self.split_run(run);
        }
    }

    pub(super) fn remove(&mut self, key: K) -> Option<V> {
        let (run, index) = self.locate(key);
        let (_, value) = self.runs[run].remove(index.ok()?);
        if self.runs[run].is_empty() && !self.bounds.is_empty() {
            self.remove_run(run);
        }
        Some(value)
    }

    #[cold]
    fn split_run(&mut self, run: usize) {
        let upper = self.runs[run].split_off(LONGEST_RUN / 2);
        self.bounds.insert(run, upper[0].0);
        self.runs.insert(run + 1, upper);
    }

    #[cold]
    fn remove_run(&mut self, run: usize) {
        self.runs.remove(run);
        self.bounds.remove(run.saturating_sub(1));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::BTreeMap;

    use super::{LONGEST_RUN, SortedMap};

    #[test]
    fn it_answers_as_a_btree_does_while_it_fills_and_empties() {
        let (mut map, mut oracle) = (SortedMap::default(), BTreeMap::new());
        let (mut random, keys) = (fastrand::Rng::with_seed(1), 0..16 * LONGEST_RUN);
        let copied = |(&key, &value): (&usize, &u32)| (key, value);
        for insertions_in_ten in [9, 1, 5, 0, 9] {
            for value in 0..20_000 {
                let key = random.usize(keys.clone());
                if random.u8(..10) < insertions_in_ten {
                    map.insert(key, value);
                    oracle.insert(key, value);
                } else {
                    assert_eq!(map.remove(key), oracle.remove(&key));
                }
                let key = random.usize(keys.clone());
                assert_eq!(map.get(key), oracle.get(&key).copied());
                assert_eq!(map.at_or_above(key), oracle.range(key..).next().map(copied));
                assert_eq!(map.at_or_below(key), oracle.range(..=key).next_back().map(copied));
            }
            assert!(map.iter().eq(oracle.iter().map(copied)));
        }
    }
}
