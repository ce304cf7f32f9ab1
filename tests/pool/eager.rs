//! The arena: stream order, sharing with graphs, pressure and refusals.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use graphmem::Error;
use graphmem::backend::Call;

use crate::pool::{EagerRequest, HolderKind, LaunchOptions, PoolOptions};
use crate::sim::{ANONYMOUS, CALLER, PAGE, Sim, queue, request};
use crate::{counting_sim, on};

#[test]
fn a_stream_has_its_own_freed_memory_again_at_once() {
    for stream in [0, ANONYMOUS, CALLER] {
        on(Sim::new(), |sim| {
            for _ in 0..100 {
                sim.release(&sim.allocate(20, stream).unwrap(), stream).unwrap();
            }
            assert_eq!((sim.pages(), sim.device().blocks), (20, 0));
            assert!(sim.device().objects()[3] < 8, "events pile up");
        });
    }
}

#[test]
fn another_stream_has_it_only_once_the_work_has_ended() {
    on(Sim::new(), |sim| {
        let first = sim.allocate(4, 0).unwrap();
        sim.release(&first, 0).unwrap();
        assert!(sim.allocate(4, 1).unwrap().bytes.start >= first.bytes.end);
        sim.device().finish(0);
        assert_eq!((sim.allocate(4, 2).unwrap().bytes, sim.pages()), (first.bytes, 8));
    });
}

#[test]
fn at_the_budget_another_stream_is_ordered_after_the_work() {
    on(Sim::new(), |sim| {
        sim.set_budget(4);
        sim.release(&sim.allocate(4, 0).unwrap(), 0).unwrap();
        sim.allocate(4, 1).unwrap();
        assert_eq!((sim.pages(), sim.device().blocks), (4, 0));
    });
}

#[test]
fn a_buffer_that_was_never_used_may_be_freed_on_any_stream() {
    on(Sim::new(), |sim| {
        sim.set_budget(4);
        sim.release(&sim.allocate(4, 0).unwrap(), 0).unwrap();
        let unused = sim.pool.allocate(queue(0), request(4 * PAGE)).unwrap();
        sim.pool.free(queue(1), unused).unwrap();
        // The device checks that this follows the first kernel.
        sim.allocate(4, 1).unwrap();
    });
}

#[test]
fn a_producer_whose_consumer_always_lags_stops_growing() {
    on(Sim::new(), |sim| {
        for round in 0..400 {
            sim.release(&sim.allocate(1, 0).unwrap(), 1).unwrap();
            if round >= 10 {
                sim.device().step(1);
            }
        }
        assert!(sim.pages() <= 12, "{} pages", sim.pages());
    });
}

#[test]
fn many_frees_in_a_row_keep_few_events() {
    on(Sim::new(), |sim| {
        let buffers: Vec<_> =
            (0..1000).map(|_| sim.allocate_with(request(8), 0).unwrap()).collect();
        for buffer in &buffers {
            sim.release(buffer, 0).unwrap();
            sim.device().finish(0);
        }
        assert!(sim.device().objects()[3] < 100);
    });
}

#[test]
fn eager_work_and_a_graph_share_whichever_comes_first() {
    for graph_is_first in [false, true] {
        on(Sim::new(), |sim| {
            let graph = sim.chain().scratch(40).back();
            if graph_is_first {
                sim.run(&graph);
            }
            let round = || {
                sim.release(&sim.allocate(36, 0).unwrap(), 0).unwrap();
                sim.launch(&graph, 0).unwrap();
                sim.placement(&graph)
            };
            let [_, second, third] = [(); 3].map(|()| round());
            assert_eq!((sim.pages(), second), (40, third));
        });
    }
}

#[test]
fn under_pressure_idle_pages_are_mapped_at_fresh_addresses() {
    on(Sim::new(), |sim| {
        sim.set_budget(12);
        let buffers = [(); 6].map(|()| sim.allocate(2, 0).unwrap());
        buffers.iter().step_by(2).for_each(|buffer| sim.release(buffer, 0).unwrap());
        let large = sim.allocate(6, 0).unwrap();
        assert!(large.bytes.start >= buffers[5].bytes.end);
        assert!(buffers.iter().skip(1).step_by(2).all(|buffer| sim.is_intact(buffer)));
        assert_eq!(
            sim.allocate(1, 0).unwrap_err(),
            Error::OutOfMemory { needed: PAGE, available: 0 }
        );
    });
}

#[test]
fn so_they_are_on_a_full_device_where_spans_are_larger() {
    on(Sim::new(), |sim| {
        sim.device().capacity = 36 * PAGE;
        let buffers = [16, 4, 16].map(|pages| sim.allocate(pages, 0).unwrap());
        sim.release(&buffers[0], 0).unwrap();
        sim.release(&buffers[2], 0).unwrap();
        sim.allocate(30, 1).unwrap();
        // The best fit is in a span of sixteen pages, and only two are left.
        sim.allocate(2, 1).unwrap();
        assert!(sim.is_intact(&buffers[1]));
    });
}

#[test]
fn the_last_room_in_a_held_page_is_used_before_a_refusal() {
    on(Sim::new(), |sim| {
        sim.set_budget(2);
        sim.allocate_with(request(PAGE + 1), 0).unwrap();
        sim.allocate_with(request(PAGE / 2), 0).unwrap();
    });
}

#[test]
fn a_request_that_cannot_fit_takes_nothing() {
    on(Sim::new(), |sim| {
        sim.device().capacity = 100 * PAGE;
        for size in [101 * PAGE, 1 << 50, u64::MAX] {
            let refusal = sim.allocate_with(request(size), 0).unwrap_err();
            assert!(
                matches!(refusal, Error::OutOfMemory { available, .. } if available == 100 * PAGE)
            );
            assert_eq!(sim.device().objects(), [0; 4]);
        }
    });
}

#[test]
fn where_the_device_needs_it_each_buffer_lies_in_one_mapping() {
    on(Sim::new(), |sim| {
        let whole = |pages| EagerRequest { needs_one_mapping: true, ..request(pages * PAGE) };
        let first = [3, 40, 3].map(|pages| sim.allocate_with(whole(pages), 0).unwrap());
        first.iter().for_each(|buffer| sim.release(buffer, 0).unwrap());
        for pages in [14, 45, 20] {
            let buffer = sim.allocate_with(whole(pages), 0).unwrap();
            let frames = sim.device().frames(&buffer.bytes).unwrap();
            assert!(frames.iter().all(|frame| frame.0 == frames[0].0));
        }
    });
}

#[test]
fn a_trim_leaves_only_the_spans_under_live_buffers_and_running_work() {
    on(Sim::new(), |sim| {
        let [kept, running, done] = [16, 16, 16].map(|pages| sim.allocate(pages, 0).unwrap());
        sim.release(&done, 0).unwrap();
        sim.finish_all();
        sim.release(&running, 0).unwrap();
        let counters = sim.pool.counters().unwrap();
        assert_eq!(
            [counters.in_use, counters.mapped, counters.reserved],
            [32, 32, 48].map(|it| it * PAGE)
        );
        sim.pool.trim().unwrap();
        assert!(sim.pages() == 32 && sim.is_intact(&kept));
        sim.release(&kept, 0).unwrap();
        sim.finish_all();
        sim.pool.trim().unwrap();
        assert_eq!(sim.device().objects()[..3], [0; 3]);
    });
}

#[test]
fn bad_frees_are_refused_and_change_nothing() {
    on(Sim::new(), |sim| {
        let (live, freed) = (sim.allocate(2, 0).unwrap(), sim.allocate(2, 0).unwrap());
        sim.release(&freed, 0).unwrap();
        let (start, inside) = (live.bytes.start, live.bytes.start + 512);
        assert_eq!(sim.release(&freed, 0), Err(Error::NotLive { address: freed.bytes.start }));
        assert_eq!(sim.pool.free(queue(0), inside), Err(Error::UnknownAddress { address: inside }));
        assert_eq!(sim.pool.free(queue(0), 8), Err(Error::UnknownAddress { address: 8 }));
        let graph = sim.chain().scratch(1).back();
        let by_a_graph = sim.launch_with(&graph, 0, LaunchOptions::new().frees(&[start]), &[]);
        assert_eq!(by_a_graph, Err(Error::NotGraphMemory { address: start }));
        assert_eq!(sim.read_eager(&live, 1), Ok(Some(live.tag)));
        sim.release(&live, 0).unwrap();
    });
}

#[test]
fn the_report_gives_each_byte_to_one_holder() {
    on(Sim::new(), |sim| {
        let (idle, running) =
            (sim.chain().scratch(50).back(), sim.chain().scratch(5).output(1).back());
        let labelled = EagerRequest { label: Some("weights".into()), ..request(8 * PAGE - 100) };
        let weights = sim.allocate_with(labelled, 0).unwrap();
        sim.run(&idle);
        sim.launch(&running, 0).unwrap();
        let report = sim.pool.report().unwrap();
        let lines: Vec<_> = report.iter().map(|it| (it.kind, it.bytes, it.size)).collect();
        let expected = [
            (HolderKind::Idle, 45 * PAGE, 45 * PAGE),
            (HolderKind::Buffer, 8 * PAGE - 100, 8 * PAGE - 100),
            (HolderKind::Graph, 4 * PAGE, 5 * PAGE),
            (HolderKind::Buffer, PAGE, PAGE),
            (HolderKind::Arena, 100, 100),
            (HolderKind::Graph, 0, 50 * PAGE),
        ];
        assert_eq!(lines, expected);
        assert_eq!(
            (report[1].address, report[1].label.as_deref()),
            (weights.bytes.start, Some("weights"))
        );
    });
}

#[test]
fn freed_private_buffers_do_not_pile_up() {
    for work_ends in [false, true] {
        on(Sim::new(), |sim| {
            for _ in 0..20 {
                let private = EagerRequest { is_private: true, ..request(4 * PAGE) };
                sim.release(&sim.allocate_with(private, 0).unwrap(), 0).unwrap();
                if work_ends {
                    sim.finish_all();
                }
            }
            assert_eq!((sim.pages(), sim.device().blocks), (4, 0));
        });
    }
}

#[test]
fn nor_do_mappings_that_a_buffer_has_outgrown() {
    on(Sim::new(), |sim| {
        for pages in 20..60 {
            let whole = EagerRequest { needs_one_mapping: true, ..request(pages * PAGE) };
            sim.release(&sim.allocate_with(whole, 0).unwrap(), 0).unwrap();
            sim.finish_all();
            assert!(sim.pages() <= 3 * pages, "{} pages for {pages}", sim.pages());
        }
    });
}

#[test]
fn a_buffer_goes_elsewhere_rather_than_wait_for_a_span_that_an_output_has_taken() {
    on(Sim::new(), |sim| {
        let graph = sim.chain().output(4).back();
        let first = sim.allocate(4, 0).unwrap();
        sim.release(&first, 0).unwrap();
        sim.launch(&graph, 0).unwrap();
        assert_eq!(sim.pages(), 4);
        assert!(sim.allocate(4, 0).unwrap().bytes.start >= first.bytes.end);
        assert_eq!((sim.pages(), sim.device().blocks), (8, 0));
    });
}

#[test]
fn all_spans_of_a_buffer_have_one_patience() {
    let (sim, polls) = counting_sim(|call| call == Call::QueryEvent);
    on(sim, |sim| {
        sim.pool.set_options(PoolOptions::new().patience(Duration::from_millis(10))).unwrap();
        let graph = sim.chain().scratch(640).back();
        sim.launch(&graph, 0).unwrap();
        sim.allocate(640, 0).unwrap();
        // A wait of 10 ms polls at most 100 times, and each of the 40 spans a few times more.
        assert!(polls.load(Relaxed) < 100 + 40 * 5, "{polls:?} polls");
    });
}

#[test]
fn holes_that_another_stream_has_long_finished_with_are_found_again() {
    on(Sim::new(), |sim| {
        let small = |stream| sim.allocate_with(request(512), stream).unwrap();
        let theirs: Vec<_> = (0..100).map(|_| small(1)).collect();
        theirs.iter().step_by(2).for_each(|buffer| sim.release(buffer, 1).unwrap());
        // There is held memory above them, so no search has to poll.
        sim.release(&sim.allocate_with(request(PAGE / 2), 0).unwrap(), 0).unwrap();
        sim.device().finish(1);
        let ours: Vec<_> = (0..4).map(|_| small(0)).collect();
        assert!(ours[3].bytes.start < theirs[99].bytes.start);
    });
}

#[test]
fn on_a_small_device_a_live_buffer_keeps_few_pages_around_it() {
    on(Sim::new(), |sim| {
        sim.device().capacity = 500 * PAGE;
        sim.release(&sim.allocate(480, 0).unwrap(), 0).unwrap();
        let pairs = [(); 30].map(|()| [15, 1].map(|pages| sim.allocate(pages, 0).unwrap()));
        pairs.iter().for_each(|[large, _]| sim.release(large, 0).unwrap());
        sim.allocate(400, 0).unwrap();
    });
}
