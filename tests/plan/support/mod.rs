//! What the planner's tests share: a builder, graph generators and brute-force oracles.

#![allow(dead_code, reason = "each test file uses a part")]

pub(crate) mod captures;
pub(crate) mod oracle;
pub(crate) mod serving;
pub(crate) mod shapes;

use graphmem::plan::{AddressCounter, Buffer, Layout, NodeId, Plan, Policy, check};

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const PAGE: u64 = 2 * MIB;

/// A plan with its own addresses, and a cursor for adding nodes in series.
pub(crate) struct Builder {
    pub(crate) plan: Plan,
    pub(crate) reservations: Vec<(u64, u64)>,
    pub(crate) last: Option<NodeId>,
    counter: AddressCounter,
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self::with(Policy::Packed)
    }

    pub(crate) fn with(policy: Policy) -> Self {
        Self {
            plan: Plan::new(PAGE, policy).unwrap(),
            reservations: Vec::new(),
            last: None,
            counter: AddressCounter::new(PAGE),
        }
    }

    pub(crate) fn alloc(&mut self, deps: &[NodeId], size: u64) -> Buffer {
        let reserve = |bytes| {
            self.counter.reserve(bytes).inspect(|&base| self.reservations.push((base, bytes)))
        };
        self.plan.add_alloc(deps, size, reserve).unwrap()
    }

    pub(crate) fn then_alloc(&mut self, size: u64) -> Buffer {
        let last = self.last;
        let buffer = self.alloc(last.as_slice(), size);
        self.last = Some(buffer.node);
        buffer
    }

    pub(crate) fn then_work(&mut self) -> NodeId {
        let node = self.plan.add_work(self.last.as_slice()).unwrap();
        *self.last.insert(node)
    }

    pub(crate) fn then_free(&mut self, buffer: Buffer) -> NodeId {
        let node = self.plan.add_free(self.last.as_slice(), buffer.node).unwrap();
        *self.last.insert(node)
    }

    /// The layout, which the checker must accept.
    pub(crate) fn layout(&self) -> Layout {
        let layout = self.plan.layout().unwrap();
        assert_eq!(check(&self.plan, layout.pieces()), Ok(()));
        layout
    }

    /// The same graph, rebuilt in topological order at the same addresses.
    pub(crate) fn replay(&self) -> Plan {
        let mut copy = Plan::new(PAGE, self.plan.policy()).unwrap();
        for &(base, size) in &self.reservations {
            copy.note_reservation(base, size).unwrap();
        }
        let mut ids = vec![None; self.plan.nodes().last().map_or(0, |node| node.index() + 1)];
        for node in self.plan.topological_order() {
            let id = |old: &NodeId| ids[old.index()].unwrap();
            let deps: Vec<NodeId> = self.plan.dependencies(node).unwrap().iter().map(id).collect();
            let new = match self.plan.buffer(node) {
                Some(it) if it.node == node => {
                    copy.add_alloc_at(&deps, it.address, it.size).map(|it| it.node)
                }
                Some(it) => copy.add_free(&deps, id(&it.node)),
                None => copy.add_work(&deps),
            };
            ids[node.index()] = Some(new.unwrap());
        }
        copy
    }
}
