//! Adding, changing and removing a plan's nodes and edges.

use std::ops::Range;

use library::executor::PoolPlan;
use library::plan::NodeId;

use crate::arguments::{graphmem_buffer_options, list, output, to_alloc};
use crate::plan::{graphmem_plan, graphmem_plan_node, using_plan, with_plan, with_plan_unlocked};
use crate::plan_source::PlanSource;
use crate::status::{CallResult, graphmem_status, guard, invalid};

/// Some bytes of the device's memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct graphmem_range {
    pub address: u64,
    pub size: u64,
}

/// Adds a node that runs something, or only orders others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_add_work(
    plan: *mut graphmem_plan,
    dependencies: *const graphmem_plan_node,
    dependency_count: usize,
    node: *mut graphmem_plan_node,
) -> graphmem_status {
    with_plan(plan, |state| {
        let add = |source: &mut PlanSource, before: &[NodeId]| {
            source.edit(|plan| plan.add_work(before), |plan| plan.add_work(before))
        };
        let node = output!(node);
        // SAFETY: the header asks for a valid list.
        node.set(unsafe { state.add((dependencies, dependency_count), add) }?)
    })
}

/// Adds an alloc node, and gives its buffer a final address. `options` may be null, and its peers
/// are used only in a pool's plan. Calls back there, and any other call on the plan meanwhile gives 401.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_add_alloc(
    plan: *mut graphmem_plan,
    dependencies: *const graphmem_plan_node,
    dependency_count: usize,
    size: u64,
    options: *const graphmem_buffer_options,
    node: *mut graphmem_plan_node,
    address: *mut u64,
) -> graphmem_status {
    with_plan_unlocked(plan, |state| {
        let (node, address, mut given) = (output!(node), output!(address), 0);
        // SAFETY: the header asks for valid options.
        let alloc = unsafe { to_alloc(size, options) }?;
        let add = |source: &mut PlanSource, before: &[NodeId]| {
            let buffer = source.add_alloc(before, alloc)?;
            given = buffer.address;
            Ok(buffer.node)
        };
        // SAFETY: and for a valid list.
        node.set(unsafe { state.add((dependencies, dependency_count), add) }?)?;
        address.set(given)
    })
}

/// Adds the node that frees the buffer of `alloc`, which must precede it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_add_free(
    plan: *mut graphmem_plan,
    dependencies: *const graphmem_plan_node,
    dependency_count: usize,
    alloc: graphmem_plan_node,
    node: *mut graphmem_plan_node,
) -> graphmem_status {
    with_plan(plan, |state| {
        let (node, alloc) = (output!(node), state.node(alloc)?);
        let add = |source: &mut PlanSource, before: &[NodeId]| {
            source.edit(|plan| plan.add_free(before, alloc), |plan| plan.add_free_of(before, alloc))
        };
        // SAFETY: the header asks for a valid list.
        node.set(unsafe { state.add((dependencies, dependency_count), add) }?)
    })
}

/// Adds the node that frees the plan's newest buffer at `address`. In a pool's plan the edge from the
/// alloc may come later, and the buffer may be one that escapes another plan, such as a child or a parent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_add_free_address(
    plan: *mut graphmem_plan,
    dependencies: *const graphmem_plan_node,
    dependency_count: usize,
    address: u64,
    node: *mut graphmem_plan_node,
) -> graphmem_status {
    with_plan(plan, |state| {
        let add =
            |source: &mut PlanSource, before: &[NodeId]| source.add_free_address(before, address);
        let node = output!(node);
        // SAFETY: the header asks for a valid list.
        node.set(unsafe { state.add((dependencies, dependency_count), add) }?)
    })
}

/// The child is copied first, so no two plans are ever locked together.
fn copy_of(child: *const graphmem_plan) -> CallResult<PoolPlan> {
    using_plan(child, |state| Ok(state.source.pooled()?.0.clone()))
}

/// In a pool's plan, adds a node that runs `child` as it is now. Their buffers share memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_add_child(
    plan: *mut graphmem_plan,
    dependencies: *const graphmem_plan_node,
    dependency_count: usize,
    child: *const graphmem_plan,
    node: *mut graphmem_plan_node,
) -> graphmem_status {
    guard(|| {
        let (child, node) = (copy_of(child)?, output!(node));
        let add = |source: &mut PlanSource, before: &[NodeId]| {
            Ok(source.pooled_mut()?.add_child(before, child)?)
        };
        // SAFETY: the header asks for a valid list.
        node.set(using_plan(plan, |it| unsafe { it.add((dependencies, dependency_count), add) })?)
    })
}

/// Puts `child`, as it is now, in place of the one that `node` runs.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_plan_set_child(
    plan: *mut graphmem_plan,
    node: graphmem_plan_node,
    child: *const graphmem_plan,
) -> graphmem_status {
    guard(|| {
        let child = copy_of(child)?;
        using_plan(plan, |state| {
            let node = state.node(node)?;
            Ok(state.changing().pooled_mut()?.set_child(node, child)?)
        })
    })
}

fn to_bytes(&graphmem_range { address, size }: &graphmem_range) -> CallResult<Range<u64>> {
    let wraps = || invalid(format!("{size} bytes at {address:#x} run past the last address"));
    Ok(address..address.checked_add(size).ok_or_else(wraps)?)
}

/// In a pool's plan, says which bytes a work node touches, such as a memset or a copy. Those outside
/// the pool are ignored. A backing is then refused unless the node lies between each buffer's alloc
/// and its free, and a launch unless other plans' buffers are live.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_set_uses(
    plan: *mut graphmem_plan,
    node: graphmem_plan_node,
    ranges: *const graphmem_range,
    range_count: usize,
) -> graphmem_status {
    with_plan(plan, |state| {
        // SAFETY: the header asks for a valid list.
        let ranges = unsafe { list(ranges, range_count, "ranges") }?;
        let ranges = ranges.iter().map(to_bytes).collect::<CallResult<Vec<_>>>()?;
        let node = state.node(node)?;
        Ok(state.changing().pooled_mut()?.set_uses(node, &ranges)?)
    })
}

/// Makes `to` depend on `from`, whichever was added first.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_plan_add_edge(
    plan: *mut graphmem_plan,
    from: graphmem_plan_node,
    to: graphmem_plan_node,
) -> graphmem_status {
    with_plan(plan, |state| {
        let (from, to) = (state.node(from)?, state.node(to)?);
        state.changing().edit(|plan| plan.add_edge(from, to), |plan| plan.add_edge(from, to))
    })
}

/// If two buffers share an address because of the edge, the plan cannot be laid out until some other
/// path restores the order.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_plan_remove_edge(
    plan: *mut graphmem_plan,
    from: graphmem_plan_node,
    to: graphmem_plan_node,
) -> graphmem_status {
    with_plan(plan, |state| {
        let (from, to) = (state.node(from)?, state.node(to)?);
        state.changing().edit(|plan| plan.remove_edge(from, to), |plan| plan.remove_edge(from, to))
    })
}

/// Removes a node and its edges. Other nodes keep their numbers. Without its free a buffer escapes
/// again, and an alloc node can go only after its free node.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_plan_remove_node(
    plan: *mut graphmem_plan,
    node: graphmem_plan_node,
) -> graphmem_status {
    with_plan(plan, |state| {
        let node = state.node(node)?;
        state.changing().edit(|plan| plan.remove_node(node), |plan| plan.remove_node(node))
    })
}
