//! Editing a native graph so that it can run: frees wait for completion, and markers go.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::completion::missing_edges;
use super::driver::Calls;
use super::sketch::{Node, Sketch};
use super::{RawGraph, RawNode};
use crate::Result;
use crate::plan::{ALIGNMENT, NodeId, Plan, Policy};

/// Adds the edges that frees need, here and in the graphs inside, and leaves the markers.
pub(super) fn complete(calls: &Calls, sketch: &Sketch) -> Result<()> {
    sketch.nodes.iter().flat_map(Node::inner).try_for_each(|inner| complete(calls, inner))?;
    let handle = |position: usize| sketch.nodes[position].handle;
    let edges = missing_edges(sketch).into_iter().map(|(from, to)| (handle(from), handle(to)));
    add_missing(calls, sketch.graph, existing(sketch, |_, _| true), edges.collect())
}

/// Removes the markers, here and in the graphs inside. The order that they implied stays, as edges
/// that wait for completion, and so does an empty node where removing one would multiply edges.
pub(super) fn contract(calls: &Calls, sketch: &Sketch) -> Result<()> {
    sketch.nodes.iter().flat_map(Node::inner).try_for_each(|inner| contract(calls, inner))?;
    let (nodes, graph) = (&sketch.nodes, sketch.graph);
    let is_marker = |position: usize| nodes[position].marker().is_some();
    let mut missing = missing_edges(sketch).into_iter().peekable();
    if missing.peek().is_none() && !(0..nodes.len()).any(is_marker) {
        return Ok(());
    }

    // Programmatic edges between kernels stay as they are. They are left out of this plan, which
    // would otherwise drop an edge that only they imply.
    let mut plan = Plan::new(ALIGNMENT, Policy::Packed)?;
    let mut ids: Vec<NodeId> = Vec::with_capacity(nodes.len());
    for (position, node) in nodes.iter().enumerate() {
        let kept = node.before.iter().filter(|it| it.completes || is_marker(position));
        let added = std::iter::from_fn(|| missing.next_if(|&(_, to)| to == position));
        let earlier = kept.map(|it| it.node).chain(added.map(|(from, _)| from));
        let mut before: SmallVec<[_; 4]> = earlier.map(|node| ids[node]).collect();
        before.sort_unstable();
        before.dedup();
        let add = if is_marker(position) { Plan::add_empty } else { Plan::add_work };
        ids.push(add(&mut plan, &before)?);
    }

    for node in nodes.iter().filter(|node| node.marker().is_some()) {
        calls.destroy_node(node.handle)?;
    }
    // A new node can have a destroyed one's handle, so these are kept apart from the sketch's.
    let (mut handles, mut edges) = (Vec::<RawNode>::new(), Vec::new());
    for step in plan.contract() {
        let position = step.node.index();
        let to = if is_marker(position) { calls.add_empty(graph)? } else { nodes[position].handle };
        edges.extend(step.dependencies.iter().map(|&earlier| (handles[earlier], to)));
        handles.push(to);
    }
    let kept = |from: usize, to: usize| !is_marker(from) && !is_marker(to);
    add_missing(calls, graph, existing(sketch, kept), edges)
}

/// Whether each edge that `kept` accepts waits for completion.
fn existing(
    sketch: &Sketch,
    kept: impl Fn(usize, usize) -> bool,
) -> HashMap<(RawNode, RawNode), bool> {
    let mut edges = HashMap::new();
    for (position, node) in sketch.nodes.iter().enumerate() {
        for earlier in node.before.iter().filter(|it| kept(it.node, position)) {
            let ends = (sketch.nodes[earlier.node].handle, node.handle);
            *edges.entry(ends).or_default() |= earlier.completes;
        }
    }
    edges
}

fn add_missing(
    calls: &Calls,
    graph: RawGraph,
    existing: HashMap<(RawNode, RawNode), bool>,
    wanted: Vec<(RawNode, RawNode)>,
) -> Result<()> {
    let mut edges = Vec::with_capacity(wanted.len());
    for (from, to) in wanted {
        match existing.get(&(from, to)) {
            Some(true) => {}
            None => edges.push((from, to)),
            // Two nodes can have only one edge, and these have a programmatic one.
            Some(false) => {
                let between = calls.add_empty(graph)?;
                edges.extend([(from, between), (between, to)]);
            }
        }
    }
    calls.add_edges(graph, &edges)
}
