//! Pauses and resumes against launches, allocations, frees and drops.

use std::sync::Arc;

use graphmem::Error;

use crate::explore::explore;
use crate::pool::LiveData;
use crate::sim::{Sim, queue};

fn pause(sim: &Sim) -> u64 {
    sim.pool.pause(LiveData::Save).unwrap().kept
}

#[test]
pub(crate) fn a_pause_races_a_launch() {
    let outcomes = explore(4, |world| {
        let graph = Arc::new(world.sim.chain().scratch(2).output(1).back());
        let (output, launched) = (graph.layout().escapes()[0], graph.clone());
        world.sim.run(&graph);
        world.sim.free(output, 0).unwrap();
        let (tag, kept) = world.race(move |sim| sim.launch(&launched, 1), pause);
        let pages = world.sim.pages();
        world.sim.pool.resume().unwrap();
        (
            kept + pages,
            tag.map(|tag| world.sim.holds(output, tag)).map_err(|it| it == Error::Paused),
        )
    });
    assert_eq!(outcomes, [(0, Ok(true)), (0, Err(true))]);
}

#[test]
fn a_pause_races_an_allocation() {
    let outcomes = explore(3, |world| {
        let allocate = |sim: &Sim| sim.pool.allocate(queue(1), crate::sim::request(8));
        let (address, kept) = world.race(allocate, pause);
        world.sim.pool.resume().unwrap();
        let is_mapped = |at| world.sim.device().frames(&(at..at + 8)).is_some();
        (kept, address.map(is_mapped).map_err(|it| it == Error::Paused))
    });
    assert_eq!(outcomes, [(0, Ok(true)), (0, Err(true))]);
}

#[test]
fn a_resume_races_a_launch_and_a_free() {
    let launched = explore(3, |world| {
        let graph = world.sim.chain().scratch(2).back();
        world.sim.run(&graph);
        let [freed, kept] = [(); 2].map(|()| world.sim.allocate(1, 0).unwrap());
        pause(&world.sim);
        let there = move |sim: &Sim| {
            sim.release(&freed, 0).unwrap();
            sim.launch(&graph, 1).is_ok()
        };
        let (launched, ()) = world.race(there, |sim| sim.pool.resume().unwrap());
        (launched, world.sim.is_intact(&kept))
    });
    assert_eq!(launched, [(false, true), (true, true)]);
}

#[test]
fn an_output_survives_its_graph_being_unpinned_during_a_pause() {
    let outcomes = explore(4, |world| {
        let graph = world.sim.chain().scratch(2).output(1).pin();
        let (output, tag) = (graph.layout().escapes()[0], world.sim.run(&graph));
        let unpin = move |sim: &Sim| {
            drop(graph);
            sim.pool.trim().unwrap();
        };
        let ((), kept) = world.race(unpin, pause);
        world.sim.pool.resume().unwrap();
        (kept > 0, world.sim.holds(output, tag))
    });
    assert_eq!(outcomes, [(false, true), (true, true)]);
}
