//! Asking a plan about its size, its mappings, its peak and its buffers.

use std::ffi::c_char;

use library::Sharing;

use crate::arguments::{fill, graphmem_node, output, pointer};
use crate::plan::{graphmem_plan, graphmem_plan_node, number, with_plan};
use crate::plan_source::PlanSource;
use crate::status::{c_string, graphmem_status, invalid};

/// The bytes of physical memory that the graph takes.
pub const GRAPHMEM_PLAN_FOOTPRINT: u32 = 96;
/// The most bytes that can be live together. No layout can be smaller.
pub const GRAPHMEM_PLAN_PEAK: u32 = 97;
/// How many mappings its memory needs.
pub const GRAPHMEM_PLAN_MAPPINGS: u32 = 98;

/// The two buffers have `bytes` in common.
pub const GRAPHMEM_SHARING_SHARED: u32 = 1;
/// They may run at the same time. An edge from the free `from` to the alloc `to` would let them share.
pub const GRAPHMEM_SHARING_UNORDERED: u32 = 2;
/// The buffer of `from` is never freed. Freeing it before the alloc `to` would let them share.
pub const GRAPHMEM_SHARING_ESCAPES: u32 = 3;
/// Each is allocated before the other is freed, so no edge would help.
pub const GRAPHMEM_SHARING_LIVE_TOGETHER: u32 = 4;
/// They are ordered, but GRAPHMEM_POLICY_EXACT_SIZE keeps their sizes apart.
pub const GRAPHMEM_SHARING_SIZES_DIFFER: u32 = 5;
/// They could share, but the layout gave the later one other memory.
pub const GRAPHMEM_SHARING_NOT_NEEDED: u32 = 6;

/// Stands where there is no node.
pub const GRAPHMEM_NO_NODE: graphmem_plan_node = 0xFFFF_FFFF;

/// A buffer of a plan.
#[derive(Debug)]
#[repr(C)]
pub struct graphmem_buffer {
    pub address: u64,
    pub size: u64,
    /// Its label, or null. It is valid until the plan is destroyed.
    pub label: *const c_char,
    /// Its alloc node, which identifies it: buffers may have the same address.
    pub alloc: graphmem_plan_node,
    /// Its free node, or GRAPHMEM_NO_NODE if it escapes.
    pub free: graphmem_plan_node,
}

/// One place where a piece of physical memory is mapped, whole.
#[derive(Debug)]
#[repr(C)]
pub struct graphmem_mapping {
    pub address: u64,
    pub size: u64,
    /// Pieces are numbered from 0. Mappings with the same number are of the same memory.
    pub piece: u32,
    /// 1 if the piece must be a single chunk, and 0 if it may be tiled from several.
    pub whole: u32,
}

/// Whether two buffers share memory, and if not, why.
#[derive(Debug)]
#[repr(C)]
pub struct graphmem_sharing {
    /// A GRAPHMEM_SHARING_ value, or 0 for a reason that this header has no name for.
    pub reason: u32,
    pub from: graphmem_plan_node,
    pub to: graphmem_plan_node,
    pub bytes: u64,
    /// The same as a sentence. It is valid until this plan is next asked, or destroyed.
    pub text: *const c_char,
}

/// Reads a GRAPHMEM_PLAN_ figure. It fails if the graph cannot be laid out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_get(
    plan: *const graphmem_plan,
    key: u32,
    value: *mut u64,
) -> graphmem_status {
    with_plan(plan, |state| {
        output!(value).set(match key {
            GRAPHMEM_PLAN_FOOTPRINT => state.laid_out()?.1.footprint_bytes(),
            GRAPHMEM_PLAN_PEAK => state.source.peak()?.bytes,
            GRAPHMEM_PLAN_MAPPINGS => state.laid_out()?.1.mappings() as u64,
            _ => return Err(invalid(format!("{key} is not a plan's figure"))),
        })
    })
}

/// Lists where to map physical memory. As in each list call, it writes at most `capacity` items and
/// sets `count` to the number that there are. With a capacity of 0, the list may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_list_mappings(
    plan: *const graphmem_plan,
    mappings: *mut graphmem_mapping,
    capacity: usize,
    count: *mut usize,
) -> graphmem_status {
    with_plan(plan, |state| {
        let all = state.laid_out()?.1.pieces().iter().zip(0..).flat_map(|(it, piece)| {
            let (size, whole) = (it.size, it.whole.into());
            it.addresses.iter().map(move |&address| graphmem_mapping {
                address,
                size,
                piece,
                whole,
            })
        });
        // SAFETY: the header asks for this much room.
        unsafe { fill(all, mappings, capacity, count) }
    })
}

/// Lists the alloc nodes of all buffers, in the order they were added. A pool's plan leaves out
/// those inside its children.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_list_buffers(
    plan: *const graphmem_plan,
    allocs: *mut graphmem_plan_node,
    capacity: usize,
    count: *mut usize,
) -> graphmem_status {
    with_plan(plan, |state| {
        let all = state.plan().buffers().map(|buffer| number(buffer.node));
        // SAFETY: the header asks for this much room.
        unsafe { fill(all, allocs, capacity, count) }
    })
}

/// Lists the alloc nodes of the buffers that are live at the peak, largest first. In a pool's plan,
/// one inside a child has the child's node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_list_peak(
    plan: *const graphmem_plan,
    allocs: *mut graphmem_plan_node,
    capacity: usize,
    count: *mut usize,
) -> graphmem_status {
    with_plan(plan, |state| {
        let all = state.source.peak()?.buffers.into_iter().map(|it| number(it.buffer.node));
        // SAFETY: the header asks for this much room.
        unsafe { fill(all, allocs, capacity, count) }
    })
}

/// Describes the buffer of an alloc or a free node. For the free of another plan's buffer, `alloc`
/// is GRAPHMEM_NO_NODE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_buffer(
    plan: *const graphmem_plan,
    node: graphmem_plan_node,
    buffer: *mut graphmem_buffer,
) -> graphmem_status {
    with_plan(plan, |state| {
        let (out, plan, id) = (output!(buffer), state.plan(), state.node(node)?);
        if let (None, PlanSource::Pooled(pooled, _)) = (plan.buffer(id), &state.source) {
            let bytes = pooled.bytes_of(id)?;
            let (address, size, label) = (bytes.start, bytes.end - bytes.start, std::ptr::null());
            let alloc = GRAPHMEM_NO_NODE;
            return out.set(graphmem_buffer { address, size, label, alloc, free: node });
        }
        let neither = || invalid(format!("node {node} is neither an alloc nor a free"));
        let buffer = plan.buffer(id).ok_or_else(neither)?;
        let free = plan.free_of(buffer.node).map_or(GRAPHMEM_NO_NODE, number);
        let label = plan.label(buffer.node).map(c_string);
        let label = label.map(|text| state.labels.entry(buffer.node).or_insert(text).as_ptr());
        let (address, size, alloc) = (buffer.address, buffer.size, number(buffer.node));
        out.set(graphmem_buffer { address, size, label: label.unwrap_or_default(), alloc, free })
    })
}

/// Tells whether the buffers of two alloc nodes share memory, and what would let them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_sharing(
    plan: *const graphmem_plan,
    first: graphmem_plan_node,
    second: graphmem_plan_node,
    sharing: *mut graphmem_sharing,
) -> graphmem_status {
    with_plan(plan, |state| {
        let (out, first, second) = (output!(sharing), state.node(first)?, state.node(second)?);
        let sharing = if let PlanSource::Pooled(plan, _) = &state.source {
            plan.sharing(first, second)?
        } else {
            let (plan, layout) = state.laid_out()?;
            plan.sharing(layout, first, second)?
        };
        let (reason, nodes, bytes) = match sharing {
            Sharing::Shared { bytes } => (GRAPHMEM_SHARING_SHARED, None, bytes),
            Sharing::Unordered { free, alloc } => {
                (GRAPHMEM_SHARING_UNORDERED, Some([free, alloc]), 0)
            }
            Sharing::Escapes { escaping, alloc } => {
                (GRAPHMEM_SHARING_ESCAPES, Some([escaping, alloc]), 0)
            }
            Sharing::LiveTogether => (GRAPHMEM_SHARING_LIVE_TOGETHER, None, 0),
            Sharing::SizesDiffer => (GRAPHMEM_SHARING_SIZES_DIFFER, None, 0),
            Sharing::NotNeeded => (GRAPHMEM_SHARING_NOT_NEEDED, None, 0),
            _ => (0, None, 0),
        };
        let [from, to] = nodes.map_or([GRAPHMEM_NO_NODE; 2], |nodes| nodes.map(number));
        state.explanation = c_string(&sharing.to_string());
        out.set(graphmem_sharing { reason, from, to, bytes, text: state.explanation.as_ptr() })
    })
}

/// For a plan of a native graph, gives the native node that one of its nodes stands for. That may
/// lie in a child graph or a body.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_native_node(
    plan: *const graphmem_plan,
    node: graphmem_plan_node,
    native: *mut graphmem_node,
) -> graphmem_status {
    with_plan(plan, |state| {
        let (native, node) = (output!(native), state.node(node)?);
        let PlanSource::Read(read) = &state.source else {
            return Err(invalid("the plan was not read from a native graph"));
        };
        native.set(pointer(read.native_node(node).unwrap_or_default().0))
    })
}
