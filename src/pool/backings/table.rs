//! All of a pool's backings, with lists of the few that are active.

use std::ops::{Index, IndexMut};

use slotmap::SlotMap;

use super::status::Activity;
use super::{BackingKey, BackingRecord};

#[derive(Default)]
pub(crate) struct Backings {
    records: SlotMap<BackingKey, BackingRecord>,
    /// Those that are unsettled or claimed.
    active: Vec<BackingKey>,
    claimed: Vec<BackingKey>,
}

impl Backings {
    pub(super) fn insert(&mut self, record: BackingRecord) -> BackingKey {
        self.records.insert(record)
    }

    /// It must have settled.
    pub(super) fn remove(&mut self, key: BackingKey) -> BackingRecord {
        self.records.remove(key).expect("a backing is removed once")
    }

    pub(super) fn get(&self, key: BackingKey) -> Option<&BackingRecord> {
        self.records.get(key)
    }

    /// Not for a launch, whose cost must not grow with their number.
    pub(super) fn all(&self) -> impl Iterator<Item = (BackingKey, &BackingRecord)> {
        self.records.iter()
    }

    pub(super) fn all_mut(&mut self) -> impl Iterator<Item = &mut BackingRecord> {
        self.records.values_mut()
    }

    pub(super) fn active(&self) -> &[BackingKey] {
        &self.active
    }

    pub(super) fn claimed(&self) -> &[BackingKey] {
        &self.claimed
    }

    pub(crate) fn has_claims(&self) -> bool {
        !self.claimed.is_empty()
    }

    /// Has the next retirement look at it.
    pub(super) fn unsettle(&mut self, key: BackingKey) {
        let status = &mut self.records[key].status;
        if status.activity() == Activity::Settled {
            status.set_activity(Activity::Unsettled);
            self.active.push(key);
        }
    }

    pub(super) fn claim(&mut self, key: BackingKey) {
        self.unsettle(key);
        self.records[key].status.set_activity(Activity::Claimed);
        self.claimed.push(key);
    }

    pub(super) fn end_claim(&mut self, key: BackingKey) {
        self.unsettle(key);
        self.records[key].status.set_activity(Activity::Unsettled);
        let position = self.claimed.iter().rposition(|&other| other == key);
        self.claimed.swap_remove(position.expect("it was claimed"));
    }

    /// Marks these active backings as settled.
    pub(super) fn settle(&mut self, keys: &[BackingKey]) {
        for &key in keys {
            self.records[key].status.set_activity(Activity::Settled);
        }
        self.active.retain(|&key| self.records[key].status.activity() != Activity::Settled);
    }
}

impl Index<BackingKey> for Backings {
    type Output = BackingRecord;

    fn index(&self, key: BackingKey) -> &BackingRecord {
        &self.records[key]
    }
}

impl IndexMut<BackingKey> for Backings {
    fn index_mut(&mut self, key: BackingKey) -> &mut BackingRecord {
        &mut self.records[key]
    }
}
