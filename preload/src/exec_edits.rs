//! Reading or changing one node of an exec. The vendor serves that, under its own names for the two.

use std::ffi::c_int;

use graphmem::driver::{node_type, output};
use graphmem::native::{DISABLED_MEMSET, RawExec, RawGraph, RawNode};
use graphmem::{Error, Result, hip_code};

use crate::arguments::{AnyNode, Given, In, Out};
use crate::call::Code;
use crate::ends::{self, Ends};
use crate::layouts::{MemsetParams, NodeHeader};
use crate::runtime::Runtime;

const FIRST_HIP_WITH_ONE_MEMSET_FORM: c_int = 70_000_000;

pub(crate) struct ExecEdit<'a> {
    pub(crate) runtime: &'static Runtime,
    /// As the program knows them.
    pub(crate) exec: RawExec,
    pub(crate) node: Given<RawNode>,
    /// Makes the real call on an exec and a node, with the program's other arguments.
    pub(crate) forward: &'a dyn Fn(RawExec, Given<RawNode>) -> Code,
}

/// What a call does to a node.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    SetsParameters,
    KeepsParameters,
}

impl ExecEdit<'_> {
    pub(crate) fn pass_on(&self, ends: Ends) -> Result<Code> {
        self.pass_while(Effect::SetsParameters, || self.runtime.lend(ends))
    }

    /// Asks whether the node is enabled.
    pub(crate) fn pass_switch(&self) -> Result<Code> {
        self.pass_while(Effect::KeepsParameters, || Ok(()))
    }

    /// Makes the real call on the exec and the node that the vendor knows. `ready` comes just before
    /// it, and what that returns is kept until after.
    fn pass_while<T>(&self, effect: Effect, ready: impl FnOnce() -> Result<T>) -> Result<Code> {
        let Some(served) = self.runtime.execs.get(self.exec) else {
            let _kept = ready()?;
            return Ok((self.forward)(self.exec, self.node));
        };
        self.runtime.refuse_memory_node(self.node)?;
        let exec = served.exec.read();
        // SAFETY: the program gave this node to the runtime.
        let node = unsafe { exec.node(self.node.raw()) }?;
        // SAFETY: it lives as long as the exec, which is locked.
        let (raw, node) = (exec.raw(), unsafe { Given::new(node) });
        let _kept = ready()?;
        let forward = || (self.forward)(raw, node);
        match effect {
            // SAFETY: the node is live, as above.
            Effect::SetsParameters => unsafe { exec.set_node(node.raw(), forward) },
            Effect::KeepsParameters => Ok(forward()),
        }
    }

    fn is_served(&self) -> bool {
        self.runtime.execs.get(self.exec).is_some()
    }

    pub(crate) fn set_enabled(&self, is_enabled: bool) -> Result<Code> {
        let (binding, node) = (self.runtime.binding(), self.node.raw().0);
        let may_lose_order = !is_enabled && self.runtime.is_cuda();
        // SAFETY: the program gave this node to the runtime, and the output is valid.
        let kind = || output(|out| unsafe { binding.node_type(node, out) });
        self.pass_while(Effect::KeepsParameters, || {
            if may_lose_order && self.is_served() && kind() == Ok(node_type::MEMSET) {
                return Err(Error::Invalid { what: "node", reason: DISABLED_MEMSET.into() });
            }
            Ok(())
        })
    }

    pub(crate) fn set_memset(&self, params: In<MemsetParams>) -> Result<Code> {
        if !self.runtime.is_cuda()
            // SAFETY: the runtime is HIP.
            && let Some(memset) = unsafe { params.of_hip() }.get()
        {
            self.refuse_wide_rows(
                memset.element_size,
                [memset.width, memset.height],
                memset.pitch,
            )?;
        }
        self.pass_on(ends::of_memset(params))
    }

    pub(crate) fn set_driver_memset(&self, params: In<MemsetParams>) -> Result<Code> {
        if self.runtime.version() >= FIRST_HIP_WITH_ONE_MEMSET_FORM {
            return self.set_memset(params);
        }
        // SAFETY: the runtime is ROCm 6.
        if let Some(memset) = unsafe { params.of_hip_6_driver() }.get() {
            self.refuse_wide_rows(
                memset.element_size,
                [memset.width, memset.height],
                memset.pitch,
            )?;
        }
        self.pass_on(ends::of_memset(params))
    }

    /// ROCm would overrun each row into other buffers, and one node cannot be made several here.
    fn refuse_wide_rows(
        &self,
        element_size: u32,
        [width, height]: [u64; 2],
        pitch: u64,
    ) -> Result<()> {
        let has_gaps = height > 1 && pitch != width.saturating_mul(element_size.into());
        if has_gaps && element_size > 1 && self.is_served() {
            let reason = "it sets rows of 2- or 4-byte elements, which ROCm would overrun; update the whole exec instead";
            return Err(Error::Invalid { what: "memset", reason: reason.into() });
        }
        Ok(())
    }

    pub(crate) fn set_any(&self, params: Out<NodeHeader>) -> Result<Code> {
        match params.by_type(self.runtime.is_cuda()) {
            AnyNode::Child(child) => self.set_child(child),
            AnyNode::Memset(params) => self.set_memset(params),
            node => self.pass_on(ends::of_any(&node)),
        }
    }

    /// An exec's memory is laid out for the whole graph, so one child's buffers cannot change alone.
    pub(crate) fn set_child(&self, new: Given<RawGraph>) -> Result<Code> {
        for graph in [self.old_child(), new] {
            if self.runtime.serving(graph)?.is_some() {
                let message = "it has alloc or free nodes; update the whole exec instead".into();
                let (call, code) = ("replacing a child graph", hip_code::NOT_SUPPORTED);
                return Err(Error::Driver { call, code, message });
            }
        }
        self.pass_while(Effect::SetsParameters, || Ok(self.runtime.lend_to(new)))
    }

    /// Null unless the exec is ours and the node is a child.
    fn old_child(&self) -> Given<RawGraph> {
        let (binding, node) = (self.runtime.binding(), self.node.raw().0);
        // SAFETY: the program gave this node to the runtime, and the output is valid.
        let ask = || output(|out| unsafe { binding.child_graph(node, out) }).unwrap_or_default();
        let graph = if self.is_served() { ask() } else { 0 };
        // SAFETY: a child lives as long as its node.
        unsafe { Given::new(RawGraph(graph)) }
    }
}
