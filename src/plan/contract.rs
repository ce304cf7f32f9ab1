//! The graph that a driver runs: the work nodes, in the order that the other nodes implied.

use super::build::NodeRole;
use super::index::{IndexVec, NodeIndex};
use super::tuning::PRUNED_DEPENDENCIES;
use super::{NodeId, Plan};

/// A node that remains after [`Plan::contract`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// A work node, or any other node that stays as a junction and runs nothing.
    pub node: NodeId,
    /// The positions of earlier steps that this one depends on, ascending.
    pub dependencies: Vec<usize>,
}

/// The steps that a node's successors depend on. On a chain that is never more than one.
#[derive(Clone, Default)]
enum Frontier {
    #[default]
    Nothing,
    One(usize),
    #[allow(clippy::box_collection, reason = "it keeps the common cases small")]
    Many(Box<Vec<usize>>),
}

impl Frontier {
    fn len(&self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::One(_) => 1,
            Self::Many(list) => list.len(),
        }
    }

    fn into_vec(self) -> Vec<usize> {
        match self {
            Self::Nothing => Vec::new(),
            Self::One(step) => vec![step],
            Self::Many(list) => *list,
        }
    }

    /// Appending the shorter list keeps a long run of joins near-linear.
    fn join(self, other: Self) -> Self {
        let (long, short) = if self.len() < other.len() { (other, self) } else { (self, other) };
        if short.len() == 0 {
            return long;
        }
        let mut list = long.into_vec();
        list.extend(short.into_vec());
        Self::Many(Box::new(list))
    }
}

fn junction_saves_edges(incoming: usize, outgoing: usize) -> bool {
    incoming * outgoing > incoming + outgoing
}

impl Plan {
    /// The work nodes in topological order, ordered among themselves exactly as in the plan.
    ///
    /// Alloc, free and empty nodes are left out, except where that would multiply edges.
    pub fn contract(&self) -> Vec<Step> {
        self.contract_to(|node| self.roles[node] == NodeRole::Work)
    }

    /// The same, with some other nodes counted as work.
    pub(crate) fn contract_keeping(&self, is_kept: impl Fn(NodeId) -> bool) -> Vec<Step> {
        self.contract_to(|node| self.roles[node] == NodeRole::Work || is_kept(self.dag.id(node)))
    }

    fn contract_to(&self, is_work: impl Fn(NodeIndex) -> bool) -> Vec<Step> {
        let work = self.roles.indices().filter(|&node| is_work(node)).count();
        if work == 0 {
            return Vec::new();
        }
        let order = self.dag.topological_order();
        let mut readers = self.count_readers(&order, &is_work);
        let mut frontiers = IndexVec::filled(Frontier::Nothing, self.roles.len());
        let mut steps = Vec::with_capacity(work);
        for node in order {
            let (is_work, outgoing) = (is_work(node), readers[node] as usize);
            if !is_work && outgoing == 0 {
                continue;
            }
            let mut all = Frontier::Nothing;
            for dep in self.dag.deps(node) {
                readers[dep.index] -= 1;
                all = all.join(match readers[dep.index] {
                    0 => std::mem::take(&mut frontiers[dep.index]),
                    _ => frontiers[dep.index].clone(),
                });
            }
            if let Frontier::Many(list) = &mut all
                && (is_work || outgoing > 1)
            {
                self.prune(list, &steps);
            }
            if is_work || junction_saves_edges(all.len(), outgoing) {
                steps.push(Step { node: self.dag.id(node), dependencies: all.into_vec() });
                all = Frontier::One(steps.len() - 1);
            }
            frontiers[node] = all;
        }
        steps
    }

    /// How many successors of each node are work, or lead to some. The others need no edge.
    fn count_readers(
        &self,
        order: &[NodeIndex],
        is_work: impl Fn(NodeIndex) -> bool,
    ) -> IndexVec<NodeIndex, u32> {
        let mut readers = IndexVec::filled(0, self.roles.len());
        for &node in order.iter().rev() {
            if is_work(node) || readers[node] > 0 {
                for dep in self.dag.deps(node) {
                    readers[dep.index] += 1;
                }
            }
        }
        readers
    }

    /// Sorts a list of steps, and drops those that another of them depends on.
    fn prune(&self, list: &mut Vec<usize>, steps: &[Step]) {
        list.sort_unstable();
        list.dedup();
        if list.len() <= PRUNED_DEPENDENCIES {
            let all = list.clone();
            let implies = |later: usize, step: usize| {
                later > step
                    && self.dag.surely_reaches(steps[step].node.index, steps[later].node.index)
            };
            list.retain(|step| !all.iter().any(|&later| implies(later, *step)));
        }
    }
}
