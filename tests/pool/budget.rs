//! The budget, the release threshold, and a driver that runs out.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use graphmem::Error;
use graphmem::backend::Call;

use crate::on;
use crate::pool::PoolOptions;
use crate::sim::{PAGE, Sim, auto_free, options};

fn short(needed: u64, available: u64) -> Error {
    Error::OutOfMemory { needed: needed * PAGE, available: available * PAGE }
}

#[test]
fn at_the_budget_a_launch_queues_behind_the_holder_without_blocking() {
    on(Sim::new(), |sim| {
        sim.set_budget(4);
        let [first, second] = [(); 2].map(|()| sim.chain().scratch(4).back());
        sim.launch(&first, 0).unwrap();
        sim.launch(&second, 1).unwrap();
        assert_eq!(sim.placement(&first), sim.placement(&second));
        assert_eq!(sim.device().blocks, 0);
    });
}

#[test]
fn at_the_budget_a_launch_blocks_for_a_chunk_that_it_must_split() {
    on(Sim::new(), |sim| {
        sim.set_budget(4);
        let (large, small) = (sim.chain().scratch(4).back(), sim.chain().scratch(3).back());
        sim.launch(&large, 0).unwrap();
        sim.launch(&small, 1).unwrap();
        assert_eq!(sim.device().blocks, 1);
    });
}

#[test]
fn a_launch_that_cannot_fit_is_refused_at_once_and_changes_nothing() {
    on(Sim::new(), |sim| {
        sim.set_budget(8);
        let (holder, running) = (sim.chain().output(4).back(), sim.chain().scratch(2).back());
        let large = sim.chain().scratch(6).back();
        sim.run(&holder);
        sim.launch(&running, 0).unwrap();
        let before = (sim.pool.counters(), sim.placement(&running));
        assert_eq!(sim.launch(&large, 1), Err(short(6, 4)));
        assert_eq!((sim.pool.counters(), sim.placement(&running)), before);
        assert_eq!(sim.device().blocks, 0);
        sim.free(holder.layout().escapes()[0], 1).unwrap();
        sim.launch(&large, 1).unwrap();
    });
}

#[test]
fn a_lowered_budget_stops_only_launches_that_need_new_memory() {
    on(Sim::new(), |sim| {
        let [first, second] = [(); 2].map(|()| sim.chain().scratch(4).back());
        sim.launch(&first, 0).unwrap();
        sim.set_budget(2);
        sim.launch(&second, 0).unwrap();
        assert_eq!(sim.launch(&sim.chain().scratch(5).back(), 0), Err(short(5, 2)));
    });
}

#[test]
fn a_relatives_buffer_that_a_launch_frees_makes_room_for_it() {
    on(Sim::new(), |sim| {
        let chain = sim.chain().output(4);
        let (original, clone) = (chain.back(), chain.fork().scratch(1).back());
        let (buffer, tag) = (original.layout().escapes()[0], sim.run(&original));
        sim.set_budget(4);
        assert_eq!(sim.launch_with(&clone, 0, auto_free(), &[]), Err(short(5, 4)));
        assert_eq!(sim.read(buffer, 0), Ok(Some(tag)));
        sim.set_budget(5);
        let tag = sim.launch_with(&clone, 0, auto_free(), &[]).unwrap();
        assert_eq!(sim.read(buffer, 0), Ok(Some(tag)));
    });
}

#[test]
fn the_release_threshold_bounds_idle_memory_and_no_other() {
    on(Sim::new(), |sim| {
        sim.pool.set_options(options().release_threshold(3 * PAGE)).unwrap();
        let graphs = [(); 3].map(|()| sim.chain().scratch(2).back());
        for (stream, graph) in graphs[..3].iter().enumerate() {
            sim.launch(graph, stream).unwrap();
        }
        sim.pool.collect().unwrap();
        assert_eq!(sim.pages(), 6);
        sim.finish_all();
        sim.pool.collect().unwrap();
        assert_eq!(sim.pages(), 2);
    });
}

#[test]
fn the_drivers_refusal_is_retried_after_reclaiming_however_wrong_its_free_figure() {
    for exaggeration in [0, PAGE, 1 << 40] {
        on(Sim::new(), |sim| {
            sim.device().capacity = 8 * PAGE;
            sim.device().exaggeration = exaggeration;
            let (idle, pinned) = (sim.chain().scratch(2).back(), sim.chain().scratch(7).pin());
            sim.run(&idle);
            // A pinned graph would rather have chunks of its own, and the device has too little for that.
            sim.run(&pinned);
            let left = u64::from(exaggeration == 0);
            assert_eq!(sim.launch(&idle, 0), Err(short(2, left)));
            assert_eq!(sim.pages(), 7);
        });
    }
}

#[test]
fn a_launch_that_has_lost_its_memory_twice_goes_next() {
    let ((ask, asked), (answer, answered)) = (mpsc::channel(), mpsc::channel());
    let (stop, answered) = (ask.clone(), Mutex::new(answered));
    // Whenever a launch blocks, a rival is launched again. On a slow machine it may come too late to matter.
    let sim = Sim::with_hook(move |call| {
        if call == Call::SynchronizeEvent && ask.send(true).is_ok() {
            let _ = answered.lock().unwrap().recv_timeout(Duration::from_millis(100));
        }
        Ok(())
    });
    on(sim, |sim| {
        sim.set_budget(4);
        let (rival, patient) = (sim.chain().scratch(4).back(), sim.chain().output(4).pin());
        sim.launch(&rival, 0).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for _ in asked.iter().take_while(|&again| again).take(10) {
                    answer.send(sim.launch(&rival, 0)).unwrap();
                }
            });
            sim.launch(&patient, 1).unwrap();
            let _ = stop.send(false);
        });
        assert!((1..=3).contains(&sim.device().blocks));
    });
}

#[test]
fn one_setting_can_be_changed_from_what_it_was() {
    on(Sim::new(), |sim| {
        let defaults = PoolOptions::new();
        assert_eq!([defaults.get_budget(), defaults.get_release_threshold()], [u64::MAX; 2]);
        assert_eq!(defaults.get_patience(), Duration::from_secs(1));

        let patience = Duration::from_millis(7);
        sim.pool.set_options(defaults.budget(3).release_threshold(5).patience(patience)).unwrap();
        let old = sim.pool.options();
        sim.pool.set_options(old.budget(2 * old.get_budget())).unwrap();
        let new = sim.pool.options();
        assert_eq!(
            (new.get_budget(), new.get_release_threshold(), new.get_patience()),
            (6, 5, patience)
        );
    });
}

#[test]
fn live_buffers_count_against_a_launch_and_running_work_does_not() {
    on(Sim::new(), |sim| {
        sim.set_budget(16);
        let maker = sim.chain().output(6).back();
        let [running, fitting, large] = [8, 8, 12].map(|pages| sim.chain().scratch(pages).back());
        sim.run(&maker);
        sim.launch(&running, 0).unwrap();
        sim.launch(&fitting, 1).unwrap();
        assert_eq!(sim.launch(&large, 1), Err(short(12, 10)));
        assert_eq!(sim.pages(), 14);
        assert_eq!(sim.device().blocks, 0);

        sim.free(maker.layout().escapes()[0], 0).unwrap();
        sim.launch(&large, 1).unwrap();
    });
}
