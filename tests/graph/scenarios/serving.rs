//! What servers run: many graphs with outputs.

use graphmem::backend::Call;
use graphmem::*;

use crate::support::{MIB, Rig, auto_free, cases, run};

cases!(
    outputs_that_are_freed_in_turn_take_the_largest,
    piecewise_graphs_take_the_memory_of_one_and_never_wait_once_warm,
    small_outputs_of_many_graphs_share_pages,
);

/// Patterns cover only this much of a buffer, or the host would take minutes.
pub(super) const SAMPLE: u64 = 4096;

pub(super) fn scratch(rig: &Rig, stream: &Stream, size: u64, seed: u64) -> Result<()> {
    let buffer = stream.malloc_async(size)?;
    let sample = size.min(SAMPLE);
    // The pattern is in words of eight bytes.
    let end = buffer + (size - sample) / 8 * 8;
    stream.launch_kernel(rig.write(end, sample, seed))?;
    stream.launch_kernel(rig.check(end, sample, seed))?;
    stream.free_async(buffer)
}

pub(super) fn output(rig: &Rig, stream: &Stream, size: u64, seed: u64) -> Result<Address> {
    let buffer = stream.malloc_async(size)?;
    stream.launch_kernel(rig.write(buffer, size.min(SAMPLE), seed)).map(|()| buffer)
}

fn outputs_that_are_freed_in_turn_take_the_largest(rig: &Rig) -> Result<()> {
    let (ascending, mut shuffled) = (Vec::from_iter(1..=16u64), Vec::from_iter(1..=16));
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    for order in [ascending.iter().rev().copied().collect(), ascending, shuffled] {
        let mut graphs = Vec::new();
        for &i in &order {
            // On ROCm an output lies in one chunk, which only outputs of its size can share.
            let is_hip = rig.device.backend().kind() == BackendKind::Hip;
            let size = if is_hip { 1024 * MIB } else { 64 * i * MIB };
            let (graph, buffer) = rig.capture(|stream| output(rig, stream, size, i));
            graphs.push((graph.instantiate_with(auto_free())?, buffer, i));
        }
        for (exec, buffer, seed) in graphs.iter().cycle().take(48) {
            exec.launch(&rig.stream)?;
            rig.check_and_free(&rig.stream, *buffer, SAMPLE, *seed)?;
        }
        rig.stream.synchronize()?;
        assert_eq!((rig.physical(), rig.counters().peak_reserved), (1024 * MIB, 1024 * MIB));
        drop(graphs);
        rig.trim();
    }
    Ok(())
}

fn piecewise_graphs_take_the_memory_of_one_and_never_wait_once_warm(rig: &Rig) -> Result<()> {
    let (mut execs, mut last) = (Vec::new(), None);
    for seed in 1..=33 {
        let (graph, made) = rig.capture(|stream| {
            let made = output(rig, stream, 256 * MIB, seed)?;
            scratch(rig, stream, 512 * MIB, !seed)?;
            last.map_or(Ok(()), |input| rig.check_and_free(stream, input, SAMPLE, seed - 1))?;
            Ok(made)
        });
        execs.push(graph.instantiate_with(auto_free())?);
        last = Some(made);
    }
    let round = || {
        execs.iter().try_for_each(|exec| exec.launch(&rig.stream))?;
        rig.check_and_free(&rig.stream, last.unwrap(), SAMPLE, 33)
    };
    round()?;
    // A launch that waited would never return.
    let (gate, calls) = (rig.gate(), rig.memory_calls());
    gate.hold(&rig.stream);
    round()?;
    round()?;
    gate.open();
    assert_eq!((rig.memory_calls(), rig.physical()), (calls, 1024 * MIB));
    Ok(())
}

fn small_outputs_of_many_graphs_share_pages(rig: &Rig) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    for (largest, most_mib) in [(4096, 24), (100_000, 72)] {
        let mut graphs = Vec::new();
        for seed in 0..400 {
            let size = random.u64(largest / 2..=largest) / 4 * 4;
            let (graph, buffer) = rig.capture(|stream| {
                scratch(rig, stream, 1000, !seed)?;
                scratch(rig, stream, 3 * MIB + 4, !seed)?;
                let buffer = rig.alloc_and_write(stream, size, seed)?;
                scratch(rig, stream, 8 * MIB, !seed).map(|()| buffer)
            });
            graphs.push((graph.instantiate_with(auto_free())?, buffer, size, seed));
        }
        for _ in 0..2 {
            random.shuffle(&mut graphs);
            graphs.iter().try_for_each(|(exec, ..)| exec.launch(&rig.stream))?;
        }
        assert!(rig.physical() <= most_mib * MIB, "{} MiB", rig.physical() / MIB);
        for (_, buffer, size, seed) in graphs {
            rig.check_and_free(&rig.stream, buffer, size, seed)?;
        }
        rig.stream.synchronize()?;
        rig.trim();
        assert_eq!(rig.physical(), 0);
    }
    Ok(())
}

#[test]
fn many_small_graphs_take_few_addresses() {
    run(&Backend::open(BackendKind::Host, 0).unwrap(), |rig| {
        let graphs = Vec::from_iter((0..2000).map(|seed| rig.scratch_graph(4096, seed).0));
        assert!(rig.counters().address_space < 32 * 1024 * MIB);
        rig.run(&graphs[1999].instantiate()?)
    });
}

#[test]
fn a_refused_reservation_is_tried_again_smaller() {
    let refusals = parking_lot::Mutex::new(0..2);
    let backend = Backend::open(BackendKind::Host, 0).unwrap().intercept(move |call| {
        if call == Call::Reserve && refusals.lock().next().is_some() {
            return Err(Error::OutOfMemory { needed: 1, available: 0 });
        }
        Ok(())
    });
    run(&backend, |rig| {
        let (graph, _) = rig.scratch_graph(3 * MIB, 1);
        assert_eq!(rig.counters().address_space, 8 * MIB);
        rig.run(&graph.instantiate()?)
    });
}

#[test]
fn a_row_of_outputs_fits_where_addresses_are_given_sparingly() {
    run(&Backend::open(BackendKind::Host, 0).unwrap(), |rig| {
        let _others = Vec::from_iter((0..100).map(|seed| rig.scratch_graph(4096, seed).0));
        let (mut random, size) = (fastrand::Rng::with_seed(1), 700 * 1024);
        let (graph, outputs) = rig.capture(|stream| {
            let step = |seed| {
                let temporary = stream.malloc_async(random.u64(MIB..6 * MIB))?;
                let made = output(rig, stream, size, seed)?;
                stream.free_async(temporary).map(|()| made)
            };
            (0..600).map(step).collect::<Result<Vec<_>>>()
        });
        rig.run(&graph.instantiate()?)?;
        assert!((0..).zip(outputs).all(|(seed, buffer)| rig.holds(buffer, SAMPLE, seed)));
        assert!(rig.physical() <= 600 * size * 105 / 100 + 12 * MIB);
        Ok(())
    });
}
