//! The same models on a copy of the pool with a race planted in it, which they must catch.
//!
//! `build.rs` makes the copy. Each race is one function that overlooks a claim: it acts on a tenant
//! whose launch has leased its chunks, but not yet recorded its fence.

#![allow(dead_code, unreachable_pub, reason = "the pool is a private module here")]

include!(concat!(env!("OUT_DIR"), "/planted.rs"));

#[path = "support/explore.rs"]
mod explore;
mod models;
#[path = "../../tests/sim/mod.rs"]
mod sim;
#[path = "support/sync.rs"]
mod sync;
#[path = "../../src/unwind.rs"]
mod unwind;

// What the pool's source names as `crate::`.
use graphmem::{Error, Result, backend, hip_code, plan};

thread_local! {
    static PLANTED: std::cell::Cell<&'static str> = const { std::cell::Cell::new("") };
}

trait Switch {
    fn unless_planted_in(self, function: &str) -> bool;
}

impl Switch for bool {
    fn unless_planted_in(self, function: &str) -> bool {
        self && PLANTED.get() != function
    }
}

#[test]
#[should_panic(expected = "a chunk serves two unordered launches")]
fn a_thief_that_overlooks_a_claim_is_caught() {
    PLANTED.set("obstacle");
    models::steals::a_steal_races_the_owners_relaunch();
}

#[test]
#[should_panic(expected = "under running work")]
fn a_trim_that_overlooks_a_claim_is_caught() {
    PLANTED.set("settle");
    models::lifetimes::a_trim_races_a_launch();
}

#[test]
#[should_panic(expected = "a chunk is reused under work on its buffer")]
fn a_relaunch_that_overlooks_a_free_is_caught() {
    PLANTED.set("try_claim");
    models::lifetimes::a_free_races_an_auto_free_relaunch();
}

#[test]
#[should_panic(expected = "a buffer is used before the launch that makes it")]
fn a_free_that_overlooks_a_relaunch_is_caught() {
    PLANTED.set("find_hosts");
    models::lifetimes::a_free_races_an_auto_free_relaunch();
}

#[test]
fn the_copy_passes_with_nothing_planted() {
    models::lifetimes::a_free_races_an_auto_free_relaunch();
}
