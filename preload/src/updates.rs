//! Updating a whole exec.

use std::ffi::c_int;

use graphmem::driver::CudaUpdateResult;
use graphmem::native::{RawExec, RawGraph, RawNode, UpdateReport};
use graphmem::{Error, Result, UpdateFailure};

use crate::arguments::{Given, Out};
use crate::call::{Code, ProgramCall};
use crate::instantiation::{FAILED, SUCCEEDED};
use crate::report::report;

pub(crate) fn with_info(
    call: &ProgramCall,
    exec: RawExec,
    graph: Given<RawGraph>,
    out: Out<CudaUpdateResult>,
) -> Result<Code> {
    if out.is_null() {
        return call.pass();
    }
    update(call, exec, graph, |UpdateReport { result, node, from_node, .. }| {
        out.write(CudaUpdateResult { result, node: node.0, from_node: from_node.0 });
    })
}

pub(crate) fn with_node(
    call: &ProgramCall,
    exec: RawExec,
    graph: Given<RawGraph>,
    node: Out<RawNode>,
    result: Out<c_int>,
) -> Result<Code> {
    if node.is_null() || result.is_null() {
        return call.pass();
    }
    update(call, exec, graph, |verdict| {
        node.write(verdict.node);
        result.write(verdict.result);
    })
}

/// `answer` gets the result, unless the update is left to the vendor.
fn update(
    call: &ProgramCall,
    exec: RawExec,
    graph: Given<RawGraph>,
    answer: impl FnOnce(UpdateReport),
) -> Result<Code> {
    if exec.0 == 0 || graph.raw().0 == 0 {
        return call.pass();
    }
    let mut verdict = UpdateReport::default();
    let outcome = match call.runtime.execs.get(exec) {
        Some(served) => {
            let mut exec = served.exec.write();
            // SAFETY: the program gave this graph to the runtime.
            let outcome = unsafe { exec.update_reporting(graph.raw(), &mut verdict) };
            outcome.map(|()| report(&served.allocator, graph, &exec))
        }
        None if call.runtime.serving(graph)?.is_none() => {
            let _loans = call.runtime.lend_to(graph);
            return call.pass();
        }
        None => {
            let (result, reason) = (UpdateFailure::TopologyChanged, "it has no alloc nodes".into());
            verdict.result = result as c_int;
            Err(Error::Update { result, node: None, reason })
        }
    };
    verdict.result = if outcome.is_ok() { SUCCEEDED } else { verdict.result.max(FAILED) };
    answer(verdict);
    outcome.map(|()| 0)
}
