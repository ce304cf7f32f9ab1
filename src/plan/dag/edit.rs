//! Adding and removing edges between existing nodes.

use std::collections::HashSet;

use smallvec::SmallVec;

use super::{Dag, Edits, Error, NodeId, Ranks};

/// A depth-first search that can be advanced one edge at a time.
struct Search {
    seen: HashSet<u32>,
    /// Each node on the path, and how many of its edges were followed.
    path: Vec<(u32, usize)>,
}

impl Search {
    fn new(start: u32) -> Self {
        Self { seen: HashSet::from([start]), path: vec![(start, 0)] }
    }

    /// Follows one edge. Returns false once there are none left.
    fn step(
        &mut self,
        edge: impl Fn(u32, usize) -> Option<u32>,
        wanted: impl Fn(u32) -> bool,
    ) -> bool {
        let Some((node, followed)) = self.path.last_mut() else {
            return false;
        };
        *followed += 1;
        match edge(*node, *followed - 1) {
            Some(next) if wanted(next) && self.seen.insert(next) => self.path.push((next, 0)),
            Some(_) => {}
            None => drop(self.path.pop()),
        }
        true
    }
}

impl Dag {
    pub(in crate::plan) fn add_edge(&mut self, from: NodeId, to: NodeId) -> Result<(), Error> {
        let (a, b) = (self.find(from)?, self.find(to)?);
        if self.has_edge(a, b) {
            return Err(Error::DuplicateEdge { from, to });
        }
        if a == b || !self.rank_before(a, b) {
            return Err(Error::Cycle { from, to });
        }
        self.edits().successors[a as usize].push(b);
        self.deps[b as usize].get_or_insert_default().push(from);
        self.backward_edges += usize::from(a > b);
        if self.reach.get().and_then(|reach| reach.reaches(a, b)) != Some(true) {
            self.relabel(b);
        }
        Ok(())
    }

    pub(in crate::plan) fn remove_edge(&mut self, from: NodeId, to: NodeId) -> Result<(), Error> {
        let (a, b) = (self.find(from)?, self.find(to)?);
        if !self.has_edge(a, b) {
            return Err(Error::NoSuchEdge { from, to });
        }
        self.unlink(a, b);
        self.relabel(b);
        Ok(())
    }

    pub(in crate::plan) fn remove_node(&mut self, node: u32) {
        while let Some(&next) = self.edits().successors[node as usize].last() {
            self.unlink(node, next);
            self.reach.take();
        }
        while let Some(&dep) = self.deps(node).last() {
            self.unlink(dep.index, node);
        }
        self.relabel(node);
        self.deps[node as usize] = None;
    }

    fn edits(&mut self) -> &mut Edits {
        self.edits.get_or_insert_with(|| {
            let mut successors = vec![SmallVec::new(); self.deps.len()];
            let mut ranks = Ranks::new();
            for (node, deps) in (0..).zip(&self.deps) {
                ranks.push();
                for dep in deps.iter().flatten() {
                    successors[dep.index()].push(node);
                }
            }
            Box::new(Edits { successors, ranks })
        })
    }

    /// Scans the shorter list, so that joining or forking many branches is linear.
    fn has_edge(&mut self, a: u32, b: u32) -> bool {
        let incoming = self.deps(b).len();
        match &self.edits().successors[a as usize] {
            outgoing if outgoing.len() < incoming => outgoing.contains(&b),
            _ => self.deps(b).iter().any(|dep| dep.index == a),
        }
    }

    fn unlink(&mut self, a: u32, b: u32) {
        let successors = &mut self.edits().successors[a as usize];
        if let Some(at) = successors.iter().rposition(|&next| next == b) {
            successors.swap_remove(at);
        }
        let deps = self.deps[b as usize].get_or_insert_default();
        if let Some(at) = deps.iter().rposition(|dep| dep.index == a) {
            deps.remove(at);
        }
        self.backward_edges -= usize::from(a > b);
    }

    /// Keeps the index true after the dependencies of `node` changed.
    fn relabel(&mut self, node: u32) {
        let is_last = self.edits().successors[node as usize].is_empty();
        let deps = self.deps[node as usize].as_deref().unwrap_or_default();
        match self.reach.get_mut() {
            // Labelling reads every dependency, so repeating it on a wide join would be quadratic.
            Some(reach) if is_last && deps.len() <= 16 => reach.label(node, deps),
            _ => drop(self.reach.take()),
        }
    }

    /// Ranks `a` before `b`, unless `b` is an ancestor of `a`.
    ///
    /// Either `b` and its descendants move after `a`, or `a` and its ancestors before `b`. Only
    /// nodes ranked between the two matter, and both sets are searched in step to pay for the smaller.
    fn rank_before(&mut self, a: u32, b: u32) -> bool {
        let ranks = &self.edits().ranks;
        let between = ranks.of(b)..=ranks.of(a);
        let Some(edits) = self.edits.as_deref_mut().filter(|_| !between.is_empty()) else {
            return true;
        };
        let wanted = |node| between.contains(&edits.ranks.of(node));
        let down = |node: u32, at: usize| edits.successors[node as usize].get(at).copied();
        let up = |node: u32, at: usize| Some(self.deps[node as usize].as_ref()?.get(at)?.index);
        let (mut descendants, mut ancestors) = (Search::new(b), Search::new(a));
        let (moved, anchor, after) = loop {
            if !descendants.step(down, wanted) {
                break (descendants.seen, a, true);
            }
            if !ancestors.step(up, wanted) {
                break (ancestors.seen, b, false);
            }
        };
        if moved.contains(&anchor) {
            return false;
        }
        edits.ranks.shift(moved.into_iter().collect(), anchor, after);
        true
    }
}
