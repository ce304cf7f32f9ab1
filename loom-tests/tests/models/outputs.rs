//! Escaping buffers on shared chunks and common pages, and backings that are handed on.

use std::sync::Arc;

use graphmem::backend::Call;

use crate::explore::explore;
use crate::pool::BackingOptions;
use crate::sim::{PAGE, Sim};
use crate::steals::launch;

#[test]
fn an_output_takes_a_chunk_whose_owner_is_running_and_being_relaunched() {
    let outcomes = explore(3, |world| {
        let owner = Arc::new(world.sim.chain().scratch(2).back());
        let keeper = Arc::new(world.sim.chain().output(2).back());
        world.sim.launch(&owner, 0).unwrap();
        let (_, tag) = world.race(launch(&owner, 0), launch(&keeper, 0));
        (world.sim.pages(), world.sim.holds(keeper.layout().escapes()[0], tag))
    });
    assert_eq!(outcomes, [(2, true), (4, true)]);
}

#[test]
fn a_free_races_a_launch_that_wants_the_buffers_chunk() {
    let pages = explore(4, |world| {
        let [maker, next] = [(); 2].map(|()| Arc::new(world.sim.chain().output(2).back()));
        let buffer = maker.layout().escapes()[0];
        world.sim.launch(&maker, 0).unwrap();
        world.race(launch(&next, 0), |sim| sim.free(buffer, 0).unwrap());
        world.sim.pages()
    });
    assert_eq!(pages, [2, 4]);
}

#[test]
fn a_wanderer_moves_into_a_home_while_its_member_is_launched() {
    let outcomes = explore(3, |world| {
        let sim = &world.sim;
        let [thief, first, second, mover] =
            [(); 4].map(|()| Arc::new(sim.chain().scratch(2).back()));
        for graph in [&first, &second, &mover] {
            sim.wander(graph).unwrap();
        }
        for graph in [&first, &second] {
            sim.finish_all();
            sim.launch(&thief, 0).unwrap();
            sim.launch(graph, 1).unwrap();
        }
        let (there, here) = world.race(launch(&first, 0), launch(&mover, 1));
        (world.sim.pages(), there < here)
    });
    assert_eq!(outcomes, [(6, false), (6, true)]);
}

#[test]
fn a_nook_joins_a_page_that_a_failing_launch_may_be_making() {
    let outcomes = explore(3, |world| {
        let graphs = [0, PAGE / 2].map(|at| Arc::new(world.sim.chain().nook(at..at + 8).back()));
        world.fail(Call::SetAccess);
        let attempt = |index: usize| {
            let graph = graphs[index].clone();
            move |sim: &Sim| {
                let tag = sim.launch(&graph, index).or_else(|_| sim.launch(&graph, index)).unwrap();
                (graph.layout().escapes()[0], tag)
            }
        };
        let (there, here) = world.race(attempt(0), attempt(1));
        let are_intact = [there, here].iter().all(|&(buffer, tag)| world.sim.holds(buffer, tag));
        (world.sim.pages(), are_intact)
    });
    assert_eq!(outcomes, [(1, true), (2, true)]);
}

#[test]
fn a_nook_joins_a_page_whose_last_buffer_is_being_freed_and_trimmed() {
    let joined = explore(3, |world| {
        let [first, second] =
            [0, PAGE / 2].map(|at| Arc::new(world.sim.chain().nook(at..at + 8).back()));
        world.sim.run(&first);
        let page = world.sim.placement(&first);
        let (tag, ()) = world.race(launch(&second, 1), |sim| {
            sim.free(first.layout().escapes()[0], 0).unwrap();
            sim.call(Call::Synchronize, |device| device.finish(0)).unwrap();
            sim.pool.trim().unwrap();
        });
        let is_intact = world.sim.holds(second.layout().escapes()[0], tag);
        world.sim.device().require(is_intact, "the second nook lost its data");
        world.sim.placement(&second) == page
    });
    assert_eq!(joined, [false, true]);
}

#[test]
fn a_backing_is_handed_on_while_its_freed_buffer_is_in_use_and_a_thief_looks_on() {
    let pages = explore(4, |world| {
        let mut chain = world.sim.chain();
        let buffer = chain.alloc(2 * PAGE).unwrap();
        let (mut old, thief) = (chain.back(), Arc::new(world.sim.chain().scratch(2).back()));
        world.sim.run(&old);
        world.sim.free(buffer, 2).unwrap();
        chain.free(buffer);
        let layout = chain.plan.layout().unwrap();
        world.race(launch(&thief, 2), |sim| {
            assert!(old.adopt(&layout, &BackingOptions::new()));
            sim.launch(&old, 0).unwrap();
        });
        world.sim.pages()
    });
    assert_eq!(pages, [2, 4]);
}
