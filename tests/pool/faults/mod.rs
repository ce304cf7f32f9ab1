//! Every call into the back end fails in turn, and the library must come through.

mod injector;
mod panics;
mod script;
mod trial;
mod user_code;

use std::collections::BTreeSet;

use graphmem::backend::{Call, HostOptions, Schedule};
use graphmem::pool::PoolOptions;
use graphmem::{Backend, hip_code};
use injector::{Fault, Injector, Lasts};

fn page() -> u64 {
    rustix::param::page_size() as u64
}

/// How much memory the script has.
#[derive(Clone, Copy, Debug)]
enum Room {
    Plenty,
    TightBudget,
    SmallDevice,
}

impl Room {
    fn backend(self, seed: u64) -> Backend {
        let capacity =
            if matches!(self, Self::SmallDevice) { script::PAGES * page() } else { u64::MAX };
        let options = HostOptions::new().page_size(page()).device(0, 2).capacity(capacity);
        Backend::host(options.schedule(Schedule::Seeded(seed))).unwrap()
    }

    fn pool(self) -> PoolOptions {
        match self {
            Self::TightBudget => {
                PoolOptions::new().budget(script::PAGES * page()).release_threshold(4 * page())
            }
            _ => PoolOptions::new(),
        }
    }
}

/// Runs the script with call N failing, for every N, and returns the kinds of call that failed.
fn fail_each_call(lasts: Lasts, code: i32) -> BTreeSet<Call> {
    let mut struck = Vec::new();
    for (room, seed) in [Room::Plenty, Room::TightBudget, Room::SmallDevice].into_iter().zip(0..) {
        for call in 0.. {
            let (fault, backend) = (Fault { call, lasts, code }, room.backend(seed));
            let injector = Injector::new(fault);
            let run = || {
                script::run(&injector, &backend, room.pool()).unwrap();
                // What the driver refuses to take back to the very end is lost.
                if !injector.is_failing() {
                    assert_eq!((injector.unbalanced(), backend.physical_bytes()), (vec![], Ok(0)));
                }
            };
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
            assert!(outcome.is_ok(), "with {room:?}, {fault:?} struck {:?}", injector.struck());
            let Some(kind) = injector.struck() else { break };
            struck.push(kind);
        }
    }
    println!("{} faults injected", struck.len());
    struck.into_iter().collect()
}

fn assert_all_kinds(struck: &BTreeSet<Call>) {
    let kinds = Call::ImportChunk as usize + 1;
    assert_eq!(struck.len(), kinds, "the script makes only these calls: {struck:?}");
}

#[test]
fn any_call_may_fail_once() {
    assert_all_kinds(&fail_each_call(Lasts::Once, hip_code::UNKNOWN));
}

#[test]
fn a_hook_may_panic_at_any_call() {
    assert_all_kinds(&fail_each_call(Lasts::Once, injector::PANIC));
}

#[test]
fn any_call_may_run_out_of_memory_once() {
    assert_all_kinds(&fail_each_call(Lasts::Once, hip_code::OUT_OF_MEMORY));
}

#[test]
fn any_call_may_fail_with_all_that_follow_and_so_its_roll_back() {
    assert_all_kinds(&fail_each_call(Lasts::ForAllCalls, hip_code::UNKNOWN));
}

#[test]
fn any_kind_of_call_may_keep_running_out_of_memory() {
    assert_all_kinds(&fail_each_call(Lasts::ForItsKind, hip_code::OUT_OF_MEMORY));
}

#[test]
fn a_device_lost_at_any_call_gives_an_error_and_can_be_dropped() {
    // One back end for all: each run leaves work and memory behind, which must stay valid together.
    let (room, mut reported) = (Room::TightBudget, 0);
    let backend = room.backend(0);
    for call in 0.. {
        let injector =
            Injector::new(Fault { call, lasts: Lasts::ForEver, code: hip_code::LAUNCH_FAILURE });
        let outcome = script::run(&injector, &backend, room.pool());
        backend.memory().synchronize().unwrap();
        match outcome {
            Err(error) => assert_eq!(error.hip_code(), hip_code::LAUNCH_FAILURE, "{error}"),
            Ok(()) if injector.struck().is_none() => break,
            Ok(()) => {
                assert!(injector.struck_in_teardown(), "the loss at call {call} went unreported")
            }
        }
        reported += 1;
    }
    println!("{reported} faults injected");
    assert!(reported > 100);
}
