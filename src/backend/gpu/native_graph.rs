//! Turning commands into the nodes of a driver's graph.

use std::ffi::c_void;
use std::sync::Arc;

use smallvec::SmallVec;

use super::table::{Function, Handle, HostNode, Slot, Status, call, returned};
use super::{Table, Vendor};
use crate::Result;
use crate::backend::{Command, HostTask, Launch, Step};

/// The graph that an exec was made from. Its nodes name the exec's when they are patched.
pub(super) struct NativeGraph {
    pub(super) graph: Handle,
    pub(super) nodes: Vec<Handle>,
    /// For each node, whether it was made as a copy of a single row.
    pub(super) linear: Vec<bool>,
}

/// A pointer to each argument, as drivers take them. They only read through these.
pub(super) fn argument_pointers(launch: &Launch) -> SmallVec<[*mut c_void; 8]> {
    launch.arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect()
}

pub(super) fn host_node(task: &Arc<HostTask>) -> HostNode {
    unsafe extern "C" fn callback(task: *mut c_void) {
        // SAFETY: whoever enqueued the task keeps it alive until the stream has passed it.
        unsafe { &*task.cast::<HostTask>() }.0();
    }
    HostNode { callback, data: Arc::as_ptr(task).cast_mut().cast() }
}

/// Puts a command into a new or an existing node.
///
/// # Safety
///
/// The device is entered, and the slot's handles and all that the command refers to are valid.
pub(super) unsafe fn place<V: Vendor>(v: &V, slot: Slot<'_>, command: &Command) -> Result<Handle> {
    match command {
        Command::Kernel(launch) => {
            let mut arguments = argument_pointers(launch);
            // SAFETY: the caller's promise; the driver copies the arguments during the call.
            unsafe { v.kernel_node(slot, launch, arguments.as_mut_ptr()) }
        }
        // SAFETY: the caller's promise.
        Command::Fill(fill) => unsafe { v.fill_node(slot, fill) },
        // SAFETY: the caller's promise.
        Command::Transfer(transfer) => unsafe { v.transfer_node(slot, transfer) },
        Command::Host(task) => {
            let (t, params) = (v.table(), host_node(task));
            // SAFETY: the caller's promise.
            unsafe { slot.put(v, t.add_host_node, t.set_host_node, &params) }
        }
    }
}

impl NativeGraph {
    /// Builds the graph and its exec, or leaves nothing behind.
    ///
    /// # Safety
    ///
    /// As for [`place`], for every command.
    pub(super) unsafe fn build<V: Vendor>(
        v: &V,
        t: &Table,
        steps: &[Step<'_>],
    ) -> Result<(Handle, Self)> {
        // SAFETY: the output is valid.
        let graph = returned(|out| unsafe { call!(v, t.create_graph, out, 0) })?;
        let mut nodes = Vec::with_capacity(steps.len());
        let mut fill_and_instantiate = || {
            for step in steps {
                let before: SmallVec<[Handle; 4]> =
                    step.dependencies.iter().map(|&earlier| nodes[earlier]).collect();
                let slot = Slot::New { graph, dependencies: &before };
                nodes.push(match step.command {
                    // SAFETY: the caller's promise, and the handles were just made.
                    Some(command) => unsafe { place(v, slot, command) }?,
                    // SAFETY: the handles were just made.
                    None => returned(|out| unsafe {
                        call!(v, t.add_empty_node, out, graph, list(&before), before.len())
                    })?,
                });
            }
            // SAFETY: the graph is complete.
            returned(|out| unsafe { call!(v, t.instantiate, out, graph, 0) })
        };
        let exec = fill_and_instantiate().inspect_err(|_| {
            // SAFETY: nothing else knows this graph.
            let _ = unsafe { call!(v, t.destroy_graph, graph) };
        })?;
        let is_linear = |step: &Step<'_>| matches!(step.command, Some(Command::Transfer(transfer)) if transfer.is_linear());
        Ok((exec, Self { graph, nodes, linear: steps.iter().map(is_linear).collect() }))
    }
}

/// A list as drivers want it: null when empty.
fn list(handles: &[Handle]) -> *const Handle {
    if handles.is_empty() { std::ptr::null() } else { handles.as_ptr() }
}

type Add<P> = unsafe extern "C" fn(*mut Handle, Handle, *const Handle, usize, *const P) -> Status;
type Set<P> = unsafe extern "C" fn(Handle, Handle, *const P) -> Status;

impl Slot<'_> {
    /// Adds or sets a node whose calls take one struct of parameters.
    ///
    /// # Safety
    ///
    /// As for [`place`].
    pub(super) unsafe fn put<V: Vendor, P>(
        self,
        v: &V,
        add: Function<Add<P>>,
        set: Function<Set<P>>,
        params: &P,
    ) -> Result<Handle> {
        self.fill(
            // SAFETY: the caller's promise.
            |out, graph, before, count| unsafe { call!(v, add, out, graph, before, count, params) },
            // SAFETY: the caller's promise.
            |exec, node| unsafe { call!(v, set, exec, node, params) },
        )
    }

    /// Runs whichever of the two calls this slot needs.
    pub(super) fn fill(
        self,
        add: impl FnOnce(*mut Handle, Handle, *const Handle, usize) -> Result<()>,
        set: impl FnOnce(Handle, Handle) -> Result<()>,
    ) -> Result<Handle> {
        match self {
            Self::New { graph, dependencies } => {
                returned(|out| add(out, graph, list(dependencies), dependencies.len()))
            }
            Self::Existing { exec, node } => set(exec, node).map(|()| node),
        }
    }
}
