//! Eager allocations and frees against launches, trims and each other.

use std::sync::Arc;

use graphmem::Error;

use crate::explore::explore;
use crate::sim::{Sim, queue};
use crate::steals::launch;

#[test]
pub(crate) fn an_allocation_races_the_steal_of_its_span() {
    let pages = explore(3, |world| {
        let graph = Arc::new(world.sim.chain().scratch(2).back());
        world.sim.release(&world.sim.allocate(2, 0).unwrap(), 0).unwrap();
        world.sim.run(&graph);
        let (_, buffer) = world.race(launch(&graph, 1), |sim| sim.allocate(2, 0).unwrap());
        let is_intact = world.sim.is_intact(&buffer);
        world.sim.device().require(is_intact, "the eager buffer lost its data");
        (world.sim.pages(), world.sim.placement(&graph).is_some())
    });
    assert_eq!(pages, [(4, true)]);
}

#[test]
fn a_free_races_a_launch_that_needs_its_memory() {
    let fitted = explore(4, |world| {
        world.sim.set_budget(2);
        let (graph, buffer) =
            (world.sim.chain().scratch(2).back(), world.sim.allocate(2, 0).unwrap());
        let (outcome, ()) =
            world.race(move |sim| sim.launch(&graph, 1), |sim| sim.release(&buffer, 0).unwrap());
        outcome.is_ok()
    });
    assert_eq!(fitted, [false, true]);
}

#[test]
fn an_allocation_and_a_launch_race_for_the_last_memory() {
    let fitted = explore(3, |world| {
        world.sim.set_budget(2);
        let graph = world.sim.chain().scratch(2).back();
        let (launched, buffer) =
            world.race(move |sim| sim.launch(&graph, 1), |sim| sim.allocate(2, 0));
        let is_intact = buffer.is_ok_and(|buffer| world.sim.is_intact(&buffer));
        (launched.is_ok(), is_intact)
    });
    // A launch ends by itself, so the allocation always gets the memory.
    assert_eq!(fitted, [(false, true), (true, true)]);
}

#[test]
fn two_threads_grow_the_arena_while_it_is_trimmed() {
    let intact = explore(2, |world| {
        world.sim.release(&world.sim.allocate(1, 0).unwrap(), 0).unwrap();
        world.sim.finish_all();
        let trimmer = world.spawn(|sim| sim.pool.trim().unwrap());
        let (first, second) =
            world.race(|sim| sim.allocate(2, 1).unwrap(), |sim| sim.allocate(1, 2).unwrap());
        trimmer.join().unwrap();
        world.sim.is_intact(&first) && world.sim.is_intact(&second)
    });
    assert_eq!(intact, [true]);
}

#[test]
pub(crate) fn a_free_races_work_on_its_buffer() {
    let was_read = explore(4, |world| {
        let buffer = world.sim.allocate(2, 0).unwrap();
        world.sim.finish_all();
        let (address, read) = (buffer.bytes.start, buffer.clone());
        let free = |sim: &Sim| {
            sim.pool.free(queue(0), address).unwrap();
            sim.device().finish(0);
            sim.pool.trim().unwrap();
        };
        match world.race(move |sim| sim.read_eager(&read, 1), free).0 {
            Err(Error::NotLive { .. } | Error::UnknownAddress { .. }) => false,
            found => found == Ok(Some(buffer.tag)),
        }
    });
    assert_eq!(was_read, [false, true]);
}

#[test]
fn two_threads_free_one_eager_buffer() {
    let winners = explore(4, |world| {
        let buffer = world.sim.allocate(1, 0).unwrap();
        let same = buffer.clone();
        world.race(move |sim| sim.release(&same, 1).is_ok(), |sim| sim.release(&buffer, 2).is_ok())
    });
    assert_eq!(winners, [(false, true), (true, false)]);
}
