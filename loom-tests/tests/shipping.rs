//! The pool's own source, compiled against loom's locks and run under every interleaving.

#![allow(dead_code, unreachable_pub, reason = "the pool is a private module here")]

#[path = "../../src/pool/mod.rs"]
mod pool;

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

macro_rules! check {
    ($($module:ident::$model:ident,)*) => {$(
        #[test]
        fn $model() {
            models::$module::$model();
        }
    )*};
}

check! {
    steals::a_steal_races_the_owners_relaunch,
    steals::a_steal_races_the_relaunch_of_an_owner_that_is_still_running,
    steals::two_thieves_want_one_chunk,
    steals::one_exec_is_launched_from_two_threads,
    steals::two_threads_lease_in_one_order_and_enqueue_on_one_stream_in_the_other,
    steals::relatives_remap_in_turn,
    steals::a_split_that_fails_races_the_launch_of_its_heir,
    lifetimes::a_trim_races_a_launch,
    lifetimes::a_destroy_races_another_graphs_launch,
    lifetimes::a_destroy_races_the_launch_of_an_equal_backing,
    lifetimes::a_free_races_an_auto_free_relaunch,
    lifetimes::two_threads_free_one_buffer,
    lifetimes::a_collectors_free_races_a_launch_that_frees_leniently,
    lifetimes::a_pool_is_dropped_while_one_fence_lies_behind_another,
    pressure::two_launches_meet_at_the_budget,
    pressure::a_launch_at_the_budget_waits_for_a_chunk_that_a_trim_is_releasing,
    pressure::a_launch_that_needs_idle_memory_races_a_stream_of_others,
    pressure::three_launches_meet_at_the_budget,
    pressure::two_launches_exhaust_the_driver,
    pressure::making_room_for_a_plain_allocation_races_a_launch,
    pressure::a_clone_that_is_refused_at_the_budget_has_freed_nothing,
}
