//! The same work captured again and again, for one exec.

use graphmem::*;

use super::serving::{SAMPLE, output, scratch};
use crate::support::{MIB, Rig, auto_free, cases};

cases!(
    a_graph_that_is_captured_again_needs_no_memory_call,
    nor_does_a_small_one_whose_sizes_change,
    nor_one_whose_launches_queue_up,
    two_execs_that_are_updated_in_turn_each_keep_their_mappings,
    a_spare_with_a_live_output_is_left_alone,
    a_spread_exec_that_does_not_fit_runs_on_its_own_layout,
    outputs_that_are_kept_hold_few_spread_execs,
    a_spread_graph_that_is_backed_again_shares_its_mappings,
    under_a_budget_a_spread_graphs_next_exec_is_not_spread,
    an_exec_that_has_fallen_back_shares_its_mappings_too,
    another_graph_never_waits_for_an_exec_that_is_far_ahead,
);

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
            scratch(rig, stream, 8 * random.u64(1..3 * MIB), !round)?;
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

/// Two scratch buffers, one after the other, and an output.
fn sized(rig: &Rig, mib: u64, seed: u64) -> (Graph, Address) {
    rig.capture(|stream| {
        scratch(rig, stream, mib * MIB, !seed)?;
        scratch(rig, stream, 2 * MIB, !seed)?;
        output(rig, stream, SAMPLE, seed)
    })
}

/// An exec that updates have spread over more than 30 MiB, with its graph of 4 MiB.
fn spread_exec(rig: &Rig) -> Result<(Exec, Graph, Address)> {
    let (mut graph, mut buffer) = sized(rig, 30, 0);
    let mut exec = graph.instantiate_with(auto_free())?;
    for mib in [32, 34, 36, 38, 40, 4] {
        rig.run(&exec)?;
        rig.device.free(buffer)?;
        rig.device.synchronize()?;
        (graph, buffer) = sized(rig, mib, 0);
        exec.update(&graph)?;
    }
    assert!(exec.layout().footprint_bytes() > 30 * MIB);
    Ok((exec, graph, buffer))
}

fn a_spread_exec_that_does_not_fit_runs_on_its_own_layout(rig: &Rig) -> Result<()> {
    let (exec, graph, buffer) = spread_exec(rig)?;
    let (pool, layout) = (rig.device.pool(), graph.layout()?);
    pool.set_options(pool.options().budget(layout.footprint_bytes()))?;
    rig.run(&exec)?;
    assert_eq!((exec.layout(), rig.physical()), (&layout, layout.footprint_bytes()));
    assert!(rig.holds(buffer, SAMPLE, 0));
    Ok(())
}

fn outputs_that_are_kept_hold_few_spread_execs(rig: &Rig) -> Result<()> {
    let (mut exec, mut kept) = (spread_exec(rig)?.0, Vec::new());
    for seed in 1..=40 {
        let (graph, buffer) = sized(rig, 20 + seed % 7 * 2, seed);
        exec.update(&graph)?;
        rig.run(&exec)?;
        match seed % 4 {
            0 => kept.push((buffer, seed)),
            _ => rig.device.free(buffer)?,
        }
    }
    assert!(kept.iter().all(|&(buffer, seed)| rig.holds(buffer, SAMPLE, seed)));
    rig.trim();
    assert!(rig.physical() <= (64 + 9 * 2) * MIB, "{} MiB", rig.physical() / MIB);
    Ok(())
}

fn a_spread_graph_that_is_backed_again_shares_its_mappings(rig: &Rig) -> Result<()> {
    let (mut exec, graph, _) = spread_exec(rig)?;
    let second = graph.instantiate_with(auto_free())?;
    let step = |_| {
        exec.update(&graph)?;
        rig.run(&exec).and_then(|()| rig.run(&second))
    };
    assert_eq!(calls_once_warm(rig, 1, step)?, 0);
    Ok(())
}

fn under_a_budget_a_spread_graphs_next_exec_is_not_spread(rig: &Rig) -> Result<()> {
    let (exec, graph, _) = spread_exec(rig)?;
    let pool = rig.device.pool();
    pool.set_options(pool.options().budget(48 * MIB))?;
    let second = graph.instantiate_with(auto_free())?;
    drop(exec);
    rig.run(&second)?;
    assert_eq!(second.layout(), &graph.layout()?);
    rig.run(&sized(rig, 32, 1).0.instantiate()?)
}

fn an_exec_that_has_fallen_back_shares_its_mappings_too(rig: &Rig) -> Result<()> {
    let (exec, graph, _) = spread_exec(rig)?;
    let pool = rig.device.pool();
    pool.set_options(pool.options().budget(graph.layout()?.footprint_bytes()))?;
    rig.run(&exec)?;
    pool.set_options(pool.options().budget(u64::MAX))?;
    let second = graph.instantiate_with(auto_free())?;
    assert_eq!(calls_once_warm(rig, 1, |_| rig.run(&exec).and_then(|()| rig.run(&second)))?, 0);
    Ok(())
}

fn another_graph_never_waits_for_an_exec_that_is_far_ahead(rig: &Rig) -> Result<()> {
    if rig.device.backend().kind() == BackendKind::Hip {
        // ROCm's map waits for some streams, so none can be held up meanwhile.
        return a_spare_with_a_live_output_is_left_alone(rig);
    }
    let (mut exec, gate, other) =
        (many_buffers(rig, 0, 1).instantiate()?, rig.gate(), rig.new_stream());
    rig.run(&exec)?;
    gate.hold(&rig.stream);
    for round in 0..8 {
        exec.update(&many_buffers(rig, round, 1))?;
        exec.launch(&rig.stream)?;
    }
    many_buffers(rig, 0, 3).instantiate()?.launch(&other)?;
    other.synchronize()?;
    assert!(!rig.stream.is_idle()?);
    gate.open();
    Ok(())
}
