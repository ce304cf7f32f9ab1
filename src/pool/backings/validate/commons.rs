//! The invariants of common pages.

use std::collections::BTreeMap;

use crate::pool::PoolState;
use crate::pool::backings::PieceId;
use crate::pool::backings::commons::CommonPage;
use crate::pool::backings::status::Activity;
use crate::pool::pages::ChunkKey;
use crate::pool::validate::{Validity, require};

impl PoolState {
    pub(super) fn holds(&self, piece: PieceId, chunk: ChunkKey) -> bool {
        match self.commons.pages.get(&chunk) {
            Some(page) => page.keepers.contains(&piece) || page.lessees.contains(&piece),
            None => self.pages.holder(chunk) == Some(piece),
        }
    }

    pub(super) fn validate_common_pages(&self) -> Validity {
        let mut found = 0;
        for (chunk, hold) in self.pages.holds() {
            let is_nook = |user: &PieceId| {
                self.backings.get(user.backing).is_some_and(|it| it.nooks.contains(user.index))
            };
            let has_nook = self.pages.users(chunk).iter().any(is_nook);
            require!(
                has_nook == self.commons.contains(chunk),
                "{chunk:?} is wrongly common or not"
            );
            if let Some(page) = self.commons.pages.get(&chunk) {
                require!(hold == page.hold(), "the common page {chunk:?} is wrongly {hold:?}");
                self.validate_members(chunk, page)?;
                found += 1;
            }
        }
        require!(found == self.commons.pages.len(), "a common page has no chunk");
        let is_made = |&chunk| self.commons.contains(chunk) && self.pages.raw(chunk).is_some();
        require!(self.commons.open.iter().all(is_made), "an open page does not exist");
        Ok(())
    }

    fn validate_members(&self, chunk: ChunkKey, page: &CommonPage) -> Validity {
        let (members, mut taken) = (self.pages.users(chunk), BTreeMap::new());
        for member in members {
            let record = &self.backings[member.backing];
            let Some(bytes) = record.nooks.bytes_of(member.index) else {
                return Err(format!("{member:?} is on a common page, and is no nook"));
            };
            taken.insert(bytes.start, bytes.end);
            let keeps = record.keeps(member.index);
            require!(keeps == page.keepers.contains(member), "{member:?} is wrong about keeping");
            let will_retire = record.status.activity() != Activity::Settled
                && record.to_retire.contains(member.index);
            require!(will_retire || !page.lessees.contains(member), "{member:?} will never retire");
        }
        let ends_in_time = taken.values().zip(taken.keys().skip(1)).all(|(end, next)| end <= next);
        require!(ends_in_time && taken.len() == members.len(), "two nooks of {chunk:?} overlap");
        require!(taken == page.taken, "{chunk:?} is wrong about its members' bytes");
        let are_members = page.keepers.is_subset(members) && page.lessees.is_subset(members);
        require!(are_members, "a stranger holds {chunk:?}");
        Ok(())
    }
}
