//! The graph that a driver runs: the work nodes, in the order that the other nodes implied.

use smallvec::SmallVec;

use super::build::Kind;
use super::{NodeId, Plan};

/// Dependencies that others imply are dropped from lists up to this long; the test is quadratic.
const PRUNED_LIST: usize = 8;

/// A node that remains after [`Plan::contract`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// A work node, or any other node that stays as a junction and runs nothing.
    pub node: NodeId,
    /// The positions of earlier steps that this one waits for, ascending.
    pub dependencies: Vec<usize>,
}

type StepList = SmallVec<[usize; 2]>;

impl Plan {
    /// The work nodes in topological order, ordered among themselves exactly as in the plan.
    ///
    /// Alloc, free and empty nodes are left out, except where that would multiply edges.
    pub fn contract(&self) -> Vec<Step> {
        if !self.kinds.contains(&Kind::Work) {
            return Vec::new();
        }
        let order = self.dag.topological_order();
        let is_work = |node: u32| self.kinds[node as usize] == Kind::Work;
        // Successors that lead to no work need no edge, so they are not counted.
        let mut readers = vec![0usize; self.kinds.len()];
        for &node in order.iter().rev() {
            if is_work(node) || readers[node as usize] > 0 {
                for dep in self.dag.deps(node) {
                    readers[dep.index()] += 1;
                }
            }
        }

        let mut steps = Vec::new();
        // The steps that a successor of each node has to wait for.
        let mut waits = vec![StepList::new(); self.kinds.len()];
        for node in order {
            let outgoing = readers[node as usize];
            if !is_work(node) && outgoing == 0 {
                continue;
            }
            let mut list = StepList::new();
            for dep in self.dag.deps(node) {
                readers[dep.index()] -= 1;
                let mut more = match readers[dep.index()] {
                    0 => std::mem::take(&mut waits[dep.index()]),
                    _ => StepList::from_slice(&waits[dep.index()]),
                };
                // Appending the shorter list keeps a long run of joins near-linear.
                if more.len() > list.len() {
                    std::mem::swap(&mut more, &mut list);
                }
                if !more.is_empty() {
                    list.extend_from_slice(&more);
                }
            }
            if is_work(node) || outgoing > 1 {
                self.prune(&mut list, &steps);
            }
            if is_work(node) || list.len() * outgoing > list.len() + outgoing {
                let dependencies = list.to_vec();
                list.clear();
                list.push(steps.len());
                steps.push(Step { node: self.dag.id(node), dependencies });
            }
            waits[node as usize] = list;
        }
        steps
    }

    fn prune(&self, list: &mut StepList, steps: &[Step]) {
        if list.len() < 2 {
            return;
        }
        list.sort_unstable();
        list.dedup();
        if list.len() <= PRUNED_LIST {
            let all = list.clone();
            let implies = |later: usize, step: usize| {
                later > step
                    && self.dag.surely_reaches(steps[step].node.index, steps[later].node.index)
            };
            list.retain(|step| !all.iter().any(|&later| implies(later, *step)));
        }
    }
}
