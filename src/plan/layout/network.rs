//! Maximum flow from supplies to demands along edges of unlimited capacity, by push-relabel.

use std::collections::VecDeque;

const UNREACHED: u32 = u32::MAX;

pub(super) struct Network {
    /// Each edge's two ends.
    edges: Vec<[u32; 2]>,
    pub(super) flows: Vec<u64>,
    /// Twice the edge, plus one if it is followed backward; grouped by the node it leaves.
    arcs: Vec<u32>,
    /// Where each node's arcs begin.
    offsets: Vec<usize>,
    /// What each node has and has not passed on.
    pub(super) supply: Vec<u64>,
    /// What each node still wants.
    pub(super) demand: Vec<u64>,
}

impl Network {
    pub(super) fn new(nodes: usize, edges: Vec<[u32; 2]>) -> Self {
        let mut offsets = vec![0; nodes + 1];
        for &node in edges.as_flattened() {
            offsets[node as usize] += 1;
        }
        for node in 1..=nodes {
            offsets[node] += offsets[node - 1];
        }
        let mut arcs = vec![0; 2 * edges.len()];
        for (arc, &node) in (0..).zip(edges.as_flattened()) {
            offsets[node as usize] -= 1;
            arcs[offsets[node as usize]] = arc;
        }
        Self {
            flows: vec![0; edges.len()],
            edges,
            arcs,
            offsets,
            supply: vec![0; nodes],
            demand: vec![0; nodes],
        }
    }

    /// The nodes that `node` sends something to, and how much.
    pub(super) fn outflows(&self, node: usize) -> impl Iterator<Item = (usize, u64)> {
        let forward = self.arcs_of(node).iter().filter(|&arc| arc % 2 == 0);
        forward
            .map(|&arc| (self.head(arc), self.flows[arc as usize / 2]))
            .filter(|&(_, flow)| flow > 0)
    }

    /// Meets as much demand as possible. Supply that no demand can use stays wherever it got to.
    /// `None` if that takes more than `budget` steps.
    pub(super) fn solve(&mut self, mut budget: usize) -> Option<()> {
        let nodes = self.supply.len();
        let size = nodes + self.arcs.len();
        loop {
            budget = budget.checked_sub(2 * size)?;
            let (mut heights, reached) = self.distances();
            // The farthest go first, so that supplies merge as they travel.
            let mut active: VecDeque<usize> =
                reached.into_iter().rev().filter(|&node| self.supply[node] > 0).collect();
            if active.is_empty() {
                return Some(());
            }
            // Heights drift from the true distances, so start afresh after one graph's worth of work.
            let mut steps = 0;
            while steps < size
                && let Some(node) = active.pop_front()
            {
                steps += self.discharge(node, &mut heights, &mut active);
            }
        }
    }

    /// For each node, whether more supply there would meet more demand.
    pub(super) fn reaches_demand(&self) -> impl Iterator<Item = bool> + use<> {
        self.distances().0.into_iter().map(|height| height != UNREACHED)
    }

    /// Passes a node's supply downhill, and lifts the node if some is left. Returns the steps taken.
    fn discharge(
        &mut self,
        node: usize,
        heights: &mut [u32],
        active: &mut VecDeque<usize>,
    ) -> usize {
        let met = self.supply[node].min(self.demand[node]);
        self.supply[node] -= met;
        self.demand[node] -= met;
        let (mut lowest, mut steps) = (UNREACHED, 1);
        for at in self.offsets[node]..self.offsets[node + 1] {
            if self.supply[node] == 0 {
                return steps;
            }
            steps += 1;
            let (arc, head) = (self.arcs[at], self.head(self.arcs[at]));
            let mut amount = self.room(arc).min(self.supply[node]);
            if amount > 0 && heights[head] >= heights[node] {
                lowest = lowest.min(heights[head]);
            } else if amount > 0 {
                // Swamping one of many wanting neighbours would cost a round trip for each.
                let wanted = self.demand[head].saturating_sub(self.supply[head]);
                if wanted > 0 && wanted < amount {
                    amount = wanted;
                    lowest = lowest.min(heights[head]);
                }
                let flow = &mut self.flows[arc as usize / 2];
                *flow = if arc % 2 == 0 { *flow + amount } else { *flow - amount };
                if self.supply[head] == 0 {
                    active.push_back(head);
                }
                self.supply[head] += amount;
                self.supply[node] -= amount;
            }
        }
        if self.supply[node] > 0 {
            heights[node] = lowest.saturating_add(1);
            if heights[node] != UNREACHED {
                active.push_back(node);
            }
        }
        steps
    }

    /// Each node's distance to an unmet demand, and the nodes that have one, nearest first.
    fn distances(&self) -> (Vec<u32>, Vec<usize>) {
        let mut heights: Vec<u32> =
            self.demand.iter().map(|&demand| if demand > 0 { 0 } else { UNREACHED }).collect();
        let mut reached: Vec<usize> =
            (0..heights.len()).filter(|&node| heights[node] == 0).collect();
        let mut done = 0;
        while let Some(&node) = reached.get(done) {
            done += 1;
            for &arc in self.arcs_of(node) {
                if heights[self.head(arc)] == UNREACHED && self.room(arc ^ 1) > 0 {
                    heights[self.head(arc)] = heights[node] + 1;
                    reached.push(self.head(arc));
                }
            }
        }
        (heights, reached)
    }

    fn arcs_of(&self, node: usize) -> &[u32] {
        &self.arcs[self.offsets[node]..self.offsets[node + 1]]
    }

    fn head(&self, arc: u32) -> usize {
        self.edges.as_flattened()[arc as usize ^ 1] as usize
    }

    fn room(&self, arc: u32) -> u64 {
        if arc.is_multiple_of(2) { u64::MAX } else { self.flows[arc as usize / 2] }
    }
}
