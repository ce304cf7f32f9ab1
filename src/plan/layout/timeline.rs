//! Nodes as times: their positions in one topological order.
//!
//! An earlier time need not precede a later one on a branching graph, so sharing always asks
//! [`Timeline::ordered`]. Time 0 precedes every node, and [`Timeline::end`] follows every node.

use std::cell::OnceCell;

use crate::plan::Plan;
use crate::plan::build::Kind;
use crate::plan::dag::Dag;

pub(super) type Time = u32;

/// From a time that precedes some allocs to one that follows their frees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub(super) start: Time,
    pub(super) end: Time,
}

pub(super) struct Timeline<'a> {
    dag: &'a Dag,
    /// The node at each time from 1 on.
    order: Vec<u32>,
    times: Vec<Time>,
    is_chain: bool,
    backward: OnceCell<Paths>,
    forward: OnceCell<Paths>,
}

impl<'a> Timeline<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let dag = &plan.dag;
        let order = dag.topological_order();
        let mut times = vec![0; dag.made() as usize];
        for (time, &node) in (1..).zip(&order) {
            times[node as usize] = time;
        }
        let of_memory =
            |node: &&u32| matches!(plan.kinds[**node as usize], Kind::Alloc(_) | Kind::Free(_));
        let is_chain = dag.is_one_chain()
            || order.iter().filter(of_memory).is_sorted_by(|&&a, &&b| dag.surely_reaches(a, b));
        if !is_chain {
            dag.reach();
        }
        Self { dag, order, times, is_chain, backward: OnceCell::new(), forward: OnceCell::new() }
    }

    /// Whether all alloc and free nodes are ordered. Other times are then never asked about.
    pub(super) fn is_chain(&self) -> bool {
        self.is_chain
    }

    pub(super) fn nodes(&self) -> &[u32] {
        &self.order
    }

    pub(super) fn time(&self, node: u32) -> Time {
        self.times[node as usize]
    }

    pub(super) fn end(&self) -> Time {
        self.order.len() as Time + 1
    }

    /// The times that directly precede the node at `time`.
    pub(super) fn before(&self, time: Time) -> impl Iterator<Item = Time> {
        self.dag.deps(self.node(time)).iter().map(|dep| self.time(dep.index))
    }

    /// Times with the same lane are usually ordered. Only a hint.
    pub(super) fn lane(&self, time: Time) -> u32 {
        if self.is_chain || time == 0 || time == self.end() {
            return 0;
        }
        self.dag.reach().chain(self.node(time))
    }

    /// As [`Self::ordered`], but it misses no path, however long the search takes.
    pub(super) fn has_path(&self, a: Time, b: Time) -> bool {
        self.ordered(a, b) || a < b && self.dag.reaches(self.node(a), self.node(b))
    }

    /// Whether `a` is `b`, or is known to precede it in every run.
    pub(super) fn ordered(&self, a: Time, b: Time) -> bool {
        a <= b
            && (self.is_chain
                || a == 0
                || b == self.end()
                || self.dag.surely_reaches(self.node(a), self.node(b)))
    }

    /// A span that covers both, in every run.
    pub(super) fn cover(&self, a: Span, b: Span) -> Span {
        let (mut start, other) = (a.start.min(b.start), a.start.max(b.start));
        if !self.ordered(start, other) {
            start = self.backward().first(start, |time| self.ordered(time, other));
        }
        let (mut end, other) = (a.end.max(b.end), a.end.min(b.end));
        if !self.ordered(other, end) {
            end = self.forward().first(end, |time| self.ordered(other, time));
        }
        Span { start, end }
    }

    fn node(&self, time: Time) -> u32 {
        self.order[time as usize - 1]
    }

    /// Paths to time 0, through each node's latest dependency.
    fn backward(&self) -> &Paths {
        self.backward.get_or_init(|| {
            let steps = (1..self.end()).map(|time| (time, self.before(time).max().unwrap_or(0)));
            Paths::new(self.end(), 0, steps)
        })
    }

    /// Paths to the end, through each node's earliest successor.
    fn forward(&self) -> &Paths {
        self.forward.get_or_init(|| {
            let mut next = vec![self.end(); self.end() as usize];
            for time in (1..self.end()).rev() {
                self.before(time).for_each(|dep| next[dep as usize] = time);
            }
            let steps = (1..self.end()).rev().map(|time| (time, next[time as usize]));
            Paths::new(self.end(), self.end(), steps)
        })
    }
}

/// A tree with skew-binary jump pointers, to search the path to its root in logarithmic time.
struct Paths(Vec<Link>);

#[derive(Clone, Copy)]
struct Link {
    parent: Time,
    jump: Time,
    depth: u32,
}

impl Paths {
    /// `steps` gives each time with its parent, parents first.
    fn new(end: Time, root: Time, steps: impl Iterator<Item = (Time, Time)>) -> Self {
        let mut links = vec![Link { parent: root, jump: root, depth: 0 }; end as usize + 1];
        for (time, parent) in steps {
            let above = links[parent as usize];
            let far = links[above.jump as usize];
            let even = above.depth - far.depth == far.depth - links[far.jump as usize].depth;
            let jump = if even { far.jump } else { parent };
            links[time as usize] = Link { parent, jump, depth: above.depth + 1 };
        }
        Self(links)
    }

    /// A time on the way to the root that passes `test`: the first, if all later ones pass too.
    fn first(&self, mut time: Time, test: impl Fn(Time) -> bool) -> Time {
        while !test(time) {
            let Link { parent, jump, .. } = self.0[time as usize];
            time = if test(jump) { parent } else { jump };
        }
        time
    }
}
