//! The same models with a safeguard switched off, which they must catch.
//!
//! Each race is one step that overlooks a claim: it acts on a backing whose launch has leased its
//! chunks, but not yet recorded its fence.

use crate::sync::{Safeguard, without};
use crate::{eager, lifetimes, pauses, steals};

#[test]
#[should_panic(expected = "a chunk serves two unordered launches")]
fn a_thief_that_overlooks_a_claim_is_caught() {
    without(Safeguard::Steal, steals::a_steal_races_the_owners_relaunch);
}

#[test]
#[should_panic(expected = "under running work")]
fn a_trim_that_overlooks_a_claim_is_caught() {
    without(Safeguard::Retire, lifetimes::a_trim_races_a_launch);
}

#[test]
#[should_panic(expected = "a chunk is reused under work on its buffer")]
fn a_relaunch_that_overlooks_a_free_is_caught() {
    without(Safeguard::Launch, lifetimes::a_free_races_an_auto_free_relaunch);
}

#[test]
#[should_panic(expected = "a buffer is used before the launch that makes it")]
fn a_free_that_overlooks_a_relaunch_is_caught() {
    without(Safeguard::Visit, lifetimes::a_free_races_an_auto_free_relaunch);
}

#[test]
#[should_panic(expected = "the validator says: ")]
fn the_validator_sees_a_race_too() {
    without(Safeguard::Retire, lifetimes::a_trim_races_a_launch);
}

#[test]
#[should_panic(expected = "an eager buffer is put under earlier work")]
fn an_allocation_that_overlooks_a_claim_is_caught() {
    without(Safeguard::Steal, eager::an_allocation_races_the_steal_of_its_span);
}

#[test]
#[should_panic(expected = "the validator says: ")]
fn a_pause_that_overlooks_a_claim_is_caught() {
    without(Safeguard::Pause, pauses::a_pause_races_a_launch);
}
