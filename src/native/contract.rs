//! The edits that let a native graph run: markers go, frees wait for completion, memsets get guards.
//!
//! This only decides them, so it is tested with no driver.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::completion::missing_edges;
use super::sketch::{Node, Role, Sketch};
use crate::Result;
use crate::plan::{ALIGNMENT, NodeId, Plan, Policy};

/// One end of a new edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum End {
    /// A position in the sketch.
    Old(usize),
    /// A position in [`Edits::added`].
    New(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Added {
    Empty,
    Guard,
}

/// Changes to one graph, without those inside its children and bodies.
#[derive(Debug, Default)]
pub(super) struct Edits {
    pub(super) removed: Vec<usize>,
    pub(super) dropped_edges: Vec<(usize, usize)>,
    pub(super) added: Vec<Added>,
    /// They wait for completion.
    pub(super) edges: Vec<(End, End)>,
}

impl Edits {
    fn add(&mut self, node: Added) -> End {
        self.added.push(node);
        End::New(self.added.len() - 1)
    }

    /// Puts a guard between `earlier` and the memset at `position`.
    fn add_guard(&mut self, earlier: impl IntoIterator<Item = End>, position: usize) {
        let guard = self.add(Added::Guard);
        self.edges.extend(earlier.into_iter().map(|from| (from, guard)));
        self.edges.push((guard, End::Old(position)));
    }

    /// Makes `to` wait until `from` has completed, unless it does already.
    fn order(&mut self, existing: &Existing, from: End, to: End) {
        match existing.get(&(from, to)) {
            Some(true) => {}
            None => self.edges.push((from, to)),
            // Two nodes can have only one edge, and these have a programmatic one.
            Some(false) => {
                let between = self.add(Added::Empty);
                self.edges.extend([(from, between), (between, to)]);
            }
        }
    }
}

/// Whether each edge waits for completion.
type Existing = HashMap<(End, End), bool>;

/// The edges among the nodes that `stays` accepts.
fn existing(sketch: &Sketch, stays: impl Fn(usize) -> bool) -> Existing {
    let mut edges = Existing::new();
    for (position, node) in sketch.nodes.iter().enumerate().filter(|&(it, _)| stays(it)) {
        for earlier in node.before.iter().filter(|it| stays(it.node)) {
            let ends = (End::Old(earlier.node), End::Old(position));
            *edges.entry(ends).or_default() |= earlier.completes;
        }
    }
    edges
}

/// For the user's own graph, which cannot be copied. It keeps all its nodes and edges.
pub(super) fn complete(sketch: &Sketch, needs_guards: bool) -> Edits {
    let (mut edits, existing) = (Edits::default(), existing(sketch, |_| true));
    for (from, to) in missing_edges(sketch) {
        edits.order(&existing, End::Old(from), End::Old(to));
    }
    for (position, node) in sketch.nodes.iter().enumerate() {
        if needs_guards && node.is_memset() && !is_guarded(sketch, node) {
            edits.add_guard(node.before.iter().map(|it| End::Old(it.node)), position);
        }
    }
    edits
}

/// Whether one of our own memsets stands between the node and all else that it follows.
fn is_guarded(sketch: &Sketch, node: &Node) -> bool {
    node.before.iter().any(|candidate| {
        let guard = &sketch.nodes[candidate.node];
        let follows = |other: usize| guard.before.iter().any(|it| it.node == other);
        matches!(guard.role, Role::Guard | Role::Marker(_))
            && node.before.iter().all(|other| other.node == candidate.node || follows(other.node))
    })
}

/// For a copy, which loses its markers. The order that they implied stays, as edges that wait for
/// completion, and so does an empty node where removing one would multiply edges.
pub(super) fn contract(sketch: &Sketch, needs_guards: bool) -> Result<Edits> {
    let nodes = &sketch.nodes;
    let is_marker = |position: usize| nodes[position].marker().is_some();
    let existing = existing(sketch, |position| !is_marker(position));
    let mut edits = Edits::default();
    edits.removed.extend((0..nodes.len()).filter(|&position| is_marker(position)));

    let mut ends: Vec<End> = Vec::new();
    for step in order_of_completion(sketch)?.contract() {
        let position = step.node.index();
        let to = if is_marker(position) { edits.add(Added::Empty) } else { End::Old(position) };
        let earlier = step.dependencies.iter().map(|&step| ends[step]);
        if needs_guards && nodes[position].is_memset() {
            edits.add_guard(earlier, position);
            let old =
                nodes[position].before.iter().filter(|it| it.completes && !is_marker(it.node));
            edits.dropped_edges.extend(old.map(|it| (it.node, position)));
        } else {
            earlier.for_each(|from| edits.order(&existing, from, to));
        }
        ends.push(to);
    }
    Ok(edits)
}

/// What each node waits for to complete, with the sketch's positions as its nodes' indices.
///
/// Programmatic edges between kernels stay as they are. They are left out of this plan, which would
/// otherwise drop an edge that only they imply.
fn order_of_completion(sketch: &Sketch) -> Result<Plan> {
    let mut plan = Plan::new(ALIGNMENT, Policy::Packed)?;
    let mut missing = missing_edges(sketch).into_iter().peekable();
    let mut ids: Vec<NodeId> = Vec::with_capacity(sketch.nodes.len());
    for (position, node) in sketch.nodes.iter().enumerate() {
        let is_marker = node.marker().is_some();
        let kept = node.before.iter().filter(|it| it.completes || is_marker);
        let added = std::iter::from_fn(|| missing.next_if(|&(_, to)| to == position));
        let earlier = kept.map(|it| it.node).chain(added.map(|(from, _)| from));
        let mut before: SmallVec<[_; 4]> = earlier.map(|node| ids[node]).collect();
        before.sort_unstable();
        before.dedup();
        ids.push(if is_marker { plan.add_empty(&before)? } else { plan.add_work(&before)? });
    }
    Ok(plan)
}
