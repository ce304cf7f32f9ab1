//! Graphs that wander between streams, and their homes.

mod server;

use server::Server;

use crate::on;
use crate::sim::Sim;

#[test]
fn wanderers_stop_remapping_and_run_side_by_side() {
    for (models, has_outputs, seed) in [(16, false, 1), (16, true, 2), (9, false, 3), (24, true, 4)]
    {
        let mut server = Server::new(models, 4, has_outputs, seed);
        let [_, _, last] = [(); 3].map(|()| server.round(400, 16, |random, _| random.usize(..4)));
        assert_eq!(last.memory_calls, 0, "{models} models");
        assert!(last.percent_of_serial < 68, "{models} models: {last:?}");
        assert!(last.percent_of_largest < 450, "{models} models: {last:?}");
    }
}

#[test]
fn homes_follow_the_streams_that_are_busy_and_not_those_that_exist() {
    let mut server = Server::new(32, 100, false, 1);
    let [_, last] = [(); 2].map(|()| server.round(600, 2, |random, _| random.usize(..100)));
    assert!(last.percent_of_largest < 400, "{last:?}");
}

#[test]
fn wanderers_that_take_to_one_stream_each_leave_their_homes() {
    let mut server = Server::new(8, 2, false, 1);
    let [_, wandering] = [(); 2].map(|()| server.round(400, 16, |random, _| random.usize(..2)));
    let [.., keeping] = [(); 3].map(|()| server.round(800, 16, |_, model| model % 2));
    assert_eq!((wandering.memory_calls, keeping.memory_calls), (0, 0));
    assert!(wandering.percent_of_serial > 70, "{wandering:?}");
    assert!(keeping.percent_of_serial < 62, "{keeping:?}");
}

#[test]
fn many_graphs_that_keep_to_their_streams_stop_remapping_and_run_side_by_side() {
    for (burst, most_percent) in [(2, 70), (16, 40)] {
        let mut server = Server::new(16, 4, false, 1);
        let [.., last] = [(); 3].map(|()| server.round(800, burst, |_, model| model % 4));
        assert_eq!(last.memory_calls, 0);
        assert!(last.percent_of_serial < most_percent && last.percent_of_largest < 450, "{last:?}");
    }
}

#[test]
fn under_a_budget_graphs_stop_remapping_and_get_homes_once_it_is_lifted() {
    for mib in [300, 432, 576, 720] {
        let mut server = Server::new(16, 4, true, 1);
        let pool = server.pool.pool().clone();
        pool.set_options(pool.options().budget(mib << 20)).unwrap();
        let mut last_of_three_rounds = || {
            let [.., last] = [(); 3].map(|()| server.round(600, 16, |random, _| random.usize(..4)));
            last
        };
        let cramped = last_of_three_rounds();
        assert!(cramped.memory_calls == 0 && cramped.percent_of_serial <= 100, "{cramped:?}");
        pool.set_options(pool.options().budget(u64::MAX)).unwrap();
        let roomy = last_of_three_rounds();
        assert!(roomy.percent_of_serial < 72, "{mib} MiB: {roomy:?}");
    }
}

#[test]
fn a_trim_ends_the_homes_of_a_spike() {
    let mut server = Server::new(32, 32, false, 1);
    server.round(600, 64, |random, _| random.usize(..32));
    server.pool.pool().trim().unwrap();
    server.pool.pool().reset_peak_reserved().unwrap();
    let round = server.round(1000, 4, |random, _| random.usize(..2));
    assert!(round.percent_of_largest < 350, "{round:?}");
}

#[test]
fn after_a_trim_wanderers_that_take_turns_share_all_their_memory() {
    let mut server = Server::new(16, 4, false, 1);
    server.round(400, 16, |random, _| random.usize(..4));
    server.pool.pool().trim().unwrap();
    server.pool.pool().reset_peak_reserved().unwrap();
    let round = server.round(200, 1, |random, _| random.usize(..4));
    assert_eq!(round.percent_of_largest, 100);
}

#[test]
fn the_first_wanderers_get_a_home_each_and_the_next_takes_turns() {
    on(Sim::new(), |sim| {
        let graphs = [(); 4].map(|()| sim.chain().scratch(4).back());
        graphs.iter().for_each(|graph| sim.wander(graph).unwrap());
        let (thief, wanderers) = graphs.split_first().unwrap();
        let mut pages = Vec::new();
        for wanderer in wanderers {
            sim.launch(thief, 0).unwrap();
            sim.launch(wanderer, 1).unwrap();
            sim.finish_all();
            pages.push(sim.pages());
        }
        assert_eq!((pages, sim.device().blocks), (vec![8, 12, 12], 0));
    });
}
