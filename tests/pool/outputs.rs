//! Escaping buffers on one another's chunks.

use graphmem::plan::Buffer;

use crate::on;
use crate::pool::Backing;
use crate::sim::{PAGE, Sim, auto_free, bytes_of, queue};

fn output_of(graph: &Backing) -> Buffer {
    graph.layout().escapes()[0]
}

#[test]
fn an_output_that_is_freed_on_a_stream_serves_the_next_launch_there() {
    on(Sim::new(), |sim| {
        let graphs = Vec::from_iter((1..=16).map(|pages| sim.chain().output(pages).back()));
        for graph in graphs.iter().cycle().take(48) {
            let tag = sim.launch_with(graph, 0, auto_free(), &[]).unwrap();
            assert_eq!(sim.free(output_of(graph), 0), Ok(Some(tag)));
        }
        assert_eq!((sim.pages(), sim.device().blocks), (16, 0));
    });
}

#[test]
fn a_graph_whose_chunk_stays_under_a_live_output_waits_once_and_moves() {
    on(Sim::new(), |sim| {
        let (owner, keeper) = (sim.chain().scratch(4).back(), sim.chain().output(4).back());
        sim.launch(&owner, 0).unwrap();
        let tag = sim.launch(&keeper, 0).unwrap();
        assert_eq!(sim.pages(), 4);
        for _ in 0..3 {
            sim.launch(&owner, 0).unwrap();
        }
        assert_eq!((sim.pages(), sim.device().blocks), (8, 1));
        assert!(sim.holds(output_of(&keeper), tag));
    });
}

#[test]
fn work_on_another_output_does_not_hold_up_such_a_move() {
    on(Sim::new(), |sim| {
        let mut chain = sim.chain();
        let freed = chain.alloc(4 * PAGE).unwrap();
        let (owner, keeper) = (chain.output(1).back(), sim.chain().output(4).back());
        sim.run(&owner);
        sim.free(freed, 0).unwrap();
        sim.finish_all();
        sim.run(&keeper);
        let other = owner.layout().escapes().iter().find(|it| **it != freed).unwrap();
        sim.read(*other, 1).unwrap();
        sim.launch_with(&owner, 0, auto_free(), &[]).unwrap();
        assert_eq!((sim.pages(), sim.device().blocks), (9, 0));
    });
}

#[test]
fn outputs_that_only_their_own_launches_free_push_nobody_off() {
    on(Sim::new(), |sim| {
        let graphs = [8, 4, 2].map(|pages| sim.chain().output(1).scratch(pages).back());
        let round = || {
            for graph in &graphs {
                sim.launch_with(graph, 0, auto_free(), &[]).unwrap();
                sim.finish_all();
            }
        };
        round();
        let pages = sim.pages();
        round();
        assert_eq!((pages, sim.pages()), (11, 11));
    });
}

/// Each frees the output of the one before. Two chunks cannot serve an odd ring of them.
#[test]
fn a_ring_of_graphs_settles_on_two_or_three_outputs() {
    for (count, outputs) in [(32, 2), (33, 3)] {
        on(Sim::new(), |sim| {
            let graphs =
                Vec::from_iter((0..count).map(|_| sim.chain().output(2).scratch(4).back()));
            let mut last = None;
            let mut round = || {
                for graph in &graphs {
                    let uses = Vec::from_iter(last.map(bytes_of));
                    let frees = Vec::from_iter(last.map(|it: Buffer| it.address));
                    sim.launch_with(graph, 0, auto_free().uses(&uses).frees(&frees), &uses)
                        .unwrap();
                    last = Some(output_of(graph));
                }
                let placements = Vec::from_iter(graphs.iter().map(|graph| sim.placement(graph)));
                (placements, sim.device().blocks)
            };
            round();
            let settled = round();
            assert!(round() == settled && round() == settled);
            assert_eq!(sim.pages(), 4 + 2 * outputs);
        });
    }
}

#[test]
fn uploaded_graphs_can_all_run_with_no_more_memory() {
    on(Sim::new(), |sim| {
        let graphs = [1, 9, 3, 20].map(|pages| sim.chain().output(8).scratch(pages).back());
        for graph in &graphs {
            graph.upload(queue(0), auto_free(), || Ok(())).unwrap();
            sim.finish_all();
        }
        let held = sim.device().physical();
        sim.device().capacity = held;
        for graph in &graphs {
            sim.launch_with(graph, 0, auto_free(), &[]).unwrap();
        }
        assert_eq!(sim.pages(), 4 * 8 + 20);
    });
}

#[test]
fn so_can_those_that_have_shared_their_outputs_before() {
    on(Sim::new(), |sim| {
        let graphs = [(); 4].map(|()| sim.chain().output(8).back());
        for graph in &graphs {
            sim.launch_with(graph, 0, auto_free(), &[]).unwrap();
            sim.free(output_of(graph), 0).unwrap();
        }
        assert_eq!(sim.pages(), 8);
        for graph in &graphs {
            graph.upload(queue(0), auto_free(), || Ok(())).unwrap();
        }
        assert_eq!(sim.pages(), 32);
        sim.device().capacity = 32 * PAGE;
        for graph in &graphs {
            sim.launch_with(graph, 0, auto_free(), &[]).unwrap();
        }
    });
}
