//! The recorded models as eager work, alone and in turn with their graphs, on a device that only keeps time.

use std::fs::File;
use std::sync::Arc;

use graphmem::backend::RawStream;
use graphmem::executor::{GraphPool, GraphPoolOptions, PlanBacking, PoolPlan};
use graphmem::pool::Queue;
use graphmem::trace::{Event, Trace};
use graphmem::{ExecOptions, Result};

use crate::clockwork::Clockwork;

const MIB: u64 = 1 << 20;

/// What PyTorch 2.11 reserves for each with expandable segments, in MiB.
const MODELS: [(&str, u64); 8] = [
    ("resnet50-infer", 422),
    ("efficientnet-infer", 902),
    ("llama-prefill", 346),
    ("llama-short", 24),
    ("resnet50-train", 2714),
    ("vit-train", 1986),
    ("densenet121-train", 2040),
    ("llama-train", 8908),
];

#[derive(Clone, Copy, Debug)]
enum Step {
    Eager,
    Graph,
}

struct Model {
    trace: Trace,
    device: Arc<Clockwork>,
    pool: GraphPool,
    graph: PlanBacking,
}

fn queue() -> Queue {
    // SAFETY: the stream always exists, and is the only one.
    unsafe { Queue::stream(RawStream(0), Some(0)) }
}

impl Model {
    fn new(name: &str) -> Result<Self> {
        Self::with(name, GraphPoolOptions::new())
    }

    fn with(name: &str, options: GraphPoolOptions) -> Result<Self> {
        let path = format!("{}/benches/traces/{name}.csv", env!("CARGO_MANIFEST_DIR"));
        let (trace, device) =
            (Trace::read(File::open(path).unwrap()).unwrap(), Arc::new(Clockwork::new(1)));
        let pool = GraphPool::new(device.clone(), options)?;
        let (mut plan, mut last) = (PoolPlan::new(&pool), None);
        let mut addresses = vec![0; trace.rows().len()];
        for event in trace.events() {
            last = Some(match event {
                Event::Alloc(row) => {
                    let buffer = plan.add_alloc(last.as_slice(), trace.rows()[row].size)?;
                    addresses[row] = buffer.address;
                    buffer.node
                }
                Event::Free(row) => plan.add_free(last.as_slice(), addresses[row])?,
            });
        }
        Ok(Self { graph: PlanBacking::new(&plan, ExecOptions::new())?, trace, device, pool })
    }

    /// The host runs ahead of the device, as a real one does.
    fn work(&self, microseconds: u64) -> Result<()> {
        self.device.clocks().run(0, 0, microseconds);
        Ok(())
    }

    fn run_eagerly(&self) -> Result<()> {
        let mut addresses = vec![0; self.trace.rows().len()];
        for event in self.trace.events() {
            match event {
                Event::Alloc(row) => {
                    addresses[row] =
                        self.pool.malloc_eager(queue(), self.trace.rows()[row].size)?;
                }
                Event::Free(row) => {
                    self.work(1).and_then(|()| self.pool.free(queue(), addresses[row]))?
                }
            }
        }
        Ok(())
    }

    /// Returns the memory calls of the round.
    fn round(&self, steps: &[Step]) -> Result<u64> {
        let before = self.device.clocks().memory_calls;
        for step in steps {
            match step {
                Step::Eager => self.run_eagerly()?,
                Step::Graph => drop(self.graph.launch(queue(), || self.work(20))?),
            }
        }
        Ok(self.device.clocks().memory_calls - before)
    }

    fn most_reserved(&self) -> Result<u64> {
        Ok(self.pool.pool().counters()?.peak_reserved)
    }
}

#[test]
fn eager_work_takes_no_more_than_expandable_segments() -> Result<()> {
    for (name, expandable) in MODELS {
        let model = Model::new(name)?;
        model.round(&[Step::Eager])?;
        assert_eq!(model.round(&[Step::Eager])?, 0, "{name}");
        println!("{name}: {} MiB", model.most_reserved()? / MIB);
        assert!(model.most_reserved()? <= expandable * MIB, "{name}");
    }
    Ok(())
}

#[test]
fn a_graph_beside_it_costs_next_to_nothing_and_settles_in_two_rounds() -> Result<()> {
    for (name, expandable) in MODELS {
        for steps in [[Step::Eager, Step::Graph], [Step::Graph, Step::Eager]] {
            let model = Model::new(name)?;
            let calls = (0..5).map(|_| model.round(&steps)).collect::<Result<Vec<_>>>()?;
            println!("{name}, {steps:?}: {} MiB, calls {calls:?}", model.most_reserved()? / MIB);
            assert_eq!(calls[2..], [0; 3], "{name}, {steps:?}");
            assert!(model.most_reserved()? <= expandable * MIB * 102 / 100, "{name}, {steps:?}");
        }
    }
    Ok(())
}

#[test]
fn both_run_in_a_budget_just_above_the_peak() -> Result<()> {
    for (name, _) in MODELS {
        let model = Model::new(name)?;
        let (pool, budget) =
            (model.pool.pool(), model.trace.peak_live_bytes() * 105 / 100 + 6 * MIB);
        pool.set_options(pool.options().budget(budget))?;
        let calls =
            (0..4).map(|_| model.round(&[Step::Eager, Step::Graph])).collect::<Result<Vec<_>>>()?;
        println!("{name}: calls {calls:?}");
        assert!(model.most_reserved()? <= budget, "{name}");
    }
    Ok(())
}

#[test]
fn where_each_buffer_needs_one_mapping_eager_work_still_settles() -> Result<()> {
    for (name, expandable) in MODELS {
        let model = Model::with(name, GraphPoolOptions::new().whole_transfers(true))?;
        let calls = (0..8).map(|_| model.round(&[Step::Eager])).collect::<Result<Vec<_>>>()?;
        println!("{name}: {} MiB, calls {calls:?}", model.most_reserved()? / MIB);
        assert_eq!(calls[3..], [0; 5], "{name}");
        assert!(model.most_reserved()? <= expandable * MIB * 2, "{name}");
    }
    Ok(())
}
