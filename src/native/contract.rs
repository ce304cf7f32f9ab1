//! The edits that let a native graph run: markers go, and frees are ordered after completion.
//!
//! This only decides them, so it is tested with no driver.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::completion::missing_edges;
use super::sketch::Sketch;
use crate::Result;
use crate::plan::{ALIGNMENT, NodeId, Plan, Policy, Step};

/// One end of a new edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum End {
    /// A position in the sketch.
    Old(usize),
    /// The number of a new junction.
    New(usize),
}

/// Changes to one graph, without those inside its children and bodies.
#[derive(Debug, Default)]
pub(super) struct Edits {
    pub(super) removed: Vec<usize>,
    /// How many nodes to add that do nothing but join edges.
    pub(super) junctions: usize,
    /// Each orders its end after the completion of its start.
    pub(super) edges: Vec<(End, End)>,
}

impl Edits {
    fn add_junction(&mut self) -> End {
        self.junctions += 1;
        End::New(self.junctions - 1)
    }

    /// Orders `to` after the completion of `from`, unless it is already.
    fn order(&mut self, existing: &Existing, from: End, to: End) {
        match existing.get(&(from, to)) {
            Some(true) => {}
            None => self.edges.push((from, to)),
            // Two nodes can have only one edge, and these have a programmatic one.
            Some(false) => {
                let between = self.add_junction();
                self.edges.extend([(from, between), (between, to)]);
            }
        }
    }
}

/// Whether each edge is an ordinary one, and not programmatic.
type Existing = FxHashMap<(End, End), bool>;

/// The edges among the nodes that `stays` accepts.
fn existing(sketch: &Sketch, stays: impl Fn(usize) -> bool) -> Existing {
    let mut edges = Existing::default();
    for (position, node) in sketch.nodes.iter().enumerate().filter(|&(it, _)| stays(it)) {
        for earlier in node.before.iter().filter(|it| stays(it.node)) {
            let ends = (End::Old(earlier.node), End::Old(position));
            *edges.entry(ends).or_default() |= earlier.completes;
        }
    }
    edges
}

/// For the user's own graph, which cannot be copied. It keeps all its nodes and edges.
pub(super) fn complete(sketch: &Sketch) -> Edits {
    let (mut edits, existing) = (Edits::default(), existing(sketch, |_| true));
    for (from, to) in missing_edges(sketch) {
        edits.order(&existing, End::Old(from), End::Old(to));
    }
    edits
}

/// For a copy, which loses its markers. The order that they implied stays, as ordinary edges,
/// and so does a junction where removing one would multiply edges.
pub(super) fn contract(sketch: &Sketch) -> Result<Edits> {
    let nodes = &sketch.nodes;
    let is_marker = |position: usize| nodes[position].marker().is_some();
    let existing = existing(sketch, |position| !is_marker(position));
    let mut edits = Edits::default();
    edits.removed.extend((0..nodes.len()).filter(|&position| is_marker(position)));

    let mut ends: Vec<End> = Vec::new();
    for step in steps(sketch)? {
        let position = step.node.index();
        let to = if is_marker(position) { edits.add_junction() } else { End::Old(position) };
        for &earlier in &step.dependencies {
            edits.order(&existing, ends[earlier], to);
        }
        ends.push(to);
    }
    Ok(edits)
}

/// The nodes that stay when the markers go. Each step's node has its position in the sketch as its index.
pub(super) fn steps(sketch: &Sketch) -> Result<Vec<Step>> {
    Ok(order_of_completion(sketch)?.contract())
}

/// What must complete before each node starts, with the sketch's positions as its nodes' indices.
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
