//! Giving all memory back, and going on.

use graphmem::pool::LiveData;
use graphmem::*;

use super::serving::scratch;
use crate::support::{MIB, Rig, cases, refused};

cases!(
    only_live_buffers_go_to_the_host_and_all_comes_back,
    execs_with_memsets_run_unchanged_on_discarded_memory,
    a_lasting_heap_is_saved_whatever_is_asked,
    a_resume_on_a_full_device_can_be_tried_again,
);

fn only_live_buffers_go_to_the_host_and_all_comes_back(rig: &Rig) -> Result<()> {
    let (pool, weights) = (rig.device.pool(), rig.stream.malloc_eager(8 * MIB)?);
    rig.stream.launch_kernel(rig.write(weights, 8 * MIB, 1))?;
    let (graph, ()) = rig.capture(|stream| {
        scratch(rig, stream, 800 * MIB, 2)?;
        stream.launch_kernel(rig.check(weights, 8 * MIB, 1))
    });
    let exec = graph.instantiate()?;
    exec.launch(&rig.stream)?;
    // Where each buffer needs one mapping, the weights lie in a larger one.
    let held = rig.physical();
    assert!((808 * MIB..=832 * MIB).contains(&held));

    let paused = pool.pause(LiveData::Save)?;
    assert_eq!([paused.released, paused.kept, paused.saved], [held, 0, 8 * MIB]);
    refused(exec.launch(&rig.stream), hip_code::ILLEGAL_STATE, &["paused"]);
    refused(rig.stream.malloc_eager(8), hip_code::ILLEGAL_STATE, &["paused"]);
    refused(rig.stream.read::<u8>(weights, 1), hip_code::ILLEGAL_STATE, &["paused"]);
    assert_eq!(rig.physical(), 0);

    pool.resume()?;
    let calls = rig.memory_calls();
    rig.run(&exec)?;
    assert_eq!((rig.physical(), rig.memory_calls()), (held, calls));
    Ok(())
}

fn execs_with_memsets_run_unchanged_on_discarded_memory(rig: &Rig) -> Result<()> {
    let (pool, answer) = (rig.device.pool(), rig.device.alloc_host::<u32>(1)?);
    let state = rig.stream.malloc_eager(4 * MIB)?;
    let (graph, ()) = rig.capture(|stream| {
        let buffer = stream.malloc_async(4 * MIB)?;
        stream.memset(Memset::new(buffer, 5u32, MIB))?;
        stream.memcpy(Memcpy::new(state, buffer, 4 * MIB))?;
        stream.memcpy(Memcpy::new(answer.address(), state + 8, 4))?;
        stream.free_async(buffer)
    });
    let exec = graph.instantiate()?;
    for _ in 0..3 {
        answer.write(0, &[0])?;
        rig.run(&exec)?;
        assert_eq!((answer.to_vec()?, pool.pause(LiveData::Discard)?.saved), (vec![5], 0));
        pool.resume()?;
    }
    Ok(())
}

fn a_lasting_heap_is_saved_whatever_is_asked(rig: &Rig) -> Result<()> {
    let (pool, heap) = (rig.device.pool(), rig.device.create_heap(4 * MIB)?);
    let last_page = Address::from(heap.heap()) + 3 * MIB;
    rig.stream.launch_kernel(rig.write(last_page, MIB, 1))?;
    assert_eq!(pool.pause(LiveData::Discard)?.saved, 4 * MIB);
    pool.resume()?;
    assert!(rig.holds(last_page, MIB, 1));
    Ok(())
}

fn a_resume_on_a_full_device_can_be_tried_again(rig: &Rig) -> Result<()> {
    if rig.device.backend().kind() == BackendKind::Host {
        let small = Backend::host(backend::HostOptions::new().capacity(256 * MIB))?;
        crate::support::run(&small, resume_when_full);
        return Ok(());
    }
    resume_when_full(rig)
}

fn resume_when_full(rig: &Rig) -> Result<()> {
    let (pool, weights) = (rig.device.pool(), rig.stream.malloc_eager(128 * MIB)?);
    rig.stream.launch_kernel(rig.write(weights, 128 * MIB, 1))?;
    pool.pause(LiveData::Save)?;

    let (memory, mut hog) = (rig.device.backend().memory(), Vec::new());
    while let Some(excess) = memory.free_bytes()?.checked_sub(100 * MIB) {
        let size = excess.clamp(32 * MIB, 1024 * MIB) / MIB / 2 * 2 * MIB;
        hog.push((memory.create(size)?, size));
    }
    let outcome = pool.resume();
    // SAFETY: each was made with that size, and never mapped.
    hog.into_iter().try_for_each(|(chunk, size)| unsafe { memory.release(chunk, size) })?;
    refused(outcome, hip_code::OUT_OF_MEMORY, &["134217728 bytes are needed"]);
    refused(rig.stream.malloc_eager(8), hip_code::ILLEGAL_STATE, &["paused"]);
    pool.resume()?;
    assert!(rig.holds(weights, 128 * MIB, 1));
    Ok(())
}
