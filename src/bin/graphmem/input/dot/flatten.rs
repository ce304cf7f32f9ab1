//! Putting a dump's nodes in an order that they may run in, with each child in its parent's place.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use super::label::Role;
use super::syntax::{Dump, Node};
use crate::input::history::{History, NewBuffer};
use crate::input::{Parsed, quote};
use crate::recording::{Dependencies, Recording};

/// Children are flattened by recursion.
const MOST_CHILD_DEPTH: usize = 256;

struct Flattener<'a> {
    dump: &'a Dump,
    device: u32,
    history: History,
    /// By graph.
    is_placed: Vec<bool>,
    /// The addresses of buffers on other devices.
    elsewhere: HashSet<u64>,
}

pub(super) fn flatten(dump: &Dump, device: u32) -> Parsed<Recording> {
    let mut is_inner = vec![false; dump.graphs.len()];
    for role in dump.roles() {
        if let Role::Work(inner) = role {
            inner.iter().for_each(|&graph| is_inner[graph] = true);
        }
    }
    let mut roots = (0..is_inner.len()).filter(|&it| !is_inner[it] && !dump.graphs[it].is_empty());
    let (Some(root), None) = (roots.next(), roots.next()) else {
        return Err(
            "it does not have one outermost graph; give each dump as a file of its own".to_owned()
        );
    };
    let (history, elsewhere) = Default::default();
    let is_placed = vec![false; is_inner.len()];
    let mut flattener = Flattener { dump, device, history, is_placed, elsewhere };
    flattener.place(root, None, 0)?;
    if (0..is_inner.len()).any(|graph| is_inner[graph] && !flattener.is_placed[graph]) {
        return Err("its child graphs contain each other".to_owned());
    }
    flattener.history.finish()
}

impl Flattener<'_> {
    /// Adds a graph's nodes after `entry`, and returns what follows them all.
    fn place(&mut self, graph: usize, entry: Option<usize>, depth: usize) -> Parsed<Option<usize>> {
        if depth > MOST_CHILD_DEPTH {
            return Err(format!("its child graphs are nested over {MOST_CHILD_DEPTH} deep"));
        }
        if std::mem::replace(&mut self.is_placed[graph], true) {
            return Err("two nodes run the same child graph, which no vendor writes".to_owned());
        }
        let nodes = &self.dump.graphs[graph];
        // For each node, what its successors follow.
        let mut ends = vec![None; nodes.len()];
        let mut is_last = vec![true; nodes.len()];
        for position in running_order(nodes)? {
            let node = &nodes[position];
            node.before.iter().for_each(|&earlier| is_last[earlier] = false);
            let after = distinct(node.before.iter().map(|&earlier| ends[earlier]), entry);
            ends[position] = self.add(node, after, depth)?;
        }
        if depth == 0 {
            return Ok(None);
        }
        let last = (0..nodes.len()).filter(|&position| is_last[position]);
        self.history.join(distinct(last.map(|position| ends[position]), entry))
    }

    fn add(&mut self, node: &Node, after: Dependencies, depth: usize) -> Parsed<Option<usize>> {
        let named = |cause| format!("{}: {cause}", quote(&node.name));
        match node.role {
            Role::Alloc { address, size, device } if device == Some(self.device) => {
                let buffer = NewBuffer { address, size, id: Some(node.name.clone()), label: None };
                self.history.alloc(after, buffer).map_err(named)
            }
            Role::Alloc { address, .. } => {
                self.elsewhere.insert(address);
                self.history.join(after)
            }
            Role::Free { address } if !self.elsewhere.remove(&address) => {
                self.history.free(after, address, Some(&node.name))
            }
            // Only one body runs at a time, so they are laid out as if in series.
            Role::Work(ref inner) => {
                let entry = self.history.join(after)?;
                inner.iter().try_fold(entry, |last, &graph| self.place(graph, last, depth + 1))
            }
            Role::Free { .. } | Role::Undescribed => self.history.join(after),
        }
    }
}

/// Each of these nodes once, or else the entry.
fn distinct(nodes: impl Iterator<Item = Option<usize>>, entry: Option<usize>) -> Dependencies {
    let mut all: Dependencies = nodes.flatten().collect();
    all.sort_unstable();
    all.dedup();
    if all.is_empty() { entry.into_iter().collect() } else { all }
}

/// Each node after its dependencies, and otherwise in the order in which the program added them.
fn running_order(nodes: &[Node]) -> Parsed<Vec<usize>> {
    let mut successors = vec![Vec::new(); nodes.len()];
    for (position, node) in nodes.iter().enumerate() {
        node.before.iter().for_each(|&earlier| successors[earlier].push(position));
    }
    let mut waiting = Vec::from_iter(nodes.iter().map(|node| node.before.len()));
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&it| waiting[it] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(position)) = ready.pop() {
        order.push(position);
        for &next in &successors[position] {
            waiting[next] -= 1;
            if waiting[next] == 0 {
                ready.push(Reverse(next));
            }
        }
    }
    match waiting.iter().position(|&count| count > 0) {
        Some(stuck) => Err(format!("the edges before {} form a cycle", quote(&nodes[stuck].name))),
        None => Ok(order),
    }
}
