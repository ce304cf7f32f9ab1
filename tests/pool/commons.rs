//! Nooks, and the pages that they share.

use graphmem::Error;

use crate::on;
use crate::pool::Backing;
use crate::sim::{PAGE, Sim, auto_free};

/// A graph whose output is the `index`th eighth of its page.
fn eighth(sim: &Sim, index: u64) -> Backing {
    sim.chain().nook(index * PAGE / 8..(index + 1) * PAGE / 8).back()
}

#[test]
fn nooks_share_a_page_unless_they_overlap_and_need_no_order() {
    on(Sim::new(), |sim| {
        let graphs = Vec::from_iter((0..20).map(|index| eighth(sim, index % 8)));
        for _ in 0..2 {
            let launch =
                |(graph, n): (_, usize)| sim.launch_with(graph, n % 3, auto_free(), &[]).unwrap();
            let tags = Vec::from_iter(graphs.iter().zip(0..).map(launch));
            for (graph, tag) in graphs.iter().zip(tags) {
                assert!(sim.holds(graph.layout().escapes()[0], tag));
            }
        }
        assert_eq!((sim.pages(), sim.device().blocks), (3, 0));
    });
}

#[test]
fn a_common_page_lasts_until_its_last_buffer_is_freed_and_the_work_on_that_has_ended() {
    on(Sim::new(), |sim| {
        let graphs = [0, 1].map(|index| eighth(sim, index));
        let outputs = graphs.each_ref().map(|graph| (graph.layout().escapes()[0], sim.run(graph)));
        drop(graphs);
        for (output, tag) in outputs {
            sim.finish_all();
            sim.pool.trim().unwrap();
            assert_eq!(sim.free(output, 1), Ok(Some(tag)));
            sim.pool.trim().unwrap();
            assert_eq!(sim.pages(), 1);
        }
        sim.finish_all();
        sim.pool.trim().unwrap();
        assert_eq!(sim.pages(), 0);
    });
}

#[test]
fn a_nook_that_can_join_a_kept_page_needs_no_budget_for_it() {
    on(Sim::new(), |sim| {
        sim.set_budget(5);
        let (first, busy) = (eighth(sim, 0), sim.chain().scratch(4).back());
        let second = sim.chain().nook(PAGE / 2..PAGE).scratch(4).back();
        sim.run(&first);
        sim.launch(&busy, 0).unwrap();
        sim.launch(&second, 1).unwrap();
        let overlapping = sim.chain().nook(0..1).scratch(4).back();
        let refusal = Error::OutOfMemory { needed: 5 * PAGE, available: 4 * PAGE };
        assert_eq!(sim.launch(&overlapping, 1), Err(refusal));
    });
}

#[test]
fn an_idle_common_page_makes_way_at_the_budget() {
    on(Sim::new(), |sim| {
        sim.set_budget(4);
        let (small, large) = (eighth(sim, 3), sim.chain().scratch(4).back());
        for _ in 0..2 {
            sim.launch(&small, 0).unwrap();
            sim.free(small.layout().escapes()[0], 0).unwrap();
            sim.launch(&large, 1).unwrap();
            assert_eq!(sim.pages(), 4);
        }
    });
}
