//! Eager buffers and graphs, on the same memory.

use graphmem::pool::HolderKind;
use graphmem::*;

use super::serving::{SAMPLE, scratch};
use crate::support::{MIB, Rig, auto_free, cases, invalid, refused};

cases!(
    a_graph_and_eager_work_fit_in_a_budget_that_has_room_for_one,
    an_eager_buffer_on_a_graphs_idle_pages_outlasts_its_launch,
    a_buffer_that_changes_streams_is_not_reused_early,
    any_memset_or_copy_may_name_an_eager_buffer,
    in_a_capture_it_is_an_alloc_node,
    bad_calls_are_refused,
    running_out_names_the_largest_holders,
);

fn set_budget(rig: &Rig, bytes: u64) -> Result<()> {
    let pool = rig.device.pool();
    pool.set_options(pool.options().budget(bytes))
}

fn eager(rig: &Rig, stream: &Stream, size: u64, seed: u64) -> Result<Address> {
    let buffer = stream.malloc_eager(size)?;
    stream.launch_kernel(rig.write(buffer, size, seed)).map(|()| buffer)
}

fn a_graph_and_eager_work_fit_in_a_budget_that_has_room_for_one(rig: &Rig) -> Result<()> {
    // A quarter of the size where a processor stands in for the device.
    let unit = if rig.device.backend().kind() == BackendKind::Cuda { MIB } else { MIB / 4 };
    set_budget(rig, 2100 * unit)?;
    let (graph, weights) = rig.capture(|stream| {
        let weights = rig.alloc_and_write(stream, 2 * MIB, 1)?;
        scratch(rig, stream, 2048 * unit, 2).map(|()| weights)
    });
    let (exec, mut calls) = (graph.instantiate_with(auto_free())?, Vec::new());
    exec.launch(&rig.stream)?;
    for round in 0..6 {
        let buffer = rig.stream.malloc_eager(1536 * unit)?;
        let samples = [buffer, buffer + 700 * unit, buffer + (1536 * unit - SAMPLE)];
        for work in [Rig::write, Rig::check] {
            samples
                .iter()
                .try_for_each(|&at| rig.stream.launch_kernel(work(rig, at, SAMPLE, round)))?;
        }
        rig.stream.free_async(buffer)?;
        rig.stream.launch_kernel(rig.check(weights, 2 * MIB, 1))?;
        exec.launch(&rig.stream)?;
        calls.push(rig.memory_calls());
    }
    assert_eq!(calls[2], calls[5], "{calls:?}");
    assert!(rig.counters().peak_reserved <= 2100 * unit);
    Ok(())
}

fn an_eager_buffer_on_a_graphs_idle_pages_outlasts_its_launch(rig: &Rig) -> Result<()> {
    let exec = rig.scratch_graph(64 * MIB, 1).0.instantiate()?;
    rig.run(&exec)?;
    let buffer = eager(rig, &rig.stream, 24 * MIB, 2)?;
    assert!(rig.physical() <= 64 * MIB);
    rig.run(&exec)?;
    assert!(rig.holds(buffer, 24 * MIB, 2));
    assert_eq!(rig.physical(), 88 * MIB);
    Ok(())
}

fn a_buffer_that_changes_streams_is_not_reused_early(rig: &Rig) -> Result<()> {
    const SIZE: u64 = 16 * MIB;
    let [maker, user, third] = [(); 3].map(|()| rig.new_stream());
    let (exec, made) = (rig.scratch_graph(SIZE, 1).0.instantiate()?, Event::new(&rig.device));
    // With room for only one of them, the graph can have no other pages.
    set_budget(rig, SIZE)?;
    for seed in 2..12 {
        let buffer = eager(rig, &maker, SIZE, seed)?;
        maker.record(&made)?;
        user.wait(&made)?;
        user.launch_host_fn(HostFn::new(|| {
            std::thread::sleep(std::time::Duration::from_millis(5))
        }))?;
        rig.check_and_free(&user, buffer, SIZE, seed)?;
        exec.launch(&third)?;
    }
    Ok(())
}

fn any_memset_or_copy_may_name_an_eager_buffer(rig: &Rig) -> Result<()> {
    // Memory that was cut up for smaller buffers, and then more than one span.
    let small = [(); 4].map(|()| rig.stream.malloc_eager(3 * MIB).unwrap());
    small.into_iter().try_for_each(|buffer| rig.stream.free_async(buffer))?;
    let (size, words) = (70 * MIB, 70 * MIB / 4);
    let (buffer, answer) = (rig.stream.malloc_eager(size)?, rig.device.alloc_host::<u32>(1)?);
    let extent = rig.device.extent(buffer + 5)?;
    assert_eq!((extent.start, extent.size, extent.class), (buffer, size, MemoryClass::Eager));
    rig.stream.memset(Memset::new(buffer, 7u32, words))?;
    assert_eq!(rig.stream.read::<u32>(buffer + (size - 4), 1)?, [7]);
    invalid(rig.stream.memset(Memset::new(buffer, 7u32, words + 1)), &["past the end"]);

    let (graph, ()) = rig.capture(|stream| {
        stream.memset(Memset::new(buffer, 8u32, words))?;
        stream.memcpy(Memcpy::new(answer.address(), buffer + (size - 4), 4))
    });
    let exec = graph.instantiate()?;
    rig.run(&exec)?;
    assert_eq!(answer.to_vec()?, [8]);
    rig.device.free(buffer)?;
    invalid(exec.launch(&rig.stream), &["not live"]);
    Ok(())
}

fn in_a_capture_it_is_an_alloc_node(rig: &Rig) -> Result<()> {
    let (graph, ()) = rig.capture(|stream| {
        let buffer = eager(rig, stream, 4 * MIB, 1)?;
        rig.check_and_free(stream, buffer, 4 * MIB, 1)
    });
    assert_eq!((graph.layout()?.footprint_bytes(), rig.physical()), (4 * MIB, 0));
    rig.run(&graph.instantiate()?)
}

fn bad_calls_are_refused(rig: &Rig) -> Result<()> {
    let (live, freed) = (eager(rig, &rig.stream, 4096, 1)?, rig.stream.malloc_eager(4096)?);
    rig.stream.free_async(freed)?;
    invalid(rig.stream.free_async(freed), &["freed already"]);
    invalid(rig.stream.free_async(live + 512), &["not the address of any buffer"]);
    invalid(Graph::new(&rig.device).add_free(&[], live), &["not a graph's buffer"]);
    refused(rig.stream.malloc_eager(Alloc::new(8).peer(99)), hip_code::INVALID_DEVICE, &["99"]);
    refused(rig.stream.malloc_eager(1 << 43), hip_code::OUT_OF_MEMORY, &[]);
    rig.with(DeviceOptions::new(), |other| {
        invalid(other.stream.free_async(live), &["on this device"]);
        Ok(())
    })?;
    let empty = rig.stream.malloc_eager(0)?;
    assert_eq!((empty, rig.stream.free_async(empty)), (Address(0), Ok(())));
    assert!(rig.holds(live, 4096, 1));
    Ok(())
}

fn running_out_names_the_largest_holders(rig: &Rig) -> Result<()> {
    set_budget(rig, 38 * MIB)?;
    let (graph, _) =
        rig.capture(|stream| stream.malloc_async(Alloc::new(10 * MIB).label("logits")));
    rig.run(&graph.instantiate()?)?;
    rig.stream.malloc_eager(Alloc::new(20 * MIB).label("kv \"cache\"\n"))?;
    let names = [r#"the buffer "kv \"cache\"\n" at"#, "(20971520 bytes), the buffer \"logits\" at"];
    let launch = rig.scratch_graph(12 * MIB, 1).0.instantiate()?.launch(&rig.stream);
    for outcome in [launch, rig.stream.malloc_eager(14 * MIB).map(drop)] {
        let error = refused(outcome, hip_code::OUT_OF_MEMORY, &names);
        assert!(matches!(error, Error::OutOfMemory { available, .. } if available == 8 * MIB));
    }
    let report = rig.device.pool().report()?;
    assert!(
        report
            .iter()
            .any(|it| it.kind == HolderKind::Graph && it.label.as_deref() == Some("logits"))
    );
    assert_eq!(report.iter().map(|it| it.bytes).sum::<u64>(), rig.physical());
    Ok(())
}
