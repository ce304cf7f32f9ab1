//! Making and destroying plans: with no device, in a pool, or from a native graph.

use std::collections::HashMap;
use std::ffi::CString;

use library::executor::PoolPlan;
use library::plan::{Layout, NodeId, Plan};
use parking_lot::Mutex;

use crate::allocator::{find, graphmem_allocator};
use crate::arguments::{graphmem_graph, list, output, raw_graph, to_policy};
use crate::handles::ObjectTable;
use crate::plan_source::PlanSource;
use crate::pool::{find_pool, graphmem_pool};
use crate::status::{
    CallResult, Failure, GRAPHMEM_ERROR_ILLEGAL_STATE, graphmem_status, guard, invalid,
};

/// A node of a plan. They are numbered from 0, in the order they were added.
pub type graphmem_plan_node = u32;

/// A graph of alloc, free and work nodes, with an address for each buffer.
#[derive(Debug)]
pub struct graphmem_plan(
    /// It is empty while a call that makes callbacks has the state.
    Mutex<Option<PlanState>>,
);

#[derive(Debug)]
pub(crate) struct PlanState {
    pub(crate) source: PlanSource,
    /// By number, removed ones included.
    nodes: Vec<NodeId>,
    /// Made when first asked for, and dropped by any change.
    layout: Option<Layout>,
    /// Texts that C may still point to.
    pub(crate) labels: HashMap<NodeId, CString>,
    pub(crate) explanation: CString,
}

static PLANS: ObjectTable<graphmem_plan> = ObjectTable::new("plan");

fn new_handle(source: PlanSource, nodes: Vec<NodeId>) -> *mut graphmem_plan {
    let (labels, explanation) = Default::default();
    let state = PlanState { source, nodes, layout: None, labels, explanation };
    PLANS.add(graphmem_plan(Mutex::new(Some(state))))
}

impl PlanState {
    pub(crate) fn plan(&self) -> &Plan {
        self.source.plan()
    }

    pub(crate) fn node(&self, number: graphmem_plan_node) -> CallResult<NodeId> {
        let count = self.nodes.len();
        let unknown = || invalid(format!("there is no node {number}; the plan has {count}"));
        self.nodes.get(number as usize).copied().ok_or_else(unknown)
    }

    pub(crate) fn laid_out(&mut self) -> CallResult<(&Plan, &Layout)> {
        let layout = self.layout.take().map_or_else(|| self.source.layout(), Ok)?;
        Ok((self.source.plan(), self.layout.insert(layout)))
    }

    pub(crate) fn changing(&mut self) -> &mut PlanSource {
        self.layout = None;
        &mut self.source
    }

    /// Lets `add` make a node after these dependencies, and returns its number.
    pub(crate) unsafe fn add(
        &mut self,
        (first, count): (*const graphmem_plan_node, usize),
        add: impl FnOnce(&mut PlanSource, &[NodeId]) -> CallResult<NodeId>,
    ) -> CallResult<graphmem_plan_node> {
        // SAFETY: the header asks for a valid list.
        let numbers = unsafe { list(first, count, "dependencies") }?;
        let before =
            numbers.iter().map(|&number| self.node(number)).collect::<CallResult<Vec<_>>>()?;
        let node = add(self.changing(), &before)?;
        self.nodes.push(node);
        Ok(number(node))
    }
}

pub(crate) fn number(node: NodeId) -> graphmem_plan_node {
    node.index() as graphmem_plan_node
}

fn usable(place: &mut Option<PlanState>) -> CallResult<&mut PlanState> {
    let Some(state) = place else {
        let message = "the plan cannot be used while another call is adding an alloc to it";
        return Err(Failure(GRAPHMEM_ERROR_ILLEGAL_STATE, message.into()));
    };
    if let Some(scope) = state.source.scope() {
        scope.check_process()?;
    }
    Ok(state)
}

pub(crate) fn using_plan<T>(
    plan: *const graphmem_plan,
    body: impl FnOnce(&mut PlanState) -> CallResult<T>,
) -> CallResult<T> {
    body(usable(&mut PLANS.get(plan)?.0.lock())?)
}

pub(crate) fn with_plan(
    plan: *const graphmem_plan,
    body: impl FnOnce(&mut PlanState) -> CallResult,
) -> graphmem_status {
    guard(|| using_plan(plan, body))
}

/// As [`with_plan`], for a call that makes callbacks if the plan is a pool's. No lock is held then.
pub(crate) fn with_plan_unlocked(
    plan: *const graphmem_plan,
    body: impl FnOnce(&mut PlanState) -> CallResult,
) -> graphmem_status {
    guard(|| {
        let object = PLANS.get(plan)?;
        let mut place = object.0.lock();
        let state = usable(&mut place)?;
        if state.source.scope().is_none() {
            return body(state);
        }
        let mut state = place.take().expect("it is usable");
        drop(place);
        let outcome = body(&mut state);
        *object.0.lock() = Some(state);
        outcome
    })
}

/// Makes an empty plan, which needs no device. `page_size` is the unit of mapping, a power of two.
/// Buffers get addresses from `base` up, which is a multiple of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_create(
    page_size: u64,
    policy: u32,
    base: u64,
    plan: *mut *mut graphmem_plan,
) -> graphmem_status {
    guard(|| {
        let (out, plan) = (output!(plan), Plan::new(page_size, to_policy(policy)?)?);
        if !base.is_multiple_of(page_size) {
            return Err(invalid(format!(
                "`base` is {base:#x}, which is not a multiple of {page_size}"
            )));
        }
        out.set(new_handle(PlanSource::Built(plan, base), Vec::new()))
    })
}

/// Makes an empty plan whose buffers get their addresses from a pool. Keep one beside each graph. It
/// must have every node of that, and no edge that your executor does not keep.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_create_in(
    pool: *mut graphmem_pool,
    plan: *mut *mut graphmem_plan,
) -> graphmem_status {
    guard(|| {
        let (pool, out) = (find_pool(pool)?, output!(plan));
        let source = PlanSource::Pooled(Box::new(PoolPlan::new(&pool.pool)), pool.scope.clone());
        out.set(new_handle(source, Vec::new()))
    })
}

/// Copies a plan, unless it is a native graph's. The copy has the same node numbers, and the same
/// buffers at the same addresses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_clone(
    plan: *const graphmem_plan,
    clone: *mut *mut graphmem_plan,
) -> graphmem_status {
    with_plan(plan, |state| {
        output!(clone).set(new_handle(state.source.try_clone()?, state.nodes.clone()))
    })
}

/// Reads a native graph as graphmem_instantiate would, with its children and bodies in their
/// places. It takes no device memory. The plan can be asked about, but not changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_plan_from_graph(
    allocator: *const graphmem_allocator,
    graph: graphmem_graph,
    plan: *mut *mut graphmem_plan,
) -> graphmem_status {
    guard(|| {
        let (allocator, plan) = (find(allocator)?, output!(plan));
        // SAFETY: the header asks for a live graph.
        let read = unsafe { allocator.plan(raw_graph(graph)) }?;
        let nodes = read.plan().nodes().collect();
        plan.set(new_handle(PlanSource::Read(read), nodes))
    })
}

/// Texts that it gave out go with it.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_plan_destroy(plan: *mut graphmem_plan) -> graphmem_status {
    guard(|| {
        let scope = using_plan(plan, |state| Ok(state.source.scope().cloned()))?;
        let object = PLANS.remove(plan)?;
        if let Some(scope) = scope {
            scope.drop_user(object);
        }
        Ok(())
    })
}
