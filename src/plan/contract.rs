//! The graph that a driver runs: the work nodes, in the order that the other nodes implied.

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

/// The steps that a node's successors have to wait for. On a chain that is never more than one.
#[derive(Clone, Default)]
enum Waits {
    #[default]
    Nothing,
    One(usize),
    #[allow(clippy::box_collection, reason = "it keeps the common cases small")]
    Many(Box<Vec<usize>>),
}

impl Waits {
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

impl Plan {
    /// The work nodes in topological order, ordered among themselves exactly as in the plan.
    ///
    /// Alloc, free and empty nodes are left out, except where that would multiply edges.
    pub fn contract(&self) -> Vec<Step> {
        let work = self.kinds.iter().filter(|&&kind| kind == Kind::Work).count();
        if work == 0 {
            return Vec::new();
        }
        let order = self.dag.topological_order();
        let is_work = |node: u32| self.kinds[node as usize] == Kind::Work;
        // Successors that lead to no work need no edge, so they are not counted.
        let mut readers = vec![0u32; self.kinds.len()];
        for &node in order.iter().rev() {
            if is_work(node) || readers[node as usize] > 0 {
                for dep in self.dag.deps(node) {
                    readers[dep.index()] += 1;
                }
            }
        }

        let mut steps = Vec::with_capacity(work);
        let mut waits = vec![Waits::Nothing; self.kinds.len()];
        for node in order {
            let outgoing = readers[node as usize] as usize;
            if !is_work(node) && outgoing == 0 {
                continue;
            }
            let mut all = Waits::Nothing;
            for dep in self.dag.deps(node) {
                readers[dep.index()] -= 1;
                all = all.join(match readers[dep.index()] {
                    0 => std::mem::take(&mut waits[dep.index()]),
                    _ => waits[dep.index()].clone(),
                });
            }
            if let Waits::Many(list) = &mut all
                && (is_work(node) || outgoing > 1)
            {
                self.prune(list, &steps);
            }
            if is_work(node) || all.len() * outgoing > all.len() + outgoing {
                let dependencies = std::mem::replace(&mut all, Waits::One(steps.len())).into_vec();
                steps.push(Step { node: self.dag.id(node), dependencies });
            }
            waits[node as usize] = all;
        }
        steps
    }

    fn prune(&self, list: &mut Vec<usize>, steps: &[Step]) {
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
