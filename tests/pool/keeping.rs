//! Memory that stays with a graph: pinned backings and live buffers.

use graphmem::Error;

use crate::counting::usage_of;
use crate::on;
use crate::sim::{PAGE, Sim, auto_free, queue};

#[test]
fn a_pinned_backing_keeps_its_pages_through_steals_and_trims() {
    on(Sim::new(), |sim| {
        let (pinned, thief) = (sim.chain().scratch(4).pin(), sim.chain().scratch(4).back());
        sim.run(&pinned);
        let placement = sim.placement(&pinned);
        sim.run(&thief);
        sim.pool.trim().unwrap();
        assert_eq!((sim.pages(), sim.placement(&pinned)), (4, placement));
        drop(pinned);
        sim.pool.trim().unwrap();
        assert_eq!(sim.pages(), 0);
    });
}

#[test]
fn pinning_starts_at_a_launch_even_if_an_equal_backing_ran_before() {
    on(Sim::new(), |sim| {
        let chain = sim.chain().scratch(4);
        let (plain, relative) = (chain.back(), chain.fork().output(5).back());
        sim.run(&plain);
        let pinned = chain.pin();
        sim.pool.trim().unwrap();
        assert_eq!(sim.pages(), 0);
        sim.run(&pinned);
        assert!(matches!(sim.launch(&relative, 0), Err(Error::Pinned { .. })));
    });
}

#[test]
fn auto_free_spares_a_relatives_buffer_that_the_launch_itself_uses() {
    on(Sim::new(), |sim| {
        // The relative has a smaller buffer at the same address, and uses the rest of the larger.
        let (chain, mut smaller) = (sim.chain().output(4), sim.chain());
        let original = chain.back();
        let (buffer, tag) = (original.layout().escapes()[0], sim.run(&original));
        smaller.plan.add_alloc_at(&[], buffer.address, PAGE).unwrap();
        smaller.reservations = chain.reservations.clone();
        let rest = buffer.address + 2 * PAGE..buffer.address + 4 * PAGE;
        let options = auto_free().uses(std::slice::from_ref(&rest));
        let refusal = smaller.back().launch(queue(0), options, || Ok(())).unwrap_err();
        assert_eq!(refusal, Error::StillLive { address: buffer.address });
        assert!(sim.holds(buffer, tag));
    });
}

#[test]
fn an_upload_frees_no_buffer_of_a_relative() {
    on(Sim::new(), |sim| {
        let chain = sim.chain().output(2);
        let (original, clone) = (chain.back(), chain.fork().scratch(1).back());
        let (buffer, tag) = (original.layout().escapes()[0], sim.run(&original));
        let refusal = clone.upload(queue(0), auto_free(), || Ok(())).unwrap_err();
        assert_eq!(refusal, Error::StillLive { address: buffer.address });
        assert!(sim.holds(buffer, tag));
    });
}

#[test]
fn a_pool_that_is_dropped_waits_for_its_work_and_frees_its_leaks() {
    on(Sim::new(), |sim| {
        let graph = sim.chain().scratch(1).output(3).back();
        let buffer = graph.layout().escapes()[0];
        sim.launch(&graph, 0).unwrap();
        assert_eq!(sim.pool.leaks(), []);
        drop(graph);
        assert_eq!(sim.pool.leaks(), [buffer]);
        assert!(sim.pool.counters().unwrap().in_use >= 3 * PAGE);
    });
}

#[test]
fn backings_that_are_never_launched_do_not_pile_up() {
    on(Sim::new(), |sim| {
        let chain = sim.chain();
        let peak = |count| usage_of(|| (0..count).for_each(|_| drop(chain.back()))).0.peak_bytes;
        assert!(peak(1) >= peak(1000));
    });
}
