//! A device that cannot map a chunk twice. The simulated one notes a violation if that is tried.

use graphmem::Error;
use graphmem::plan::Policy;

use crate::on;
use crate::pool::BackingOptions;
use crate::sim::{Chain, Sim};

fn device() -> Sim {
    Sim::unaliased(|_| Ok(()))
}

#[test]
fn buffers_in_series_share_by_their_addresses() {
    on(device(), |sim| {
        sim.run(&sim.chain().scratch(4).scratch(8).scratch(6).back());
        assert_eq!(sim.pages(), 8);
    });
}

#[test]
fn graphs_keep_their_own_chunks_and_stay_warm() {
    on(device(), |sim| {
        let graphs = [sim.chain().scratch(8).back(), sim.chain().scratch(8).back()];
        for graph in &graphs {
            sim.run(graph);
        }
        let placements = graphs.each_ref().map(|graph| sim.placement(graph));
        for graph in &graphs {
            sim.run(graph);
        }
        assert_eq!(graphs.each_ref().map(|graph| sim.placement(graph)), placements);
        assert_eq!(sim.pages(), 16);
    });
}

#[test]
fn at_the_budget_graphs_take_turns_even_behind_unfinished_work() {
    on(device(), |sim| {
        sim.set_budget(8);
        let graphs = [sim.chain().scratch(8).back(), sim.chain().scratch(6).back()];
        for (graph, stream) in [(0, 0), (1, 0), (0, 1), (1, 0)] {
            sim.launch(&graphs[graph], stream).unwrap();
        }
        assert_eq!(sim.pages(), 6);
    });
}

#[test]
fn a_destroyed_graphs_memory_makes_way_for_the_next() {
    on(device(), |sim| {
        for _ in 0..4 {
            sim.run(&sim.chain().scratch(8).back());
            assert_eq!(sim.pages(), 8);
        }
    });
}

#[test]
fn a_layout_that_aliases_is_refused() {
    on(device(), |sim| {
        let chain = Chain::new(&sim.pool, Policy::Packed).scratch(4).scratch(4);
        let refusal = chain.back_with(BackingOptions::new()).unwrap_err();
        assert!(matches!(refusal, Error::Invalid { what: "layout", .. }), "{refusal}");
    });
}
