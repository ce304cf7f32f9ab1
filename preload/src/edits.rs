//! Calls that the vendor serves, once their addresses are mapped and their nodes renamed.
//!
//! A number in angle brackets is the position of an argument.

use std::ffi::c_int;

use graphmem::native::RawNode;
use graphmem::{Error, Result, hip_code};

use crate::call::{Call, one};
use crate::layouts::{self, CopyParams};
use crate::symbols::{Status, real};

/// Where a call has the addresses of a memset or a copy.
pub(crate) trait Addresses {
    /// # Safety
    ///
    /// The call has such arguments.
    unsafe fn prepare(call: &Call) -> Result<()>;
}

/// It names no memory.
pub(crate) struct Nothing;
/// Two arguments are addresses. They may be the same argument.
pub(crate) struct Direct<const A: usize, const B: usize>;
/// An argument points to a memset's parameters.
pub(crate) struct Memset<const AT: usize>;
/// An argument points to a 3D copy's parameters.
pub(crate) struct Memcpy<const AT: usize>;
/// An argument points to the parameters of any node.
pub(crate) struct Any<const AT: usize>;

fn prepare(call: &Call, addresses: [u64; 2]) -> Result<()> {
    let owned = addresses.into_iter().filter_map(|at| Some((call.runtime.owner(at)?, at)));
    { owned }.try_for_each(|(allocator, address)| allocator.prepare_address(address))
}

unsafe fn prepare_memset(call: &Call, params: u64) -> Result<()> {
    // SAFETY: both vendors' parameters start with the address.
    unsafe { one(params) }.map_or(Ok(()), |&address| prepare(call, [address, 0]))
}

unsafe fn prepare_copy(call: &Call, params: u64) -> Result<()> {
    // SAFETY: the caller says that they are a copy's.
    unsafe { one(params) }.map_or(Ok(()), |copy: &CopyParams| prepare(call, [copy.from, copy.to]))
}

pub(crate) unsafe fn prepare_any(call: &Call, params: u64) -> Result<()> {
    let own = params.wrapping_add(layouts::OWN_PARAMS);
    // SAFETY: a node's parameters start with its type.
    match unsafe { one::<c_int>(params) }.copied() {
        // SAFETY: the type says what `own` is.
        Some(layouts::NODE_MEMSET) => unsafe { prepare_memset(call, own) },
        // SAFETY: as above.
        Some(layouts::NODE_COPY) => unsafe { prepare_copy(call, own + layouts::COPY_PARAMS) },
        _ => Ok(()),
    }
}

impl Addresses for Nothing {
    unsafe fn prepare(_: &Call) -> Result<()> {
        Ok(())
    }
}

impl<const A: usize, const B: usize> Addresses for Direct<A, B> {
    unsafe fn prepare(call: &Call) -> Result<()> {
        prepare(call, [call.words[A], call.words[B]])
    }
}

impl<const AT: usize> Addresses for Memset<AT> {
    unsafe fn prepare(call: &Call) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { prepare_memset(call, call.words[AT]) }
    }
}

impl<const AT: usize> Addresses for Memcpy<AT> {
    unsafe fn prepare(call: &Call) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { prepare_copy(call, call.words[AT]) }
    }
}

impl<const AT: usize> Addresses for Any<AT> {
    unsafe fn prepare(call: &Call) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { prepare_any(call, call.words[AT]) }
    }
}

/// Adds a node to a graph.
pub(crate) unsafe fn add<A: Addresses>(call: &Call) -> Result<Status> {
    // SAFETY: the export names the call's own arguments.
    unsafe { A::prepare(call) }.and_then(|()| call.pass())
}

/// Puts a memset or a copy on a stream. In a capture it may name a buffer that is not live yet.
pub(crate) unsafe fn enqueue<A: Addresses, const STREAM: usize>(call: &Call) -> Result<Status> {
    let serves_any = !call.runtime.allocators.read().is_empty();
    if serves_any && call.runtime.is_capturing(call.stream(call.words[STREAM]).0) {
        // SAFETY: the export names the call's own arguments.
        unsafe { A::prepare(call) }?;
    }
    call.pass()
}

/// Reads or sets the parameters of the node that is its first argument.
pub(crate) unsafe fn on_node<A: Addresses>(call: &Call) -> Result<Status> {
    // SAFETY: that is a node.
    unsafe { refuse_memory_node(call, call.words[0]) }?;
    // SAFETY: the export names the call's own arguments.
    unsafe { add::<A>(call) }
}

/// Reads or changes one node of an exec. Those are its first two arguments.
pub(crate) unsafe fn on_exec<A: Addresses>(call: &Call) -> Result<Status> {
    let [exec, node, ..] = call.words;
    // SAFETY: the export names the call's own arguments.
    unsafe { A::prepare(call) }?;
    let Some(served) = call.runtime.exec(exec) else { return call.pass() };
    // SAFETY: that is a node.
    unsafe { refuse_memory_node(call, node) }?;
    // SAFETY: the program gave this node to the runtime.
    let node = unsafe { served.exec.read().node(RawNode(node)) }?;
    // SAFETY: this is the node that the exec knows.
    unsafe { call.with(1, node.0) }.pass()
}

pub(crate) unsafe fn set_exec_child(call: &Call) -> Result<Status> {
    // SAFETY: the third argument is the new child.
    unsafe { refuse_child_with_buffers(call, call.words[2]) }?;
    // SAFETY: it changes one node of an exec.
    unsafe { on_exec::<Nothing>(call) }
}

pub(crate) unsafe fn set_exec_any(call: &Call) -> Result<Status> {
    let params = call.words[2];
    // SAFETY: a node's parameters start with its type.
    if unsafe { one::<c_int>(params) } == Some(&layouts::NODE_CHILD)
        // SAFETY: a child node's own parameters start with its graph.
        && let Some(&child) = unsafe { one(params + layouts::OWN_PARAMS) }
    {
        // SAFETY: that is the new child.
        unsafe { refuse_child_with_buffers(call, child) }?;
    }
    // SAFETY: it changes one node of an exec.
    unsafe { on_exec::<Any<2>>(call) }
}

/// The vendor would take a marker for the memset that it is.
unsafe fn refuse_memory_node(call: &Call, node: u64) -> Result<()> {
    // SAFETY: the program gave this node to the runtime.
    match unsafe { call.runtime.memory_node(node) } {
        Some(_) => Err(Error::Invalid { what: "node", reason: "it is an alloc or a free".into() }),
        None => Ok(()),
    }
}

/// An exec's memory is laid out for the whole graph, so one child's buffers cannot change alone.
unsafe fn refuse_child_with_buffers(call: &Call, new: u64) -> Result<()> {
    let ([exec, node, ..], runtime, mut old) = (call.words, call.runtime, 0u64);
    if runtime.exec(exec).is_some() {
        // SAFETY: the program gave this node to the runtime, and the output is valid.
        unsafe { real!(runtime, GraphChildGraphNodeGetGraph(node, &raw mut old)) };
    }
    for graph in [old, new] {
        // SAFETY: each is null, or a graph of the program's.
        if unsafe { runtime.serving(graph) }?.is_some() {
            let message = "it has alloc or free nodes; update the whole exec instead".to_owned();
            let (call, code) = ("replacing a child graph", hip_code::NOT_SUPPORTED);
            return Err(Error::Driver { call, code, message });
        }
    }
    Ok(())
}
