//! A runtime with its own back end, streams, graphs and executor, which takes only memory from graphmem.
//!
//! Its device is host memory, its streams are threads, and its kernels are closures.

#[path = "own_executor/device.rs"]
mod device;
#[path = "own_executor/streams.rs"]
mod streams;

use std::sync::Arc;
use std::sync::mpsc::channel;

use device::{Device, pointer};
use graphmem::backend::{RawStream, VirtualMemory};
use graphmem::executor::{
    AddressState, GraphPool, GraphPoolOptions, PlanBacking, PoolPlan, check_memory,
};
use graphmem::plan::{Buffer, NodeId};
use graphmem::pool::Queue;
use graphmem::{ExecOptions, Result};

const MIB: u64 = 1 << 20;

/// Sets every byte of `output` to one more than the first of `input`.
#[derive(Clone, Copy)]
struct Kernel {
    input: Option<Buffer>,
    output: Buffer,
}

impl Kernel {
    /// # Safety
    ///
    /// It runs in a launch of its graph, after the kernel that wrote its input.
    unsafe fn run(self) {
        // SAFETY: the plan has both buffers live here, so the launch has memory under them.
        let value = self.input.map_or(0, |input| unsafe { first_byte(input) });
        // SAFETY: as above.
        unsafe { pointer(self.output.address).write_bytes(value + 1, self.output.size as usize) };
    }
}

/// # Safety
///
/// The buffer is live, and nothing is writing it.
unsafe fn first_byte(buffer: Buffer) -> u8 {
    // SAFETY: the caller's promise.
    unsafe { pointer(buffer.address).cast::<u8>().read() }
}

/// The runtime's exec. Allocs and frees run nothing, so it has only the kernels.
struct Exec {
    kernels: Vec<Kernel>,
    backing: PlanBacking,
}

impl Exec {
    /// Layers of these widths, each of which frees its input. The last one's output escapes.
    fn layers(pool: &GraphPool, widths_in_mib: &[u64]) -> Result<Self> {
        let (mut plan, mut kernels) = (PoolPlan::new(pool), Vec::<Kernel>::new());
        let mut last: Option<NodeId> = None;
        for width in widths_in_mib {
            let input = kernels.last().map(|kernel| kernel.output);
            let output = plan.add_alloc(last.as_slice(), width * MIB)?;
            let mut node = plan.add_work(&[output.node])?;
            kernels.push(Kernel { input, output });
            if let Some(input) = input {
                node = plan.add_free(&[node], input.address)?;
            }
            last = Some(node);
        }
        Ok(Self { kernels, backing: PlanBacking::new(&plan, ExecOptions::new())? })
    }

    fn output(&self) -> Buffer {
        self.kernels[self.kernels.len() - 1].output
    }

    fn launch(&self, device: &Device, stream: RawStream) -> Result<()> {
        self.backing.launch(queue(stream), || {
            for &kernel in &self.kernels {
                // SAFETY: this is that launch, and a stream runs its jobs in order.
                device.stream(stream).push(move || unsafe { kernel.run() });
            }
            Ok(())
        })?;
        Ok(())
    }
}

fn queue(stream: RawStream) -> Queue {
    // SAFETY: the device's streams last as long as it does, so their handles never recur.
    unsafe { Queue::stream(stream, Some(stream.0)) }
}

fn main() -> Result<()> {
    let (device, options) = (Arc::new(Device::new()), GraphPoolOptions::new());
    check_memory(&*device, options, &*device)?;
    let pool = GraphPool::new(device.clone(), options)?;
    let execs = [Exec::layers(&pool, &[8, 12, 16, 20])?, Exec::layers(&pool, &[24, 8, 4])?];

    // There is room for only one at a time, so the pool orders the two streams where it must.
    pool.pool().set_options(pool.pool().options().budget(40 * MIB))?;
    let (sender, results) = channel();
    for _ in 0..3 {
        for (exec, stream) in execs.iter().zip([RawStream(0), RawStream(1)]) {
            exec.launch(&device, stream)?;
            let (output, sender) = (exec.output(), sender.clone());
            assert!(matches!(pool.find(output.address), AddressState::Live(_)));
            device.stream(stream).push(move || {
                // SAFETY: on this stream, it follows the launch and precedes the free.
                let value = unsafe { first_byte(output) };
                sender.send((stream.0, value)).expect("main waits for the streams");
            });
            pool.free(queue(stream), output.address)?;
        }
    }
    device.synchronize()?;

    let mut results = Vec::from_iter(results.try_iter());
    results.sort_unstable();
    assert_eq!(results, [(0, 4), (0, 4), (0, 4), (1, 3), (1, 3), (1, 3)]);
    let most = pool.pool().counters()?.peak_reserved;
    assert!(most <= 40 * MIB);
    println!("92 MiB of buffers ran on two streams in {} MiB", most / MIB);
    Ok(())
}
