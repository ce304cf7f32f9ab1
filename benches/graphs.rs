//! Building, launching and sharing graphs, on the back end that `GRAPHMEM_BENCH_BACKEND` names.

#![allow(missing_docs, reason = "criterion's macro makes a public function")]

#[path = "../src/bin/graphmem/chain.rs"]
mod chain;
mod cold_launch;
#[path = "../kernels/pattern.rs"]
mod pattern;
#[allow(dead_code, reason = "the benchmarks read only traces")]
#[path = "../src/bin/graphmem/recording.rs"]
mod recording;
mod support;

use std::sync::Barrier;
use std::time::{Duration, Instant};

use criterion::{Bencher, BenchmarkId, Criterion, criterion_group, criterion_main};
use graphmem::*;
use support::{Kit, MIB, Workload, models, timed};

/// Runs `round`, which times only part of what it does.
fn partly(bencher: &mut Bencher<'_>, mut round: impl FnMut() -> Result<Duration>) {
    bencher.iter_custom(|rounds| (0..rounds).map(|_| round().unwrap()).sum());
}

fn each_phase(
    criterion: &mut Criterion,
    kit: &Kit,
    name: &str,
    workload: Workload<'_>,
    runs: bool,
) {
    let mut group = criterion.benchmark_group(name);
    group.bench_function("build", |b| b.iter_with_large_drop(|| workload.build(kit).unwrap()));
    group.bench_function("instantiate", |b| {
        partly(b, || {
            let graph = workload.build(kit)?;
            Ok(timed(|| workload.instantiate(&graph))?.0)
        });
    });
    if !runs {
        return;
    }
    group.bench_function("first launch", |b| {
        partly(b, || {
            let exec = workload.exec(kit)?;
            let (time, ()) = timed(|| exec.launch(&kit.stream))?;
            kit.reset(exec).map(|()| time)
        });
    });
    let exec = workload.exec(kit).unwrap();
    let launch = || exec.launch(&kit.stream);
    let wait = || kit.stream.synchronize();
    group.bench_function("warm launch", |b| {
        kit.run(&exec).unwrap();
        partly(b, || timed(launch).and_then(|(time, ())| wait().map(|()| time)));
    });
    group.bench_function("synchronize", |b| {
        partly(b, || launch().and_then(|()| Ok(timed(wait)?.0)))
    });
    kit.reset(exec).unwrap();
}

fn amd_cases(criterion: &mut Criterion) {
    let kit = Kit::from_environment();
    for (name, workload) in Workload::FIVE {
        each_phase(criterion, &kit, name, workload, true);
    }
}

fn model_traces(criterion: &mut Criterion) {
    let kit = Kit::from_environment();
    for (name, trace) in models() {
        // The host takes seconds to write the patterns of a large model.
        let bytes: u64 = trace.rows().iter().map(|row| row.size).sum();
        let runs = kit.device.backend().kind() != BackendKind::Host || bytes < 256 * MIB;
        each_phase(criterion, &kit, &name, Workload::Trace(&(&trace).into()), runs);
    }
    assert!(!kit.saw_corruption().unwrap());
}

/// A live buffer takes the chunks that another maps, and that one's next launch must remap.
fn steal_and_remap(criterion: &mut Criterion) {
    let (kit, mut group) = (Kit::from_environment(), criterion.benchmark_group("steal and remap"));
    for mib in [2, 64] {
        let workload = Workload::Lone(mib * MIB);
        let round = || {
            let victim = workload.exec(&kit)?;
            kit.run(&victim)?;
            let mut graph = Graph::new(&kit.device);
            graph.add_alloc(&[], mib * MIB)?;
            let thief = graph.instantiate()?;
            kit.run(&thief)?;
            assert_eq!(kit.device.pool().counters()?.reserved, mib * MIB, "it must have stolen");
            let (time, ()) = timed(|| victim.launch(&kit.stream))?;
            assert_eq!(kit.device.pool().counters()?.reserved, 2 * mib * MIB);
            kit.reset(thief).and(kit.reset(victim)).map(|()| time)
        };
        group.bench_function(BenchmarkId::new("MiB", mib), |b| partly(b, round));
    }
}

/// A graph that holds memory of its own size and runs nothing, so that only the pool is measured.
fn idle_graph(kit: &Kit, size: u64) -> Result<Exec> {
    let mut graph = Graph::new(&kit.device);
    let (alloc, buffer) = graph.add_alloc(&[], size)?;
    graph.add_free(&[alloc], buffer)?;
    graph.instantiate()
}

fn rotation(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("one launch of graphs in rotation");
    for count in [2, 10, 100] {
        let kit = Kit::from_environment();
        let execs = Vec::from_iter((1..=count).map(|i| idle_graph(&kit, 2 * i * MIB).unwrap()));
        let mut turns = execs.iter().cycle();
        turns.by_ref().take(2 * execs.len()).try_for_each(|exec| kit.run(exec)).unwrap();
        group.bench_function(BenchmarkId::from_parameter(count), |b| {
            b.iter(|| turns.next().unwrap().launch(&kit.stream).unwrap());
        });
    }
}

fn threads(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("one launch on each of several threads");
    for count in [1, 2, 4, 8] {
        let (kit, start) = (Kit::from_environment(), Barrier::new(count));
        let work = |launches: u64| {
            let (stream, exec) = (Stream::new(&kit.device)?, idle_graph(&kit, 2 * MIB)?);
            exec.launch(&stream)?;
            start.wait();
            let began = Instant::now();
            (0..launches).try_for_each(|_| exec.launch(&stream))?;
            stream.synchronize().map(|()| began.elapsed())
        };
        let together = |launches| {
            std::thread::scope(|scope| {
                let threads =
                    Vec::from_iter((0..count).map(|_| scope.spawn(move || work(launches))));
                threads.into_iter().map(|thread| thread.join().unwrap().unwrap()).max().unwrap()
            })
        };
        group.bench_function(BenchmarkId::from_parameter(count), |b| b.iter_custom(together));
    }
}

/// With no work nodes, a launch is the pool's share and nothing else.
fn pools_share(criterion: &mut Criterion) {
    let (kit, mut group) =
        (Kit::from_environment(), criterion.benchmark_group("the pool's share of a warm launch"));
    for count in [10, 100_000] {
        for (name, workload) in
            [("freed", Workload::AllocsThenFrees(count)), ("escaping", Workload::AutoFree(count))]
        {
            let exec = workload.exec(&kit).unwrap();
            kit.run(&exec).unwrap();
            group.bench_function(BenchmarkId::new(name, count), |b| {
                b.iter(|| exec.launch(&kit.stream).unwrap())
            });
            kit.reset(exec).unwrap();
        }
    }
}

/// Stages in which four streams fork, each allocates, sets and frees three buffers, and all join.
fn forked_capture(kit: &Kit, streams: &[Stream; 4], operations: u64) -> Result<Exec> {
    let (event, mut random) = (Event::new(&kit.device), fastrand::Rng::with_seed(1));
    let follow = |waiter: &Stream, other: &Stream| other.record(&event).and(waiter.wait(&event));
    let [origin, forks @ ..] = streams;
    let stage = |_| {
        forks.iter().try_for_each(|fork| follow(fork, origin))?;
        for stream in streams.iter().cycle().take(12) {
            let size = random.u64(1..4 * MIB);
            let buffer = stream.malloc_async(size)?;
            stream.memset(Memset::new(buffer, 0u8, size)).and(stream.free_async(buffer))?;
        }
        forks.iter().try_for_each(|fork| follow(origin, fork))
    };
    origin.capture(|| (0..operations / 36).try_for_each(stage))?.0.instantiate()
}

fn capture(criterion: &mut Criterion) {
    let kit = Kit::from_environment();
    let streams = [(); 4].map(|()| Stream::new(&kit.device).unwrap());
    let mut group = criterion.benchmark_group("capture and instantiate on four streams");
    for operations in [1000, 10_000, 100_000] {
        group.bench_function(BenchmarkId::from_parameter(operations), |b| {
            b.iter(|| forked_capture(&kit, &streams, operations).unwrap());
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(800));
    targets = amd_cases, model_traces, steal_and_remap, cold_launch::beside_live_buffers, rotation,
        threads, pools_share, capture
}
criterion_main!(benches);
