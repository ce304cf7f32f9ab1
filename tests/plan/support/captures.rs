//! Seeded graphs as a capture on several streams makes them.

use std::collections::HashMap;

use fastrand::Rng;
use graphmem::plan::{Buffer, NodeId, Plan};

use super::Builder;

/// A graph, and the nodes that the next one on each stream depends on.
pub(crate) struct Capture {
    pub(crate) graph: Builder,
    pub(crate) tails: Vec<Vec<NodeId>>,
}

impl Capture {
    pub(crate) fn new(streams: usize) -> Self {
        Self { graph: Builder::new(), tails: vec![Vec::new(); streams] }
    }

    /// An alloc, and a kernel after it.
    pub(crate) fn alloc(&mut self, stream: usize, size: u64) -> Buffer {
        let buffer = self.graph.alloc(&self.tails[stream], size);
        self.tails[stream] = vec![self.graph.plan.add_work(&[buffer.node]).unwrap()];
        buffer
    }

    pub(crate) fn free(&mut self, stream: usize, buffer: Buffer) {
        let free = self.graph.plan.add_free(&self.tails[stream], buffer.node).unwrap();
        self.tails[stream] = vec![free];
    }

    /// Allocates a buffer, and frees it at once.
    pub(crate) fn scratch(&mut self, stream: usize, size: u64) -> Buffer {
        let buffer = self.alloc(stream, size);
        self.free(stream, buffer);
        buffer
    }

    pub(crate) fn wait(&mut self, stream: usize, on: usize) {
        for node in self.tails[on].clone() {
            if !self.tails[stream].contains(&node) {
                self.tails[stream].push(node);
            }
        }
    }

    /// Every other stream waits for the first.
    pub(crate) fn fork(&mut self) {
        for stream in 1..self.tails.len() {
            self.wait(stream, 0);
        }
    }

    /// Every stream waits for every other.
    pub(crate) fn meet(&mut self) {
        self.join();
        self.fork();
    }

    /// The first stream waits for every other.
    pub(crate) fn join(&mut self) {
        for stream in 1..self.tails.len() {
            self.wait(0, stream);
        }
    }
}

/// A training step with sharded parameters (FSDP), in micro-batches of half to all of `tokens`.
/// One stream computes, one gathers the next layer's parameters, and one reduces gradients.
pub(crate) fn sharded_training(
    rng: &mut Rng,
    layers: usize,
    micro_batches: usize,
    width: u64,
    tokens: u64,
) -> Builder {
    let [compute, gather, reduce] = [0, 1, 2];
    let (mut capture, layer_bytes) = (Capture::new(3), 24 * width * width);
    for batch in 0..micro_batches {
        let activation = rng.u64(tokens / 2..tokens) * width * 2;
        let (mut saved, mut reducing) = (Vec::new(), None);
        capture.wait(gather, compute);
        let mut parameters = capture.alloc(gather, layer_bytes);
        for step in 0..2 * layers {
            capture.wait(compute, gather);
            capture.wait(gather, compute);
            let next = capture.alloc(gather, layer_bytes);
            if step < layers {
                saved.push([1, 3, 1, 4, 4].map(|times| capture.alloc(compute, times * activation)));
            } else {
                let gradient = capture.alloc(compute, layer_bytes);
                for buffer in saved.pop().unwrap() {
                    let scratch = capture.alloc(compute, 2 * activation);
                    capture.free(compute, buffer);
                    capture.free(compute, scratch);
                }
                capture.wait(compute, reduce);
                if let Some(reduced) = reducing {
                    capture.free(compute, reduced);
                }
                capture.wait(reduce, compute);
                reducing = Some(capture.alloc(reduce, 2 * layer_bytes));
                capture.free(reduce, gradient);
                // The first micro-batch's shards stay, and the others are added to them.
                let shard = capture.alloc(reduce, layer_bytes / 4);
                if batch > 0 {
                    capture.free(reduce, shard);
                }
            }
            capture.free(compute, std::mem::replace(&mut parameters, next));
        }
        capture.join();
        capture.free(compute, parameters);
        capture.free(compute, reducing.unwrap());
    }
    capture.graph
}

/// Layers of a mixture of 64 experts, which have uneven loads and are dealt to the streams in turn.
pub(crate) fn experts(rng: &mut Rng, layers: usize, streams: usize, tokens: u64) -> Builder {
    let mut capture = Capture::new(streams);
    let mut input = capture.alloc(0, tokens * 4096);
    for _ in 0..layers {
        let output = capture.alloc(0, tokens * 4096);
        capture.fork();
        for stream in (0..streams).cycle().take(64) {
            let load = rng.u64(1..=tokens / 4);
            for buffer in [4096, 2816, 2816, 4096].map(|row| capture.alloc(stream, load * row)) {
                capture.free(stream, buffer);
            }
        }
        capture.join();
        capture.free(0, std::mem::replace(&mut input, output));
    }
    capture.graph
}

/// Each stream replaces one of its four buffers at random, and all meet after every 64 allocs.
pub(crate) fn churn(rng: &mut Rng, buffers: usize, streams: usize, largest: u64) -> Builder {
    let (mut capture, mut live) = (Capture::new(streams), vec![Vec::new(); streams]);
    for count in 1..=buffers {
        let stream = rng.usize(..streams);
        if live[stream].len() == 4 {
            capture.free(stream, live[stream].swap_remove(rng.usize(..4)));
        }
        live[stream].push(capture.alloc(stream, rng.u64(1..=largest)));
        if count % 64 == 0 {
            capture.meet();
        }
    }
    for (stream, buffers) in live.into_iter().enumerate() {
        for buffer in buffers {
            capture.free(stream, buffer);
        }
    }
    capture.graph
}

/// The allocs and frees of a chain on every stream at once, with a meeting after each round.
pub(crate) fn copies(chain: &Plan, streams: usize, rounds: usize) -> Builder {
    let mut capture = Capture::new(streams);
    for _ in 0..rounds {
        for stream in 0..streams {
            let mut copies = HashMap::new();
            for (node, buffer) in chain.nodes().filter_map(|it| Some((it, chain.buffer(it)?))) {
                if node == buffer.node {
                    copies.insert(node, capture.alloc(stream, buffer.size));
                } else {
                    capture.free(stream, copies[&buffer.node]);
                }
            }
        }
        capture.meet();
    }
    capture.graph
}

/// Items of up to 64 MiB pass through a stream for each stage, which frees what the last one made.
/// The first stage waits for the last after every fourth item.
pub(crate) fn pipeline(rng: &mut Rng, items: usize, stages: usize) -> Builder {
    let mut capture = Capture::new(stages);
    for item in 1..=items {
        let size = rng.u64(32 << 20..64 << 20);
        let mut input = capture.alloc(0, size);
        for stage in 1..stages {
            capture.wait(stage, stage - 1);
            let (scratch, output) = (capture.alloc(stage, 2 * size), capture.alloc(stage, size));
            capture.free(stage, std::mem::replace(&mut input, output));
            capture.free(stage, scratch);
        }
        capture.free(stages - 1, input);
        if item % 4 == 0 {
            capture.wait(0, stages - 1);
        }
    }
    capture.graph
}
