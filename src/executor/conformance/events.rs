//! The rules for events and waits.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::bench::Bench;
use super::gate::{Gate, HEAD_START, TIME_LIMIT};
use super::require;
use crate::Result;
use crate::backend::{RawEvent, RawStream};

/// When the stream that waits comes to its wait.
#[derive(Clone, Copy)]
enum Follower {
    Idle,
    /// Only after the event has been recorded again.
    Late,
}

pub(super) fn check(bench: &mut Bench<'_>) -> Result<()> {
    let event = bench.create_event()?;
    require(query(bench, event)?, "an event reads as passed until it is recorded")?;
    // The pool records an event again and again, on any stream.
    let [first, second] = bench.rig.streams();
    check_synchronize_event(bench, event, first)?;
    check_query(bench, event, second)?;
    check_wait(bench, event, Follower::Idle)?;
    check_wait(bench, event, Follower::Late)?;
    check_synchronize(bench, [first, second])?;
    check_synchronize(bench, [second, first])
}

fn query(bench: &Bench<'_>, event: RawEvent) -> Result<bool> {
    // SAFETY: the bench keeps the event.
    unsafe { bench.memory.query_event(event) }
}

fn record(bench: &Bench<'_>, event: RawEvent, stream: RawStream) -> Result<()> {
    // SAFETY: the bench keeps the event, and the rig the stream.
    unsafe { bench.memory.record_event(event, stream) }
}

/// Records the event behind a gate, which is left closed.
fn record_behind_gate(bench: &mut Bench<'_>, event: RawEvent, stream: RawStream) -> Result<Gate> {
    let gate = bench.hold(stream)?;
    record(bench, event, stream)?;
    require(!gate.was_forced(), "`record_event` does not block")?;
    let has_passed = query(bench, event)?;
    require(!gate.was_forced(), "`query_event` does not block")?;
    let rule = "`query_event` says passed only once the work before the last record has finished";
    require(!has_passed || gate.has_ended(), rule)?;
    Ok(gate)
}

fn check_synchronize_event(
    bench: &mut Bench<'_>,
    event: RawEvent,
    stream: RawStream,
) -> Result<()> {
    let gate = record_behind_gate(bench, event, stream)?;
    gate.open();
    // SAFETY: the bench keeps the event.
    unsafe { bench.memory.synchronize_event(event) }?;
    require(gate.has_ended(), "`synchronize_event` waits for the work before the record")?;
    require(query(bench, event)?, "an event reads as passed after `synchronize_event`")
}

fn check_query(bench: &mut Bench<'_>, event: RawEvent, stream: RawStream) -> Result<()> {
    let gate = record_behind_gate(bench, event, stream)?;
    gate.open();
    let began = Instant::now();
    while !query(bench, event)? {
        require(began.elapsed() < TIME_LIMIT, "an event passes without being waited for")?;
        sleep(Duration::from_millis(1));
    }
    require(gate.has_ended(), "`query_event` says passed only once the work has ended, not begun")
}

/// The leader copies a word behind a gate, and the follower copies it on after its wait. Copies are
/// the witnesses, since a runtime may run all host functions in turn, which would order them anyway.
fn check_wait(bench: &mut Bench<'_>, event: RawEvent, follower_is: Follower) -> Result<()> {
    let [leader, follower] = bench.rig.streams();
    let page = bench.memory.page_size();
    let (base, chunk) = (bench.reserve(page)?, bench.create(page)?);
    bench.map(base, &[chunk])?;
    let [source, between, target] = [base, base + 8, base + 16];
    for (address, value) in [(source, 1), (between, 2), (target, 3)] {
        bench.write(address, value)?;
    }

    let delay = match follower_is {
        Follower::Idle => None,
        Follower::Late => Some(bench.hold(follower)?),
    };
    let gate = bench.hold(leader)?;
    bench.enqueue_copy(leader, between, source)?;
    require(!gate.was_forced(), "the rig's copy within the device does not block")?;
    record(bench, event, leader)?;
    // SAFETY: the bench keeps the event, and the rig the stream.
    unsafe { bench.memory.wait_event(follower, event) }?;
    require(!gate.was_forced(), "`wait_event` does not block the calling thread")?;
    bench.enqueue_copy(follower, target, between)?;
    record(bench, event, follower)?;

    if let Some(delay) = delay {
        delay.open();
    }
    sleep(2 * HEAD_START);
    gate.open();
    let rule = "`wait_event` waits for the record before it, whatever is recorded later";
    bench.finish_or_break(follower, rule)?;
    require(bench.read(target)? == 1, "`wait_event` makes later work on its stream wait")
}

/// The second stream ends last.
fn check_synchronize(bench: &mut Bench<'_>, [short, long]: [RawStream; 2]) -> Result<()> {
    let gates = [bench.hold(short)?, bench.hold(long)?, bench.hold(long)?];
    for gate in &gates {
        gate.open();
    }
    bench.memory.synchronize()?;
    require(gates.iter().all(Gate::has_ended), "`synchronize` waits for every stream")
}
