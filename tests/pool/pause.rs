//! Pausing and resuming, and the memory that a pause must leave alone.

use graphmem::Error;

use crate::on;
use crate::pool::{EagerRequest, LiveData};
use crate::sim::{ALIGNMENT, PAGE, Sim, auto_free, bytes_of, queue, request};

fn figures(sim: &Sim, live_data: LiveData) -> [u64; 3] {
    let paused = sim.pool.pause(live_data).unwrap();
    [paused.released, paused.kept, paused.saved].map(|bytes| bytes / PAGE)
}

#[test]
fn a_resume_puts_every_chunk_and_mapping_back() {
    on(Sim::new(), |sim| {
        let graphs = [sim.chain().scratch(9).output(2).back(), sim.chain().scratch(5).back()];
        let (tag, eager) = (sim.run(&graphs[0]), sim.allocate(3, 1).unwrap());
        sim.launch(&graphs[1], 0).unwrap();
        let (pages, objects) = (sim.pages(), sim.device().objects());
        assert_eq!((figures(sim, LiveData::Save), sim.pages()), ([pages, 0, 5], 0));
        sim.pool.resume().unwrap();
        assert_eq!((sim.pages(), &sim.device().objects()[..3]), (pages, &objects[..3]));
        assert!(sim.holds(graphs[0].layout().escapes()[0], tag) && sim.is_intact(&eager));
        let placement = sim.placement(&graphs[1]);
        sim.run(&graphs[1]);
        assert_eq!(sim.placement(&graphs[1]), placement);
    });
}

#[test]
fn outputs_on_a_common_page_come_back_on_one() {
    on(Sim::new(), |sim| {
        let graphs =
            [0, 1, 2].map(|at| sim.chain().nook(at * ALIGNMENT..(at + 1) * ALIGNMENT).back());
        let tags = [sim.run(&graphs[0]), sim.run(&graphs[1])];
        sim.pool.pause(LiveData::Save).unwrap();
        sim.pool.resume().unwrap();
        sim.run(&graphs[2]);
        assert!(
            graphs.iter().zip(tags).all(|(graph, tag)| sim.holds(graph.layout().escapes()[0], tag))
        );
        assert_eq!(sim.pages(), 1);
    });
}

#[test]
fn pinned_and_exported_memory_stays() {
    on(Sim::new(), |sim| {
        let pinned = sim.chain().scratch(4).output(1).pin();
        let tag = sim.run(&pinned);
        let private = EagerRequest { is_private: true, ..request(3 * PAGE) };
        let (shared, plain) = (sim.allocate_with(private, 0).unwrap(), sim.allocate(2, 0).unwrap());
        let export = sim.pool.keep_for_export(shared.bytes.start).unwrap();
        assert_eq!((figures(sim, LiveData::Discard), sim.pages()), ([2, 7, 0], 7));
        assert!(sim.holds(pinned.layout().escapes()[0], tag) && sim.is_intact(&shared));
        drop((export, pinned));
        sim.pool.resume().unwrap();
        assert!(sim.is_intact(&shared) && !sim.is_intact(&plain));
        assert_eq!(sim.pool.live_bytes(plain.bytes.start), Ok(plain.bytes));
    });
}

#[test]
fn a_paused_pool_refuses_all_that_needs_memory() {
    on(Sim::new(), |sim| {
        let graph = sim.chain().output(2).back();
        let (output, tag) = (graph.layout().escapes()[0], sim.run(&graph));
        let eager = sim.allocate(2, 0).unwrap();
        assert!(matches!(sim.pool.resume(), Err(Error::Invalid { what: "resume", .. })));
        sim.pool.pause(LiveData::Save).unwrap();
        let refusals = [
            sim.launch_with(&graph, 0, auto_free(), &[]).map(drop),
            graph.upload(queue(0), auto_free(), || Ok(())).map(drop),
            sim.allocate(1, 0).map(drop),
            sim.read(output, 0).map(drop),
            sim.read_eager(&eager, 0).map(drop),
            sim.pool.keep_for_export(output.address).map(drop),
            sim.pool.pause(LiveData::Discard).map(drop),
        ];
        assert_eq!((refusals, sim.pages()), ([const { Err(Error::Paused) }; 7], 0));
        assert_eq!(sim.pool.live_buffer(output.address).map(bytes_of), Ok(bytes_of(output)));
        sim.pool.resume().unwrap();
        assert!(sim.holds(output, tag) && sim.is_intact(&eager));
    });
}

#[test]
fn what_is_freed_destroyed_or_trimmed_meanwhile_does_not_come_back() {
    on(Sim::new(), |sim| {
        let (doomed, idle) = (sim.chain().output(4).back(), sim.chain().scratch(30).back());
        let output = doomed.layout().escapes()[0];
        sim.run(&doomed);
        let [freed, kept] = [16, 16].map(|pages| sim.allocate(pages, 0).unwrap());
        sim.run(&idle);
        sim.pool.pause(LiveData::Save).unwrap();
        drop(doomed);
        sim.pool.free(queue(0), output.address).unwrap();
        sim.release(&freed, 1).unwrap();
        sim.pool.trim().unwrap();
        sim.pool.resume().unwrap();
        assert!(sim.pages() == 16 && sim.is_intact(&kept));
        sim.run(&idle);
    });
}

#[test]
fn a_resume_that_does_not_fit_leaves_the_pool_paused() {
    on(Sim::new(), |sim| {
        let (eager, graph) = (sim.allocate(4, 0).unwrap(), sim.chain().scratch(20).back());
        sim.run(&graph);
        sim.pool.pause(LiveData::Save).unwrap();
        sim.device().capacity = 10 * PAGE;
        assert_eq!(
            sim.pool.resume(),
            Err(Error::OutOfMemory { needed: 24 * PAGE, available: 10 * PAGE })
        );
        // This time it learns of it only halfway.
        sim.device().exaggeration = 100 * PAGE;
        assert!(matches!(sim.pool.resume(), Err(Error::OutOfMemory { .. })));
        sim.device().capacity = 100 * PAGE;
        sim.set_budget(3);
        assert_eq!(
            sim.pool.resume(),
            Err(Error::OutOfMemory { needed: 4 * PAGE, available: 3 * PAGE })
        );
        assert_eq!((sim.pages(), sim.launch(&graph, 0)), (0, Err(Error::Paused)));
        sim.set_budget(10);
        sim.pool.resume().unwrap();
        assert!(sim.pages() == 4 && sim.is_intact(&eager));
    });
}

#[test]
fn an_export_keeps_its_piece_and_no_more() {
    on(Sim::new(), |sim| {
        let mut chain = sim.chain();
        let output = chain.alloc(2 * PAGE).unwrap();
        chain.plan.keep_whole(output.node).unwrap();
        let (relative, graph) = (chain.fork().scratch(9), chain.scratch(6).back());
        sim.run(&graph);
        let (export, frames) = (
            sim.pool.keep_for_export(output.address).unwrap(),
            sim.device().frames(&bytes_of(output)),
        );
        sim.free(output, 0).unwrap();
        assert!(matches!(relative.back_with(Default::default()), Err(Error::Pinned { .. })));
        sim.run(&sim.chain().scratch(8).back());
        drop(graph);
        sim.pool.trim().unwrap();
        assert_eq!(sim.pages(), 2);
        assert_eq!(sim.device().frames(&bytes_of(output)), frames);
        drop(export);
        sim.pool.trim().unwrap();
        assert_eq!(sim.pages(), 0);
    });
}
