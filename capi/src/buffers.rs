//! Allocating and freeing, in captures, in graphs and outside them.

use std::ffi::c_void;

use library::native::RawNode;

use crate::allocator::{find, graphmem_allocator};
use crate::arguments::{
    graphmem_buffer_options, graphmem_graph, graphmem_node, graphmem_stream, list, nodes, output,
    pointer, raw_graph, raw_stream, to_alloc, word,
};
use crate::status::{graphmem_status, guard};

/// Adds an alloc to the capture of `stream`. The address is final, and aligned to 512 bytes.
/// `options` may be null. A size of 0 adds no node and gives null, which may be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_malloc_async(
    allocator: *mut graphmem_allocator,
    stream: graphmem_stream,
    size: u64,
    options: *const graphmem_buffer_options,
    address: *mut *mut c_void,
) -> graphmem_status {
    guard(|| {
        let (allocator, address) = (find(allocator)?, output!(address));
        // SAFETY: the header asks for valid options.
        let alloc = unsafe { to_alloc(size, options) }?;
        // SAFETY: the header asks for a live stream.
        address.set(pointer(unsafe { allocator.malloc_async(raw_stream(stream), alloc) }?))
    })
}

/// As graphmem_malloc_async in a capture. Outside one, it allocates from the same memory as graphs
/// do, for the work that follows on `stream`. Free it with graphmem_free_async, outside a capture.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_malloc_eager(
    allocator: *mut graphmem_allocator,
    stream: graphmem_stream,
    size: u64,
    options: *const graphmem_buffer_options,
    address: *mut *mut c_void,
) -> graphmem_status {
    guard(|| {
        let (allocator, address) = (find(allocator)?, output!(address));
        // SAFETY: the header asks for valid options.
        let alloc = unsafe { to_alloc(size, options) }?;
        // SAFETY: the header asks for a live stream.
        address.set(pointer(unsafe { allocator.malloc_eager(raw_stream(stream), alloc) }?))
    })
}

/// In a capture, adds a free of this graph's buffer or of another's. Outside one, frees a live
/// buffer after the work now on `stream`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_free_async(
    allocator: *mut graphmem_allocator,
    stream: graphmem_stream,
    address: *mut c_void,
) -> graphmem_status {
    // SAFETY: the header asks for a live stream.
    guard(|| Ok(unsafe { find(allocator)?.free_async(raw_stream(stream), word(address)) }?))
}

/// Frees a live buffer that no unfinished work uses. It waits for the launch that made the buffer.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_free(
    allocator: *mut graphmem_allocator,
    address: *mut c_void,
) -> graphmem_status {
    guard(|| Ok(find(allocator)?.free(word(address))?))
}

/// Adds an alloc node. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_add_alloc_node(
    allocator: *mut graphmem_allocator,
    graph: graphmem_graph,
    dependencies: *const graphmem_node,
    dependency_count: usize,
    size: u64,
    options: *const graphmem_buffer_options,
    node: *mut graphmem_node,
    address: *mut *mut c_void,
) -> graphmem_status {
    guard(|| {
        let (allocator, node, address) = (find(allocator)?, output!(node), output!(address));
        // SAFETY: the header asks for a valid list.
        let before = unsafe { nodes(dependencies, dependency_count) }?;
        // SAFETY: and for valid options.
        let alloc = unsafe { to_alloc(size, options) }?;
        // SAFETY: and for live handles.
        let (added, at) = unsafe { allocator.add_alloc(raw_graph(graph), before, alloc) }?;
        node.set(pointer(added.0))?;
        address.set(pointer(at))
    })
}

/// Adds a node that frees the buffer at `address`, which may be another graph's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_add_free_node(
    allocator: *mut graphmem_allocator,
    graph: graphmem_graph,
    dependencies: *const graphmem_node,
    dependency_count: usize,
    address: *mut c_void,
    node: *mut graphmem_node,
) -> graphmem_status {
    guard(|| {
        let (allocator, node) = (find(allocator)?, output!(node));
        // SAFETY: the header asks for a valid list.
        let before = unsafe { nodes(dependencies, dependency_count) }?;
        // SAFETY: and for live handles.
        node.set(pointer(unsafe { allocator.add_free(raw_graph(graph), before, word(address)) }?.0))
    })
}

/// Names the bodies of a conditional node of `graph`, which CUDA will not tell. Do this for every
/// conditional node, at any time before instantiation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_declare_bodies(
    allocator: *mut graphmem_allocator,
    graph: graphmem_graph,
    conditional: graphmem_node,
    bodies: *const graphmem_graph,
    body_count: usize,
) -> graphmem_status {
    guard(|| {
        let (allocator, node) = (find(allocator)?, RawNode(word(conditional)));
        // SAFETY: the header asks for a valid list, and a `RawGraph` is a pointer's bits.
        let bodies = unsafe { list(bodies.cast(), body_count, "bodies") }?;
        // SAFETY: and for live handles.
        Ok(unsafe { allocator.declare_bodies(raw_graph(graph), node, bodies) }?)
    })
}

/// Lets the driver accept a memset or copy node on the buffer at `address`. That needs no call from
/// its alloc until its graph is instantiated, or while it is live. Other addresses are ignored.
/// The address then keeps memory, until the buffer's own graph is instantiated or launched, or the
/// calling thread trims or instantiates a graph with a node on the buffer.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_prepare_address(
    allocator: *mut graphmem_allocator,
    address: *const c_void,
) -> graphmem_status {
    guard(|| Ok(find(allocator)?.prepare_address(word(address))?))
}
