//! What servers run: many graphs with outputs, and the same work captured again and again.

use graphmem::backend::Call;
use graphmem::*;

use crate::support::{MIB, Rig, auto_free, cases, run};

cases!(
    outputs_that_are_freed_in_turn_take_the_largest,
    piecewise_graphs_take_the_memory_of_one_and_never_wait_once_warm,
    small_outputs_of_many_graphs_share_pages,
    a_graph_that_is_captured_again_needs_no_memory_call,
    nor_does_a_small_one_whose_sizes_change,
    nor_one_whose_launches_queue_up,
    two_execs_that_are_updated_in_turn_each_keep_their_mappings,
    a_spare_with_a_live_output_is_left_alone,
);

/// Patterns cover only this much of a buffer, or the host would take minutes.
const SAMPLE: u64 = 4096;

fn scratch(rig: &Rig, stream: &Stream, size: u64, seed: u64) -> Result<()> {
    let buffer = stream.malloc_async(size)?;
    let sample = size.min(SAMPLE);
    let end = buffer + (size - sample);
    stream.launch_kernel(rig.write(end, sample, seed))?;
    stream.launch_kernel(rig.check(end, sample, seed))?;
    stream.free_async(buffer)
}

fn output(rig: &Rig, stream: &Stream, size: u64, seed: u64) -> Result<Address> {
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

fn many_buffers(rig: &Rig, seed: u64, first_mib: u64) -> Graph {
    let size = |index: u64| (first_mib + index * 5 % 8) * MIB;
    rig.capture(|stream| (0..32).try_for_each(|it| scratch(rig, stream, size(it), seed + it))).0
}

/// The memory calls that `step` makes in 50 rounds, after `warm_up` rounds.
fn calls_once_warm(
    rig: &Rig,
    warm_up: u64,
    mut step: impl FnMut(u64) -> Result<()>,
) -> Result<u64> {
    (0..warm_up).try_for_each(&mut step)?;
    let calls = rig.memory_calls();
    (warm_up..warm_up + 50).try_for_each(step)?;
    Ok(rig.memory_calls() - calls)
}

fn a_graph_that_is_captured_again_needs_no_memory_call(rig: &Rig) -> Result<()> {
    let mut exec = many_buffers(rig, 0, 1).instantiate()?;
    let step = |round| exec.update(&many_buffers(rig, round, 1)).and_then(|()| rig.run(&exec));
    assert_eq!(calls_once_warm(rig, 4, step)?, 0);
    assert_eq!(rig.physical(), many_buffers(rig, 0, 1).layout()?.footprint_bytes());
    drop(exec);
    rig.trim();
    assert_eq!(rig.counters().address_space, 0);
    Ok(())
}

fn nor_does_a_small_one_whose_sizes_change(rig: &Rig) -> Result<()> {
    // The sizes repeat, so that each set of addresses has seen the largest by the end of the warm-up.
    let capture = |round: u64| {
        let mut random = fastrand::Rng::with_seed(round % 7);
        rig.capture(|stream| {
            scratch(rig, stream, 4 * random.u64(1..6 * MIB), !round)?;
            output(rig, stream, SAMPLE + random.u64(..3 * MIB), round)
        })
    };
    let mut exec = capture(0).0.instantiate()?;
    let step = |round| {
        let (graph, buffer) = capture(round);
        exec.update(&graph)?;
        exec.launch(&rig.stream)?;
        rig.check_and_free(&rig.stream, buffer, SAMPLE, round)?;
        rig.stream.synchronize()
    };
    assert_eq!(calls_once_warm(rig, 50, step)?, 0);
    // On ROCm it lies in one chunk, so the one that it has outgrown is left until a trim.
    let copies = if rig.device.backend().kind() == BackendKind::Hip { 2 } else { 1 };
    assert!(rig.counters().peak_reserved <= copies * 28 * MIB, "{:?}", rig.counters());
    Ok(())
}

fn nor_one_whose_launches_queue_up(rig: &Rig) -> Result<()> {
    if rig.device.backend().kind() == BackendKind::Hip {
        // ROCm's map waits for some streams, so none can be held up meanwhile.
        return a_graph_that_is_captured_again_needs_no_memory_call(rig);
    }
    let (mut exec, gate) = (many_buffers(rig, 0, 1).instantiate()?, rig.gate());
    rig.run(&exec)?;
    gate.hold(&rig.stream);
    let step =
        |round| exec.update(&many_buffers(rig, round, 1)).and_then(|()| exec.launch(&rig.stream));
    let calls = calls_once_warm(rig, 8, step);
    gate.open();
    assert_eq!((calls?, rig.physical()), (0, many_buffers(rig, 0, 1).layout()?.footprint_bytes()));
    Ok(())
}

fn two_execs_that_are_updated_in_turn_each_keep_their_mappings(rig: &Rig) -> Result<()> {
    let mut execs = [1, 20].map(|mib| (many_buffers(rig, 0, mib).instantiate().unwrap(), mib));
    let step = |round: u64| {
        let (exec, mib) = &mut execs[round as usize % 2];
        exec.update(&many_buffers(rig, round, *mib)).and_then(|()| rig.run(exec))
    };
    assert_eq!(calls_once_warm(rig, 12, step)?, 0);
    assert_eq!(rig.physical(), 28 * MIB);
    Ok(())
}

fn a_spare_with_a_live_output_is_left_alone(rig: &Rig) -> Result<()> {
    let (mut exec, mut outputs) = (rig.output_graph(MIB, 0).0.instantiate()?, Vec::new());
    for seed in 1..=12 {
        let (graph, buffer) = rig.output_graph(MIB, seed);
        exec.update(&graph)?;
        rig.run(&exec)?;
        outputs.push((buffer, seed));
    }
    assert!(outputs.into_iter().all(|(buffer, seed)| rig.holds(buffer, MIB, seed)));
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
