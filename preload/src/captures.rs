//! The start and the end of CUDA's captures.
//!
//! A library in a capture may copy to a buffer by calls that pass this one by, and CUDA accepts
//! that only on writable placeholders. Outside a capture no work may write there.

use graphmem::Result;
use graphmem::native::RawGraph;

use crate::call::{Call, one};
use crate::symbols::Status;

pub(crate) unsafe fn begin(call: &Call) -> Result<Status> {
    Ok(begin_into(call, RawGraph(0)))
}

pub(crate) unsafe fn begin_to_graph(call: &Call) -> Result<Status> {
    Ok(begin_into(call, RawGraph(call.words[1])))
}

fn begin_into(call: &Call, graph: RawGraph) -> Status {
    let status = call.real();
    if status == 0 {
        let mut captures = call.runtime.captures.lock();
        *captures += 1;
        // It may be a conditional body, which uses the buffers of its parent.
        open(call, graph, graph.0 != 0);
    }
    status
}

/// Opens a graph that is being built by hand, if any capture is under way.
pub(crate) fn open_draft(call: &Call, graph: RawGraph) {
    let captures = call.runtime.captures.lock();
    if *captures > 0 {
        open(call, graph, false);
    }
}

fn open(call: &Call, graph: RawGraph, all: bool) {
    for allocator in call.runtime.all() {
        if let Err(error) = allocator.open_drafts(graph, all) {
            tracing::debug!(%error, "a library's copy to a buffer of another graph may be refused");
        }
    }
}

pub(crate) unsafe fn end(call: &Call) -> Result<Status> {
    let (runtime, stream) = (call.runtime, call.stream(call.words[0]).0);
    let was_open = runtime.capture_status(stream) != 0;
    let status = call.real();
    if !was_open || runtime.capture_status(stream) != 0 {
        return Ok(status);
    }
    let mut captures = runtime.captures.lock();
    // One that was begun through the driver was never counted.
    *captures = captures.saturating_sub(1);
    // SAFETY: the second argument is where the graph went.
    let graph = unsafe { one(call.words[1]) }.copied().filter(|_| status == 0).unwrap_or_default();
    runtime.all().iter().for_each(|allocator| allocator.seal_drafts(graph, *captures == 0));
    Ok(status)
}
