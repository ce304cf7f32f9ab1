//! Any nodes, edges and edits: the planner against the checker, and both against plain searches.

use graphmem::plan::{AddressCounter, Buffer, Error, NodeId, Plan, Policy, check};

use super::choices::Choices;
use super::plan_support::oracle::{Closure, sharing_is_ordered};

const MOST_STEPS: usize = 160;

struct Run<'a> {
    choices: Choices<'a>,
    plan: Plan,
    addresses: AddressCounter,
    /// Whether an edge or a node was removed, which alone can make a plan invalid.
    removed: bool,
    layouts: usize,
}

/// Returns how many layouts were checked.
pub(crate) fn run(bytes: &[u8]) -> usize {
    let mut choices = Choices(bytes);
    let page = [2 << 20, 4096, 512, 1 << 30][choices.below(4)];
    let policy = match choices.below(8) {
        0 | 1 => Policy::ExactSize,
        2 => Policy::Unaliased,
        _ => Policy::Packed,
    };
    let (plan, addresses) = (Plan::new(page, policy).unwrap(), AddressCounter::new(page));
    let mut run = Run { choices, plan, addresses, removed: false, layouts: 0 };
    for _ in 0..MOST_STEPS {
        if run.choices.remain() {
            run.step();
        }
    }
    run.check_order();
    run.check_layout();
    run.layouts
}

/// Whether `from` is one of `nodes`, or an ancestor of one.
fn reaches(plan: &Plan, from: NodeId, nodes: &[NodeId]) -> bool {
    let mut found = nodes.to_vec();
    let mut next = 0;
    while let Some(&node) = found.get(next) {
        for dependency in plan.dependencies(node).unwrap() {
            if !found.contains(dependency) {
                found.push(*dependency);
            }
        }
        next += 1;
    }
    found.contains(&from)
}

impl Run<'_> {
    fn step(&mut self) {
        match self.choices.below(64) {
            0..24 => self.alloc(),
            24..44 => self.free(),
            44..52 => {
                self.with_deps(|run, deps| run.plan.add_work(deps).unwrap());
            }
            52..54 => {
                self.with_deps(|run, deps| run.plan.add_empty(deps).unwrap());
            }
            54..58 => self.add_edge(),
            58..60 => {
                if let Some(buffer) = self.choices.pick(self.plan.buffers()) {
                    self.plan.keep_whole(buffer.node).unwrap();
                }
            }
            60 => self.remove(),
            61 => self.plan = self.plan.fork(),
            _ => self.check_layout(),
        }
    }

    /// Half of all nodes follow just the last one, since the planner treats chains specially.
    fn with_deps<T>(&mut self, add: impl FnOnce(&mut Self, &[NodeId]) -> T) -> T {
        let mut deps: Vec<NodeId> = match self.choices.below(8).checked_sub(4) {
            None => self.plan.nodes().last().into_iter().collect(),
            Some(count) => {
                (0..count).filter_map(|_| self.choices.pick(self.plan.nodes())).collect()
            }
        };
        deps.sort_unstable();
        deps.dedup();
        add(self, &deps)
    }

    fn alloc(&mut self) {
        let pages = if self.choices.one_in(4) { 256 } else { 4 };
        let size = self.choices.size(self.plan.page_size(), pages);
        let buffer = self.with_deps(|run, deps| {
            run.plan.add_alloc(deps, size, |bytes| run.addresses.reserve(bytes)).unwrap()
        });
        assert!(buffer.address.is_multiple_of(512) && buffer.size == size);
    }

    fn free(&mut self) {
        let unfreed = self.plan.buffers().filter(|it| self.plan.free_of(it.node).is_none());
        let Some(buffer) = self.choices.pick(unfreed) else { return };
        let names_alloc = !self.choices.one_in(4);
        self.with_deps(|run, deps| {
            let mut deps = deps.to_vec();
            if names_alloc && !deps.contains(&buffer.node) {
                deps.push(buffer.node);
            }
            let ordered = reaches(&run.plan, buffer.node, &deps);
            let refusal = run.plan.add_free(&deps, buffer.node).err();
            assert_eq!(refusal, (!ordered).then_some(Error::FreeBeforeAlloc { buffer }));
        });
    }

    fn add_edge(&mut self) {
        let mut node = || self.choices.pick(self.plan.nodes());
        let (Some(from), Some(to)) = (node(), node()) else { return };
        let expected = if self.plan.dependencies(to).unwrap().contains(&from) {
            Err(Error::DuplicateEdge { from, to })
        } else if reaches(&self.plan, to, &[from]) {
            Err(Error::Cycle { from, to })
        } else {
            Ok(())
        };
        assert_eq!(self.plan.add_edge(from, to), expected);
    }

    fn remove(&mut self) {
        let Some(node) = self.choices.pick(self.plan.nodes()) else { return };
        self.removed = true;
        let from = self.choices.pick(self.plan.dependencies(node).unwrap().iter().copied());
        match from.filter(|_| self.choices.one_in(2)) {
            Some(from) => self.plan.remove_edge(from, node).unwrap(),
            None => {
                let has_free = self.plan.free_of(node).is_some();
                assert_eq!(self.plan.remove_node(node).is_err(), has_free);
            }
        }
    }

    /// The plan's own order, and that of its work once memory nodes are contracted away.
    fn check_order(&self) {
        let (plan, closure) = (&self.plan, Closure::of(&self.plan));
        for (a, b) in plan.nodes().flat_map(|a| plan.nodes().map(move |b| (a, b))) {
            assert_eq!(plan.precedes(a, b), Ok(closure.precedes(a, b)), "{a} and {b}");
        }
        let (steps, mut ancestors) = (plan.contract(), Vec::<Vec<bool>>::new());
        for step in &steps {
            let follows = |earlier: usize| {
                step.dependencies.iter().any(|&dep| dep == earlier || ancestors[dep][earlier])
            };
            let row: Vec<bool> = (0..steps.len()).map(follows).collect();
            assert!(steps.iter().zip(&row).all(|(earlier, &follows)| {
                follows == closure.precedes(earlier.node, step.node)
            }));
            ancestors.push(row);
        }
    }

    fn check_layout(&mut self) {
        let plan = &self.plan;
        let frees_before = |a: Buffer, node: NodeId| {
            plan.free_of(a.node).is_some_and(|free| reaches(plan, free, &[node]))
        };
        match plan.layout() {
            Ok(layout) => {
                assert_eq!(check(plan, layout.pieces()), Ok(()));
                assert!(sharing_is_ordered(plan, layout.pieces()));
                assert!(layout.footprint_bytes() >= layout.peak_live_bytes());
                self.layouts += 1;
            }
            Err(Error::FreeBeforeAlloc { buffer }) if self.removed => {
                assert!(!reaches(plan, buffer.node, &[plan.free_of(buffer.node).unwrap()]));
            }
            Err(Error::UnorderedOverlap { first, second }) if self.removed => {
                assert!(!frees_before(first, second.node) && !frees_before(second, first.node));
            }
            Err(error) => panic!("{error}"),
        }
    }
}
