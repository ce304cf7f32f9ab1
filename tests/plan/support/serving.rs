//! Seeded chains of the shapes that a server makes.

use fastrand::Rng;

use super::Builder;

/// Decoding with two caches in each layer. Every step replaces each by one that is a token longer.
pub(crate) fn growing_caches(layers: usize, prompt: u64, token_bytes: u64, steps: u64) -> Builder {
    let mut graph = Builder::new();
    let mut caches =
        Vec::from_iter((0..2 * layers).map(|_| graph.then_alloc(prompt * token_bytes)));
    for tokens in prompt + 1..=prompt + steps {
        for layer in caches.chunks_mut(2) {
            for cache in layer {
                let token = graph.then_alloc(token_bytes);
                let longer = graph.then_alloc(tokens * token_bytes);
                graph.then_free(std::mem::replace(cache, longer));
                graph.then_free(token);
            }
            let scores = graph.then_alloc(tokens * token_bytes / 16);
            graph.then_free(scores);
        }
    }
    graph
}

/// Requests of random sizes, each of which is as likely to end as any other. About `live` are at a time.
pub(crate) fn requests(rng: &mut Rng, count: usize, live: usize, largest: u64) -> Builder {
    let (mut graph, mut open) = (Builder::new(), Vec::new());
    for _ in 0..count {
        for buffer in open.extract_if(.., |_| rng.usize(..live) == 0) {
            graph.then_free(buffer);
        }
        open.push(graph.then_alloc(rng.u64(1..=largest)));
    }
    for buffer in open {
        graph.then_free(buffer);
    }
    graph
}

/// Steps that each make two temporaries of random sizes, and an output that stays to the end.
pub(crate) fn small_outputs(rng: &mut Rng, steps: usize, output: u64, largest: u64) -> Builder {
    let (mut graph, mut outputs) = (Builder::new(), Vec::new());
    for _ in 0..steps {
        let temporaries = [(); 2].map(|()| graph.then_alloc(rng.u64(largest / 6..=largest)));
        outputs.push(graph.then_alloc(output));
        for buffer in temporaries {
            graph.then_free(buffer);
        }
    }
    for buffer in outputs {
        graph.then_free(buffer);
    }
    graph
}
