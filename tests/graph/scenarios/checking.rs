//! The checking mode finds stray writes and names their buffers, and finds none in sound programs.

use graphmem::pool::LiveData;
use graphmem::*;

use crate::support::{MIB, Rig, auto_free, cases, invalid, refused};

cases!(
    a_launch_reports_writes_on_either_side_of_a_buffer,
    a_kernel_must_lie_within_the_life_of_a_buffer_that_it_names,
    a_write_after_a_free_is_found_even_through_a_plain_number,
    later_overruns_of_outputs_and_eager_buffers_are_reported_once,
    a_graph_that_writes_to_a_freed_eager_buffer_is_reported,
    a_freed_buffer_is_refused_as_it_is_with_no_checking,
    a_kernel_may_name_a_buffers_end_but_not_another_graphs_scratch,
    freed_buffers_give_way_to_uploads_trims_and_pauses,
    an_importer_keeps_a_freed_buffers_data,
    a_sound_program_passes_through_steals_pauses_and_a_budget,
);

fn checking(rig: &Rig, case: impl FnOnce(&Rig) -> Result<()>) -> Result<()> {
    rig.with(DeviceOptions::new().checking(true), case)
}

#[track_caller]
fn found<T: std::fmt::Debug>(outcome: Result<T>, words: &[&str]) -> Error {
    refused(outcome, hip_code::ILLEGAL_ADDRESS, words)
}

/// Fills words at an address that the library cannot tell from any other number.
fn fill_unseen(rig: &Rig, address: u64, words: u64) -> KernelCall {
    let kernel = rig.module().kernel("fill").unwrap();
    // SAFETY: each case names memory that the checking mode keeps mapped.
    unsafe { kernel.call(words.div_ceil(256) as u32, 256, &[&address, &words, &7u32]) }
}

fn a_launch_reports_writes_on_either_side_of_a_buffer(rig: &Rig) -> Result<()> {
    checking(rig, |rig| {
        let faults = [
            (1000, 0, 254, "overrun: bytes 1000 to 1015"),
            (1001, 0, 251, "overrun: bytes 1001 to 1003"),
            (2 * MIB, 0, MIB / 2 + 1, "overrun: bytes 2097152 to 2097155"),
            (1000, 0, 2000, "overrun: bytes 1000 to 5095"),
            (1000, 8, 4, "underrun: bytes -8 to -1"),
        ];
        for (size, below, words, finding) in faults {
            let (graph, buffer) = rig.capture(|stream| {
                let before = rig.alloc_and_write(stream, 4096, 1)?;
                let buffer = stream.malloc_async(Alloc::new(size).label("logits"))?;
                let after = stream.malloc_async(MIB)?;
                stream.launch_kernel(fill_unseen(rig, buffer.0 - below, words))?;
                [before, buffer, after].into_iter().try_for_each(|it| stream.free_async(it))?;
                Ok(buffer)
            });
            let exec = graph.instantiate()?;
            for _ in 0..2 {
                let error = found(exec.launch(&rig.stream), &[finding, "\"logits\"", "number 1"]);
                assert!(matches!(error, Error::Corrupted { address, .. } if address == buffer.0));
            }
        }
        Ok(())
    })
}

fn a_kernel_must_lie_within_the_life_of_a_buffer_that_it_names(rig: &Rig) -> Result<()> {
    let unordered = |rig: &Rig| {
        let mut graph = Graph::new(&rig.device);
        let (alloc, buffer) = graph.add_alloc(&[], 1000)?;
        let kernel = graph.add_kernel(&[alloc], rig.fill(buffer + 8, 4, 1))?;
        let free = graph.add_free(&[alloc], buffer)?;
        Ok::<_, Error>((graph, kernel, free))
    };
    unordered(rig)?.0.instantiate()?;
    checking(rig, |rig| {
        let (mut graph, kernel, free) = unordered(rig)?;
        invalid(graph.instantiate(), &["may run after", "1000-byte buffer", &kernel.to_string()]);
        graph.add_edge(kernel, free)?;
        rig.run(&graph.instantiate()?)?;

        let (_producer, output) = rig.output_graph(MIB, 1);
        let (consumer, ()) = rig.capture(|stream| stream.launch_kernel(rig.fill(output, 4, 1)));
        invalid(consumer.instantiate()?.launch(&rig.stream), &["not live"]);
        invalid(rig.stream.launch_kernel(rig.fill(output, 4, 1)), &["not live"]);
        Ok(())
    })
}

fn a_write_after_a_free_is_found_even_through_a_plain_number(rig: &Rig) -> Result<()> {
    checking(rig, |rig| {
        let (graph, ()) = rig.capture(|stream| {
            let buffer = stream.malloc_async(Alloc::new(9 * MIB).label("scratch"))?;
            stream.free_async(buffer)?;
            let next = rig.alloc_and_write(stream, 9 * MIB, 1)?;
            stream.launch_kernel(fill_unseen(rig, buffer.0 + 5 * MIB, 2))?;
            rig.check_and_free(stream, next, 9 * MIB, 1)
        });
        let finding = "use after free: bytes 5242880 to 5242887";
        found(graph.instantiate()?.launch(&rig.stream), &[finding, "scratch"]);
        Ok(())
    })
}

fn later_overruns_of_outputs_and_eager_buffers_are_reported_once(rig: &Rig) -> Result<()> {
    checking(rig, |rig| {
        let (graph, output) = rig.output_graph(1000, 1);
        let exec = graph.instantiate()?;
        rig.run(&exec)?;
        for buffer in [output, rig.stream.malloc_eager(1000)?] {
            let words = ["overrun: bytes 1000 to 1015", &buffer.to_string()];
            assert_eq!(rig.device.extent(buffer)?.size, 1000);
            rig.stream.launch_kernel(rig.fill(buffer, 254, 7))?;
            found(rig.stream.synchronize(), &words);
            rig.stream.synchronize()?;

            rig.stream.launch_kernel(rig.fill(buffer, 254, 7))?;
            found(rig.stream.free_async(buffer), &words);
            rig.stream.free_async(buffer)?;

            rig.stream.launch_kernel(fill_unseen(rig, buffer.0, 1))?;
            found(rig.device.synchronize(), &["use after free: bytes 0 to 3"]);
        }

        rig.run(&exec)?;
        let (consumer, ()) = rig.capture(|stream| {
            stream.launch_kernel(rig.fill(output, 254, 7))?;
            stream.free_async(output)
        });
        found(consumer.instantiate()?.launch(&rig.stream), &["overrun: bytes 1000 to 1015"]);
        Ok(())
    })
}

fn a_graph_that_writes_to_a_freed_eager_buffer_is_reported(rig: &Rig) -> Result<()> {
    checking(rig, |rig| {
        let input = rig.stream.malloc_eager(Alloc::new(4096).label("input"))?;
        let (graph, ()) = rig.capture(|stream| stream.launch_kernel(fill_unseen(rig, input.0, 4)));
        let exec = graph.instantiate()?;
        rig.run(&exec)?;
        rig.stream.free_async(input)?;
        let next = rig.stream.malloc_eager(4096)?;
        found(exec.launch(&rig.stream), &["use after free", "\"input\""]);
        rig.stream.free_async(next)
    })
}

fn a_freed_buffer_is_refused_as_it_is_with_no_checking(rig: &Rig) -> Result<()> {
    checking(rig, |rig| {
        let neighbour = rig.stream.malloc_eager(8)?;
        let buffer = rig.stream.malloc_eager(4096)?;
        invalid(rig.stream.memset(Memset::new(buffer, 0u8, 4097)), &["past the end"]);
        rig.stream.free_async(buffer)?;
        invalid(rig.stream.memset(Memset::new(buffer, 0u8, 8)), &["not live"]);
        invalid(rig.stream.launch_kernel(rig.fill(buffer, 4, 1)), &["not live"]);
        invalid(rig.stream.free_async(buffer), &["not live"]);
        rig.stream.free_async(neighbour)
    })
}

fn a_sound_program_passes_through_steals_pauses_and_a_budget(rig: &Rig) -> Result<()> {
    checking(rig, |rig| {
        let pool = rig.device.pool();
        pool.set_options(pool.options().budget(64 * MIB))?;
        let scratch = rig.scratch_graph(20 * MIB, 1).0.instantiate()?;
        let (graph, output) = rig.output_graph(2 * MIB - 512, 2);
        let producer = graph.instantiate_with(auto_free())?;
        let weights = rig.stream.malloc_eager(Alloc::new(1000).whole())?;
        for (seed, live_data) in [LiveData::Save, LiveData::Discard].into_iter().enumerate() {
            for _ in 0..3 {
                rig.run(&producer)?;
                rig.run(&scratch)?;
                let buffer = rig.stream.malloc_eager(6 * MIB)?;
                rig.stream.launch_kernel(rig.write(buffer, 6 * MIB, seed as u64))?;
                rig.check_and_free(&rig.stream, buffer, 6 * MIB, seed as u64)?;
                assert!(rig.holds(output, 2 * MIB - 512, 2));
            }
            pool.pause(live_data)?;
            rig.device.synchronize()?;
            pool.resume()?;
            rig.stream.free_async(output)?;
        }
        for _ in 0..10 {
            rig.stream.free_async(rig.stream.malloc_eager(20 * MIB)?)?;
        }
        rig.run(&scratch)?;
        rig.stream.free_async(weights)
    })
}

fn a_kernel_may_name_a_buffers_end_but_not_another_graphs_scratch(rig: &Rig) -> Result<()> {
    checking(rig, |rig| {
        // SAFETY: it fills no words.
        let naming = |at: Address| unsafe {
            rig.module().kernel("fill").unwrap().call(1, 1, &[&at, &0u64, &7u32])
        };
        for alloc in [Alloc::new(1000), Alloc::new(1000).whole()] {
            let buffer = rig.stream.malloc_eager(alloc)?;
            rig.stream.launch_kernel(naming(buffer + 1000))?;
            rig.stream.free_async(buffer)?;
        }
        let (graph, scratch) = rig.scratch_graph(MIB, 1);
        rig.run(&graph.instantiate()?)?;
        invalid(rig.stream.launch_kernel(naming(scratch)), &[&scratch.to_string()]);
        invalid(Graph::new(&rig.device).add_kernel(&[], naming(scratch)), &[&scratch.to_string()]);
        Ok(())
    })
}

fn freed_buffers_give_way_to_uploads_trims_and_pauses(rig: &Rig) -> Result<()> {
    checking(rig, |rig| {
        let (pool, free_some) =
            (rig.device.pool(), || rig.stream.free_async(rig.stream.malloc_eager(50 * MIB)?));
        pool.set_options(pool.options().budget(64 * MIB))?;
        free_some()?;
        let graph = rig.scratch_graph(30 * MIB, 1).0;
        let exec = graph.instantiate()?;
        exec.upload(&rig.stream)?;
        assert_eq!(graph.layout()?.footprint_bytes(), exec.layout().footprint_bytes());
        free_some()?;
        rig.trim();
        assert_eq!(rig.counters().reserved, 0);

        let buffer = rig.stream.malloc_eager(1000)?;
        free_some()?;
        assert!(pool.pause(LiveData::Save)?.saved < MIB);
        pool.resume()?;
        rig.stream.launch_kernel(rig.fill(buffer, 254, 7))?;
        found(rig.stream.synchronize(), &["overrun: bytes 1000 to 1015"]);
        rig.stream.free_async(buffer)
    })
}

fn an_importer_keeps_a_freed_buffers_data(rig: &Rig) -> Result<()> {
    checking(rig, |rig| {
        let buffer = rig.stream.malloc_eager(Alloc::new(MIB).whole())?;
        rig.stream.launch_kernel(rig.write(buffer, MIB, 1))?;
        let export = rig.device.pool().export(buffer.0)?;
        let import = rig.device.pool().import(&export)?;
        rig.stream.free_async(buffer)?;
        assert!(rig.holds(Address(import.address()), MIB, 1));
        invalid(rig.device.pool().export(buffer.0), &["not live"]);
        Ok(())
    })
}
