//! A program that makes every kind of call into a back end, on each of the pool's paths.

use std::sync::Arc;

use graphmem::pool::{LiveData, PoolOptions};
use graphmem::*;

use super::injector::Injector;
use super::page;
use super::trial::{Trial, Written};

/// The least memory that it can run in.
pub(crate) const PAGES: u64 = 10;

pub(crate) fn run(injector: &Arc<Injector>, backend: &Backend, pool: PoolOptions) -> Result<()> {
    let device = Device::new(injector.wrap(backend), DeviceOptions::new().pool(pool));
    let trial = Trial::new(injector, device)?;
    let stream = || trial.step(|| Stream::new(&trial.device));
    let streams = [stream()?, stream()?];

    // This buffer outlives its graph, and all that follows.
    let mut graph = trial.graph()?;
    let kept = add_written(&trial, &mut graph, Alloc::new(page() + 100))?;
    trial.launch(&trial.step(|| graph.instantiate())?, &streams[0])?;
    trial.watch(kept);
    drop(graph);

    steal_and_split(&trial, &streams)?;
    escape(&trial, &streams)?;
    pin_and_update(&trial, &streams)?;
    plain_memory(&trial, &streams)?;
    eager_and_paused(&trial, &streams)?;
    shared(&trial, &streams)?;
    trial.release(kept, || trial.step(|| trial.device.free(kept.address)))?;
    drop(streams);
    trial.finish()
}

fn append(trial: &Trial<'_>, graph: &mut Graph, params: impl Into<NodeParams>) -> Result<NodeId> {
    let (last, params) = (graph.nodes().last(), params.into());
    trial.step(|| graph.add_node(last.as_slice(), params.clone()))
}

fn add_written(trial: &Trial<'_>, graph: &mut Graph, alloc: Alloc) -> Result<Written> {
    let size = alloc.size;
    let node = append(trial, graph, alloc)?;
    let buffer = Written { address: graph.address(node)?, size };
    // A memset on a graph's buffer puts off the driver's instantiation until the launch.
    append(trial, graph, Memset::new(buffer.address, 0u8, size))?;
    append(trial, graph, trial.write(buffer)).map(|_| buffer)
}

fn add_freed(trial: &Trial<'_>, graph: &mut Graph, buffer: Written) -> Result<()> {
    append(trial, graph, trial.check(buffer))?;
    append(trial, graph, NodeParams::Free(buffer.address)).map(drop)
}

fn add_scratch(trial: &Trial<'_>, graph: &mut Graph, pages: u64) -> Result<()> {
    let buffer = add_written(trial, graph, Alloc::new(pages * page()))?;
    add_freed(trial, graph, buffer)
}

fn scratch(trial: &Trial<'_>, pages: &[u64]) -> Result<Graph> {
    let mut graph = trial.graph()?;
    pages.iter().try_for_each(|&pages| add_scratch(trial, &mut graph, pages))?;
    Ok(graph)
}

fn steal_and_split(trial: &Trial<'_>, [one, two]: &[Stream; 2]) -> Result<()> {
    let (large, small) = (scratch(trial, &[8, 8])?, scratch(trial, &[3, 5])?);
    let mut clone = small.clone();
    add_scratch(trial, &mut clone, 6)?;
    let instantiate = |graph: &Graph| trial.step(|| graph.instantiate());
    let (large, small, clone) = (instantiate(&large)?, instantiate(&small)?, instantiate(&clone)?);
    for (exec, stream) in
        [(&large, one), (&small, one), (&large, two), (&small, one), (&small, two), (&clone, one)]
    {
        trial.launch(exec, stream)?;
    }
    trial.step(|| trial.device.pool().trim())?;
    trial.step(|| large.upload(two))?;
    trial.launch(&large, two)
}

fn escape(trial: &Trial<'_>, [one, two]: &[Stream; 2]) -> Result<()> {
    let (mut producer, mut consumer) = (scratch(trial, &[4])?, scratch(trial, &[2])?);
    let output = add_written(trial, &mut producer, Alloc::new(3 * page()))?;
    add_freed(trial, &mut consumer, output)?;
    let producer =
        trial.step(|| producer.instantiate_with(ExecOptions::new().auto_free_on_launch(true)))?;
    let consumer = trial.step(|| consumer.instantiate())?;

    trial.launch(&producer, one)?;
    trial.watch(output);
    trial.step(|| one.synchronize())?;
    trial.step(|| trial.device.pool().trim())?;
    trial.launch(&producer, two)?;
    trial.release(output, || trial.launch(&consumer, one))?;
    trial.launch(&producer, two)?;
    trial.watch(output);
    trial.release(output, || trial.step(|| one.free_async(output.address)))
}

fn pin_and_update(trial: &Trial<'_>, [one, two]: &[Stream; 2]) -> Result<()> {
    let mut graph = trial.graph()?;
    let shared = add_written(trial, &mut graph, Alloc::new(2 * page()).peer(1))?;
    add_freed(trial, &mut graph, shared)?;
    let pinned = trial.step(|| graph.instantiate_with(ExecOptions::new().pinned(true)))?;
    trial.launch(&pinned, one)?;

    let (old, new) = (scratch(trial, &[6])?, scratch(trial, &[5])?);
    let mut exec = trial.step(|| old.instantiate())?;
    trial.launch(&exec, two)?;
    trial.step(|| exec.update(&new))?;
    trial.launch(&exec, one)?;
    trial.step(|| trial.device.pool().trim())?;
    assert!(trial.device.backend().has_access(shared.address.0, 1));
    Ok(())
}

fn plain_memory(trial: &Trial<'_>, [one, two]: &[Stream; 2]) -> Result<()> {
    let (address, event) = (trial.step(|| one.malloc_async(4))?, Event::new(&trial.device));
    let mut graph = trial.graph()?;
    let set = append(trial, &mut graph, Memset::new(address, 1u32, 1))?;
    let mut exec = trial.step(|| graph.instantiate())?;
    trial.step(|| one.write(address, &[0u32]))?;
    trial.step(|| exec.set_params(set, Memset::new(address, 2u32, 1)))?;
    trial.launch(&exec, one)?;
    trial.step(|| one.record(&event))?;
    trial.step(|| two.wait(&event))?;
    trial.step(|| two.is_idle())?;
    assert_eq!(trial.step(|| two.read::<u32>(address, 1))?, [2]);
    drop((graph, exec));
    trial.step(|| two.free_async(address))
}

/// An eager buffer that has its pattern, which the inspector's stream may read at once.
fn eager(trial: &Trial<'_>, stream: &Stream, alloc: Alloc) -> Result<Written> {
    let buffer =
        Written { address: trial.step(|| stream.malloc_eager(alloc.clone()))?, size: alloc.size };
    trial.step(|| stream.launch_kernel(trial.write(buffer)))?;
    trial.step(|| stream.synchronize())?;
    trial.watch(buffer);
    Ok(buffer)
}

fn eager_and_paused(trial: &Trial<'_>, [one, two]: &[Stream; 2]) -> Result<()> {
    let (pool, graph) = (trial.device.pool(), scratch(trial, &[5])?);
    let exec = trial.step(|| graph.instantiate())?;
    trial.launch(&exec, one)?;
    let small = eager(trial, one, Alloc::new(100))?;
    for stream in [two, one] {
        let large = eager(trial, stream, Alloc::new(4 * page()))?;
        trial.release(large, || trial.step(|| stream.free_async(large.address)))?;
        trial.launch(&exec, one)?;
    }
    trial.step(|| pool.pause(LiveData::Save))?;
    trial.blind_step(|| pool.resume())?;
    trial.launch(&exec, two)?;
    trial.release(small, || trial.step(|| two.free_async(small.address)))
}

fn shared(trial: &Trial<'_>, [one, two]: &[Stream; 2]) -> Result<()> {
    let (pool, buffer) = (trial.device.pool(), eager(trial, one, Alloc::new(page()).whole())?);
    let export = trial.step(|| pool.export(buffer.address.0))?;
    let mut import = trial.step(|| pool.import(&export))?;
    trial.step(|| {
        two.launch_kernel(trial.check(Written { address: Address(import.address()), ..buffer }))
    })?;
    trial.step(|| import.close())?;
    trial.release(buffer, || trial.step(|| two.free_async(buffer.address)))
}
