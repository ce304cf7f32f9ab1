//! Fences outlast their streams, and survive their captures, though ROCm's events do neither.

use graphmem::backend::RawStream;
use graphmem::pool::{Fence, LaunchOptions, Pool, PoolOptions, Queue};
use graphmem::*;

use crate::stand_in::{OwnStream, StandIn};
use crate::support::run;

fn fence_on(pool: &Pool, stream: RawStream) -> Fence {
    // SAFETY: each test passes a live stream that is not capturing.
    pool.visit(unsafe { Queue::stream(stream, None) }, LaunchOptions::new(), || Ok(())).unwrap()
}

#[test]
#[ignore = "needs the stand-in"]
fn a_fence_is_usable_while_its_stream_captures_and_once_it_is_gone() {
    let hip = StandIn::take();
    let before = hip.holdings();
    let pool = Pool::new(hip.open(0).memory(), PoolOptions::new());
    let stream = OwnStream::new(false);
    let gate = stream.hold();
    let fences = [(); 3].map(|()| fence_on(&pool, stream.0));
    stream.capturing(|| {
        assert_eq!(fences[0].poll(), Ok(false));
        drop(gate);
        fences[1].wait().unwrap();
    });
    drop(stream);
    fences[2].wait().unwrap();
    drop((fences, pool));
    assert_eq!(hip.holdings(), before);
}

#[test]
#[ignore = "needs the stand-in"]
fn a_stream_waits_for_another_that_captures_but_a_fence_waits_only_for_its_own() {
    let hip = StandIn::take();
    let memory = hip.open(0).memory();
    let pool = Pool::new(memory.clone(), PoolOptions::new());
    let [held, follower, free] = [false; 3].map(OwnStream::new);
    let (gate, event) = (held.hold(), memory.create_event().unwrap());
    // SAFETY: both handles are live.
    unsafe { memory.record_event(event, held.0) }.unwrap();
    // SAFETY: both handles are live.
    held.capturing(|| unsafe { memory.wait_event(follower.0, event) }).unwrap();
    let followed = fence_on(&pool, follower.0);
    fence_on(&pool, free.0).wait().unwrap();
    assert_eq!(followed.poll(), Ok(false));
    drop(gate);
    followed.wait().unwrap();
    // SAFETY: it is not used again.
    unsafe { memory.destroy_event(event) }.unwrap();
}

#[test]
#[ignore = "needs the stand-in"]
fn streams_that_come_and_go_leave_no_more_of_ours() {
    let hip = StandIn::take();
    run(&hip.open(0), |rig| {
        let (before, event) = (hip.count(c"streams"), Event::new(&rig.device));
        let callers = [false; 20].map(OwnStream::new);
        for caller in &callers {
            rig.new_stream().record(&event)?;
            event.synchronize()?;
            fence_on(rig.device.pool(), caller.0).wait()?;
        }
        drop(callers);
        assert_eq!(hip.count(c"streams"), before + 2);
        Ok(())
    });
}

#[test]
#[ignore = "needs the stand-in"]
fn a_new_stream_never_queues_behind_a_dropped_ones_work() {
    let hip = StandIn::take();
    run(&hip.open(0), |rig| {
        let gate = rig.gate();
        gate.hold(&rig.new_stream());
        rig.new_stream().synchronize()?;
        gate.open();
        Ok(())
    });
}
