//! A runtime with its own graphs and its own executor, which takes only memory from graphmem.
//!
//! It plans its buffers with `plan`, and runs its nodes under a lease from `pool`. Here the nodes
//! are closures on the calling thread. A GPU runtime would enqueue them, and pass `Queue::stream`.

use graphmem::Result;
use graphmem::backend::{Backend, BackendKind};
use graphmem::plan::{Buffer, NodeId, Plan, Policy};
use graphmem::pool::{BackingOptions, LaunchOptions, Pool, PoolOptions, Queue};

const MIB: u64 = 1 << 20;

/// The bytes of a buffer.
///
/// # Safety
///
/// The buffer is leased and live for as long as the result is used, and nothing else uses it.
unsafe fn bytes<'a>(buffer: Buffer) -> &'a mut [u8] {
    let first = std::ptr::with_exposed_provenance_mut(buffer.address as usize);
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(first, buffer.size as usize) }
}

fn main() -> Result<()> {
    let pool = Pool::new(Backend::open(BackendKind::Host, 0)?.memory(), PoolOptions::new());
    let (mut plan, mut reservations) = (Plan::new(pool.page_size(), Policy::Packed)?, Vec::new());
    let mut reserve = |size| -> Result<u64> {
        reservations.push(pool.reserve(size)?);
        Ok(reservations[reservations.len() - 1].addresses().start)
    };

    // Layers of growing width. Each adds one to its input, which it then frees.
    let mut layers: Vec<(NodeId, Option<Buffer>, Buffer)> = Vec::new();
    let (mut last, mut input) = (None, None);
    for mib in [8, 12, 16, 20] {
        let output = plan.add_alloc(last.as_slice(), mib * MIB, &mut reserve)?;
        let work = plan.add_work(&[output.node])?;
        layers.push((work, input, output));
        last = Some(match input.replace(output) {
            Some(used) => plan.add_free(&[work], used.node)?,
            None => work,
        });
    }

    // What is left to run once the memory nodes are gone, and the memory to run it on.
    let steps = plan.contract();
    let backing = pool.back(plan.layout()?, &reservations, BackingOptions::new())?;
    backing.launch(Queue::CALLER, LaunchOptions::new(), || {
        for step in &steps {
            let Some(&(_, input, output)) = layers.iter().find(|it| it.0 == step.node) else {
                continue;
            };
            // SAFETY: this runs under the lease, between the alloc and the free of both buffers.
            let value = input.map_or(0, |input| unsafe { bytes(input) }[0]);
            // SAFETY: as above.
            unsafe { bytes(output) }.fill(value + 1);
        }
        Ok(())
    })?;

    // The last output has no free node, so it is live until it is freed here.
    let result = backing.layout().escapes()[0];
    // SAFETY: it is live, and the launch is over.
    assert!(unsafe { bytes(result) }.iter().all(|&byte| byte == 4));
    println!("56 MiB of buffers ran in {} MiB", pool.counters()?.reserved / MIB);
    pool.free(Queue::CALLER, result.address)
}
