//! Eight threads launch random graphs on eight streams, with eager buffers, trims and pauses, under a tight budget.
//!
//! `GRAPHMEM_STRESS_LAUNCHES` sets the number of launches in all. Every buffer's pattern is checked.

mod random_graph;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::random_graph::{MOST_PAGES, RandomGraph};
use crate::support::{Rig, on_gpu, run};
use fastrand::Rng;
use graphmem::backend::HostOptions;
use graphmem::pool::{LiveData, PoolOptions};
use graphmem::*;
use parking_lot::RwLock;

const THREADS: u64 = 8;
const GRAPHS_PER_THREAD: usize = 4;
/// All threads together want over twice this.
const BUDGET_PAGES: u64 = MOST_PAGES + 3 * THREADS * 2;

#[derive(Debug, Default)]
struct Tally {
    launches: AtomicU64,
    trims: AtomicU64,
    eager_buffers: AtomicU64,
    pauses: AtomicU64,
    out_of_memory: AtomicU64,
}

/// Kernels on live buffers hold this to read, and a pause to write, since the pool cannot see them.
static KERNELS: RwLock<()> = RwLock::new(());

/// Checks and frees a thread's eager buffer, or gives it a new one. Its size is its pattern's seed.
fn toggle_eager(
    rig: &Rig,
    stream: &Stream,
    held: &mut Option<(Address, u64)>,
    size: u64,
) -> Result<()> {
    let _kernels = KERNELS.read();
    if let Some((buffer, size)) = held.take() {
        return rig.check_and_free(stream, buffer, size, size);
    }
    let buffer = stream.malloc_eager(size)?;
    *held = Some((buffer, size));
    stream.launch_kernel(rig.write(buffer, size, size))
}

fn pause_and_resume(rig: &Rig) -> Result<()> {
    let _kernels = KERNELS.write();
    assert_eq!(rig.device.pool().pause(LiveData::Save)?.kept, 0);
    rig.device.pool().resume()
}

fn work(rig: &Rig, seed: u64, shared: &[RandomGraph], goal: u64, tally: &Tally) -> Result<()> {
    let (mut rng, stream) = (Rng::with_seed(seed), rig.new_stream());
    let mut own =
        Vec::from_iter((0..GRAPHS_PER_THREAD).map(|_| RandomGraph::new(rig, &mut rng, true)));
    let mut eager = None;
    while tally.launches.load(Relaxed) < goal {
        let index = rng.usize(..GRAPHS_PER_THREAD);
        let graph = match rng.u8(..100) {
            0 => {
                tally.trims.fetch_add(1, Relaxed);
                rig.device.pool().trim()?;
                continue;
            }
            1..5 => {
                own[index] = RandomGraph::new(rig, &mut rng, true);
                continue;
            }
            5..15 => {
                stream.synchronize()?;
                continue;
            }
            15..30 => &shared[rng.usize(..shared.len())],
            30 => {
                tally.pauses.fetch_add(1, Relaxed);
                pause_and_resume(rig)?;
                continue;
            }
            31..55 => {
                let size = rng.u64(1..=2 * rig.device.pool().page_size());
                match toggle_eager(rig, &stream, &mut eager, size) {
                    Err(Error::OutOfMemory { .. }) => tally.out_of_memory.fetch_add(1, Relaxed),
                    outcome => outcome.map(|()| tally.eager_buffers.fetch_add(1, Relaxed))?,
                };
                continue;
            }
            _ => &own[index],
        };
        // A graph with no output runs no kernel of its own, so its launch may race with a pause.
        let _kernels = graph.has_output().then(|| KERNELS.read());
        let counter = match graph.launch(rig, &stream) {
            Err(Error::Paused) if !graph.has_output() => continue,
            // Other threads' live outputs may leave too little.
            Err(Error::OutOfMemory { .. }) => &tally.out_of_memory,
            outcome => outcome.map(|()| &tally.launches)?,
        };
        counter.fetch_add(1, Relaxed);
    }
    if eager.is_some() { toggle_eager(rig, &stream, &mut eager, 0) } else { Ok(()) }
}

fn stress(rig: &Rig) -> Result<()> {
    let goal = std::env::var("GRAPHMEM_STRESS_LAUNCHES").map_or(3000, |n| n.parse().unwrap());
    let (pool, tally) = (rig.device.pool(), Tally::default());
    let budget = BUDGET_PAGES * pool.page_size();
    pool.set_options(PoolOptions::new().budget(budget))?;
    let shared = [0, 1].map(|seed| RandomGraph::new(rig, &mut Rng::with_seed(!seed), false));
    std::thread::scope(|scope| {
        let (shared, tally) = (&shared, &tally);
        let spawn = |seed| scope.spawn(move || work(rig, seed, shared, goal, tally));
        Vec::from_iter((0..THREADS).map(spawn)).into_iter().try_for_each(|it| it.join().unwrap())
    })?;

    assert!(!rig.saw_corruption()?, "a buffer lost its pattern");
    let (peak, calls) = (rig.counters().peak_reserved, rig.memory_calls());
    println!("{tally:?}, {calls} memory calls, a peak of {peak} bytes in a budget of {budget}");
    assert!(peak <= budget && peak > budget / 2, "the budget must hold, and matter");
    assert!(tally.out_of_memory.load(Relaxed) < goal / 10);
    rig.trim();
    assert_eq!((rig.physical(), rig.counters().reserved), (0, 0));
    Ok(())
}

mod host {
    use super::*;

    #[test]
    fn threads_under_a_tight_budget_corrupt_nothing() {
        // Small pages, so that the time goes into the pool and not into writing patterns.
        run(&Backend::host(HostOptions::new().page_size(64 << 10)).unwrap(), stress);
    }
}

mod gpu {
    #[test]
    #[ignore = "needs a GPU"]
    fn threads_under_a_tight_budget_corrupt_nothing() {
        super::on_gpu(super::stress);
    }
}
