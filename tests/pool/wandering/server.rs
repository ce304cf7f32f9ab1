//! Models of growing sizes, launched at random on a device that only keeps time.

use std::sync::Arc;

use fastrand::Rng;
use graphmem::backend::{RawStream, VirtualMemory};
use graphmem::executor::{GraphPool, GraphPoolOptions, PlanBacking, PoolPlan};
use graphmem::pool::Queue;
use graphmem::{ExecOptions, Result};

use crate::clockwork::Clockwork;

const MIB: u64 = 1 << 20;

struct Model {
    backing: PlanBacking,
    output: Option<u64>,
    duration: u64,
    last_end: u64,
}

impl Model {
    /// Six layers, each of which needs six units at once.
    fn new(pool: &GraphPool, unit: u64, has_output: bool) -> Result<Self> {
        let mut plan = PoolPlan::new(pool);
        let mut state = plan.add_alloc(&[], unit)?;
        let mut last = state.node;
        for _ in 0..6 {
            let wide = plan.add_alloc(&[last], 4 * unit)?;
            let next = plan.add_alloc(&[wide.node], unit)?;
            last = plan.add_free(&[next.node], wide.address)?;
            last = plan.add_free(&[last], std::mem::replace(&mut state, next).address)?;
        }
        let output = has_output.then(|| plan.add_alloc(&[last], unit * 2 / 3)).transpose()?;
        plan.add_free(&[output.map_or(last, |it| it.node)], state.address)?;
        Ok(Self {
            backing: PlanBacking::new(&plan, ExecOptions::new())?,
            output: output.map(|it| it.address),
            duration: 250 + 6 * unit / MIB,
            last_end: 0,
        })
    }
}

pub(super) struct Server {
    device: Arc<Clockwork>,
    pub(super) pool: GraphPool,
    models: Vec<Model>,
    random: Rng,
}

/// What some launches came to.
#[derive(Debug)]
pub(super) struct Round {
    /// Their time, as a share of what they would take one after another.
    pub(super) percent_of_serial: u64,
    pub(super) memory_calls: u64,
    /// The most so far, as a share of the largest model's.
    pub(super) percent_of_largest: u64,
}

impl Server {
    pub(super) fn new(models: u64, streams: usize, has_outputs: bool, seed: u64) -> Self {
        let device = Arc::new(Clockwork::new(streams));
        let pool = GraphPool::new(device.clone(), GraphPoolOptions::new()).unwrap();
        let model = |rank| Model::new(&pool, rank * 48 * MIB / models, has_outputs).unwrap();
        Self {
            models: (1..=models).map(model).collect(),
            device,
            pool,
            random: Rng::with_seed(seed),
        }
    }

    /// `choose` gives the stream for a model. The host waits for one after every `burst` launches.
    pub(super) fn round(
        &mut self,
        launches: usize,
        burst: usize,
        choose: impl Fn(&mut Rng, usize) -> usize,
    ) -> Round {
        let (start, calls) = self.time_and_calls();
        let mut serial = 0;
        for count in 1..=launches {
            let index = self.random.usize(..self.models.len());
            let stream = choose(&mut self.random, index);
            self.launch(index, stream).unwrap();
            serial += self.models[index].duration;
            if count % burst == 0 {
                self.device.clocks().wait_until(self.models[index].last_end);
            }
        }
        self.device.synchronize().unwrap();
        let (end, all_calls) = self.time_and_calls();
        let largest = self.models.last().unwrap().backing.layout().footprint_bytes();
        Round {
            percent_of_serial: 100 * (end - start) / serial,
            memory_calls: all_calls - calls,
            percent_of_largest: 100 * self.pool.pool().counters().unwrap().peak_reserved / largest,
        }
    }

    fn time_and_calls(&self) -> (u64, u64) {
        let clocks = self.device.clocks();
        (clocks.host, clocks.memory_calls)
    }

    fn launch(&mut self, index: usize, stream: usize) -> Result<()> {
        // SAFETY: the streams always exist, and each has its number as its id.
        let queue = unsafe { Queue::stream(RawStream(stream as u64), Some(stream as u64)) };
        let Model { backing, output, duration, last_end } = &mut self.models[index];
        backing.launch(queue, || {
            let mut clocks = self.device.clocks();
            clocks.host += 10;
            *last_end = clocks.run(stream, *last_end, *duration);
            Ok(())
        })?;
        output.map_or(Ok(()), |output| self.pool.free(queue, output))
    }
}
