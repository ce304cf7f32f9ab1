//! Graphs on one another's chunks.

use std::time::Duration;

use graphmem::plan::{Plan, Policy};

use crate::on;
use crate::pool::{Backing, BackingOptions, MAX_EXTRA_MAPPINGS, PoolOptions};
use crate::sim::{PAGE, Sim};

/// `count` buffers of `pages`, each at an address of its own: all live together, or one at a time.
fn spaced(sim: &Sim, count: u64, pages: u64, together: bool) -> Backing {
    let reservation = sim.pool.reserve(count * (pages + 1) * PAGE).unwrap();
    let (mut plan, mut last) = (Plan::new(PAGE, Policy::Packed).unwrap(), None);
    for address in reservation.addresses().step_by(((pages + 1) * PAGE) as usize) {
        let after = last.filter(|_| !together);
        let alloc = plan.add_alloc_at(after.as_slice(), address, pages * PAGE).unwrap().node;
        last = Some(plan.add_free(&[alloc], alloc).unwrap());
    }
    sim.pool.back(plan.layout().unwrap(), &[reservation], BackingOptions::new()).unwrap()
}

#[test]
fn sharing_many_small_chunks_never_multiplies_mappings_past_the_limit() {
    for order in [[0, 1], [1, 0]] {
        on(Sim::new(), |sim| {
            // Tiled from the first one's chunks, the second would need 200 x 200 mappings.
            let graphs = [spaced(sim, 200, 1, true), spaced(sim, 200, 200, false)];
            for graph in order.repeat(2) {
                sim.run(&graphs[graph]);
                assert!(sim.device().mapping_count() <= 400 + MAX_EXTRA_MAPPINGS);
            }
            assert!(sim.pages() < 400, "they still share what they can");
            sim.set_budget(200);
            for graph in order {
                sim.run(&graphs[graph]);
            }
        });
    }
}

#[test]
fn a_stolen_chunk_is_replaced_unless_the_owners_last_launch_is_still_on_it() {
    for finished in [true, false] {
        on(Sim::new(), |sim| {
            let [owner, thief] = [(); 2].map(|()| sim.chain().scratch(4).back());
            sim.launch(&owner, 0).unwrap();
            if finished {
                sim.finish_all();
            }
            sim.launch(&thief, 0).unwrap();
            sim.launch(&owner, 1).unwrap();
            assert_eq!(sim.pages(), if finished { 8 } else { 4 });
            assert_eq!(sim.device().blocks, 0);
        });
    }
}

#[test]
fn a_first_launch_waits_no_longer_than_its_patience_and_then_grows_the_pool() {
    on(Sim::new(), |sim| {
        sim.pool.set_options(PoolOptions::new().patience(Duration::from_millis(2))).unwrap();
        let (large, small) = (sim.chain().scratch(4).back(), sim.chain().scratch(3).back());
        sim.launch(&large, 0).unwrap();
        sim.launch(&small, 0).unwrap();
        assert_eq!(sim.pages(), 7);
    });
}

#[test]
fn peers_get_access_to_their_addresses_alone_after_every_remap() {
    on(Sim::new(), |sim| {
        let mut chain = sim.chain();
        let [a, b, c] = [(); 3].map(|()| chain.alloc(2 * PAGE).unwrap().address);
        let options = BackingOptions::new().peer_access(c..c + 1, 2).peer_access(a..a + PAGE, 1);
        let graph = chain.back_with(options.peer_access(a..a + 1, 2).peer_access(b..b, 1)).unwrap();
        for _ in 0..2 {
            sim.run(&graph);
            let access = [a, b, c].map(|at| [1, 2].map(|peer| sim.device().has_access(at, peer)));
            assert_eq!(access, [[true, true], [false, false], [false, true]]);
            for &buffer in graph.layout().escapes() {
                sim.free(buffer, 0).unwrap();
            }
            sim.finish_all();
            sim.pool.trim().unwrap();
            assert_eq!(sim.pages(), 0);
        }
    });
}

#[test]
fn the_user_of_a_split_chunk_inherits_its_parts() {
    on(Sim::new(), |sim| {
        let graphs = [6, 4].map(|pages| sim.chain().scratch(pages).back());
        for graph in [0, 1, 0] {
            sim.run(&graphs[graph]);
        }
        assert_eq!(sim.pages(), 6);
        assert_eq!(sim.device().mapping_count(), 3);
        let before = graphs.each_ref().map(|graph| sim.placement(graph));
        for graph in [1, 0] {
            sim.run(&graphs[graph]);
        }
        assert_eq!(graphs.each_ref().map(|graph| sim.placement(graph)), before);
    });
}
