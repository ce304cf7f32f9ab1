//! Many threads, with faults: longer histories than loom can explore, under the same oracle.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use graphmem::{Error, Result, hip_code};
use parking_lot::Mutex;

use crate::on;
use crate::pool::{Backing, BackingOptions};
use crate::sim::{CALLER, Chain, PAGE, STREAMS, Sim, auto_free};

const THREADS: u64 = 6;
const STEPS: usize = 1500;
const PAGES: u64 = 24;

/// Backings that any thread may launch or replace: relatives, twins and pinned ones among them.
struct Common {
    chains: Vec<Chain>,
    slots: Vec<Mutex<Arc<Backing>>>,
}

impl Common {
    fn new(sim: &Sim) -> Self {
        let (first, second) = (sim.chain().scratch(5), sim.chain().scratch(2).output(3));
        let relatives = [first.fork().output(2), second.fork().scratch(4)];
        let chains =
            Vec::from_iter([first, second, sim.chain().scratch(9)].into_iter().chain(relatives));
        Self {
            slots: chains.iter().map(|chain| Mutex::new(Arc::new(chain.back()))).collect(),
            chains,
        }
    }

    fn step(&self, sim: &Sim, rng: &mut Rng) -> Result<()> {
        let (slot, stream) = (rng.choice(&self.slots).unwrap(), rng.usize(..=CALLER));
        let graph = slot.lock().clone();
        match (rng.u8(..8), graph.layout().escapes()) {
            (0, _) => {
                let options = BackingOptions::new().pinned(rng.u8(..8) == 0);
                *slot.lock() = Arc::new(rng.choice(&self.chains).unwrap().back_with(options)?);
            }
            (1, _) => sim.pool.trim()?,
            (2, _) => sim.device().finish(rng.usize(..STREAMS)),
            (3, &[buffer]) => assert!(sim.read(buffer, stream)?.is_some()),
            (4, &[buffer]) => assert!(sim.free(buffer, stream)?.is_some()),
            _ => _ = sim.launch_with(&graph, stream, auto_free(), &[])?,
        }
        Ok(())
    }
}

/// Mixes common work with a buffer of its own, whose data it knows. Returns how often it checked that.
fn work(sim: &Sim, common: &Common, own: &Backing, seed: u64) -> usize {
    let (mut rng, buffer) = (Rng::with_seed(seed), own.layout().escapes()[0]);
    let (mut live, mut checks) = (None, 0);
    for _ in 0..STEPS {
        let stream = rng.usize(..=CALLER);
        let outcome = match (rng.u8(..6), live) {
            (0, _) => sim.launch_with(own, stream, auto_free(), &[]).map(|tag| live = Some(tag)),
            (1, Some(tag)) => sim.free(buffer, stream).map(|found| {
                assert_eq!(found, Some(tag));
                (live, checks) = (None, checks + 1);
            }),
            _ => common.step(sim, &mut rng),
        };
        if let Err(Error::OutOfMemory { needed, available }) = outcome {
            assert!(needed > available);
        }
        assert!(live.is_none_or(|tag| sim.holds(buffer, tag)), "a live buffer lost its data");
    }
    checks
}

#[test]
fn threads_that_share_graphs_break_no_rule_when_memory_is_short_and_calls_fail() {
    for driver_runs_out in [false, true] {
        let faulty = Arc::new(AtomicBool::new(false));
        let is_faulty = faulty.clone();
        let sim = Sim::with_hook(move |_| {
            if fastrand::u8(..8) == 0 {
                std::thread::yield_now();
            }
            if is_faulty.load(Relaxed) && fastrand::u8(..100) == 0 {
                let code = [hip_code::UNKNOWN, hip_code::OUT_OF_MEMORY][fastrand::usize(..2)];
                return Err(Error::Driver { call: "it", code, message: "injected".into() });
            }
            Ok(())
        });
        on(sim, |sim| {
            if driver_runs_out {
                sim.device().capacity = PAGES * PAGE;
            } else {
                sim.set_budget(PAGES);
            }
            let common = &Common::new(sim);
            let own =
                Vec::from_iter((0..THREADS).map(|at| sim.chain().scratch(1 + at).output(2).back()));
            faulty.store(true, Relaxed);
            let checks: usize = std::thread::scope(|scope| {
                let spawn = |(own, seed)| scope.spawn(move || work(sim, common, own, seed));
                let threads: Vec<_> = own.iter().zip(0..).map(spawn).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).sum()
            });
            faulty.store(false, Relaxed);
            assert!(checks > 100, "only {checks} launches went ahead");
        });
    }
}
