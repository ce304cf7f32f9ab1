//! The arena under a model's steps: long runs of frees on one stream, and graphs in between.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use graphmem::backend::Call;

use crate::sim::{Eager, Sim, request};
use crate::{counting_sim, on};

const BUFFERS: u64 = 300;

/// Fills and frees many pages on stream 0. The device stays `lag` kernels behind, and polls see that.
fn free_many(sim: &Sim, lag: u64) {
    let buffers: Vec<_> = (0..BUFFERS).map(|_| sim.allocate(1, 0).unwrap()).collect();
    sim.finish_all();
    for (count, buffer) in (1..).zip(&buffers) {
        sim.device().fill(0, &buffer.bytes);
        sim.release(buffer, 0).unwrap();
        if count > lag {
            // One kernel, and the event after it.
            sim.device().step(0);
            sim.device().step(0);
        }
    }
}

#[test]
fn another_stream_gets_just_the_frees_whose_work_has_ended() {
    for lag in [0, 1, 15, 16, 17, 50, 95, 96, 97, 200, BUFFERS] {
        on(Sim::new(), |sim| {
            free_many(sim, lag);
            for _ in 0..BUFFERS {
                sim.allocate(1, 1).unwrap();
            }
            assert_eq!((sim.pages(), sim.device().blocks), (BUFFERS + lag, 0), "lag {lag}");
        });
    }
}

#[test]
fn at_the_budget_a_graph_on_another_stream_follows_every_free() {
    for lag in [1, 50, 200] {
        on(Sim::new(), |sim| {
            sim.set_budget(BUFFERS);
            free_many(sim, lag);
            // The device checks the order.
            sim.launch(&sim.chain().scratch(BUFFERS).back(), 1).unwrap();
            assert_eq!(sim.pages(), BUFFERS);
        });
    }
}

#[test]
fn a_long_run_of_frees_seldom_polls() {
    let (sim, polls) = counting_sim(|call| call == Call::QueryEvent);
    on(sim, |sim| {
        free_many(sim, 2);
        assert!(polls.load(Relaxed) <= BUFFERS / 50, "{polls:?} polls");
    });
}

#[test]
fn memory_that_a_graph_has_borrowed_comes_back_with_no_driver_call() {
    let (sim, calls) = counting_sim(|_| true);
    on(sim, |sim| {
        let graph = sim.chain().scratch(40).back();
        for round in 0..4 {
            calls.store(0, Relaxed);
            let buffer = sim.allocate(36, 0).unwrap();
            assert!(round < 2 || calls.load(Relaxed) == 0, "{calls:?} calls in round {round}");
            sim.release(&buffer, 0).unwrap();
            sim.launch(&graph, 0).unwrap();
        }
    });
}

#[test]
fn a_span_that_is_taken_back_in_vain_can_still_be_trimmed() {
    on(Sim::new(), |sim| {
        let [low, high] = [4, 2].map(|pages| sim.allocate(pages, 0).unwrap());
        sim.release(&high, 0).unwrap();
        sim.launch(&sim.chain().output(2).back(), 0).unwrap();
        sim.release(&low, 0).unwrap();
        sim.launch(&sim.chain().scratch(4).back(), 0).unwrap();
        // The best fit is both spans, and the output has the higher one's chunk.
        assert!(sim.allocate(6, 0).unwrap().bytes.start >= high.bytes.end);
        sim.finish_all();
        sim.pool.trim().unwrap();
        assert_eq!(sim.pages(), 2 + 6);
    });
}

#[test]
fn another_streams_small_free_blocks_no_more_of_an_earlier_large_one() {
    on(Sim::new(), |sim| {
        sim.release(&sim.allocate(100, 0).unwrap(), 0).unwrap();
        let small = sim.allocate(1, 0).unwrap();
        sim.release(&small, 1).unwrap();
        // Stream 1 now looks at stream 0's hazards.
        sim.allocate_with(request(512), 1).unwrap();
        sim.allocate(90, 0).unwrap();
        assert_eq!(sim.pages(), 100 + 1);
    });
}

#[test]
fn a_free_that_lands_during_a_poll_is_not_taken_by_another_stream() {
    let late_free = Arc::new(Mutex::new(None::<(Sim, Eager)>));
    let pending = late_free.clone();
    let free_at_a_poll = move |call| {
        let due = pending.lock().unwrap().take_if(|_| call == Call::QueryEvent);
        if let Some((sim, buffer)) = due {
            sim.release(&buffer, 1).unwrap();
        }
        Ok(())
    };
    on(Sim::with_hook(free_at_a_poll), |sim| {
        let [early, _, late, last] = [4, 1, 4, 1].map(|pages| sim.allocate(pages, 1).unwrap());
        sim.release(&early, 1).unwrap();
        *late_free.lock().unwrap() = Some((sim.clone(), late));
        let buffer = sim.allocate(4, 0).unwrap();
        assert!(late_free.lock().unwrap().is_none(), "nothing was polled");
        assert!(buffer.bytes.start >= last.bytes.end);
    });
}
