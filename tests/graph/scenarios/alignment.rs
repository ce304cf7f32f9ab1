//! Buffers that ask for more than the usual alignment.

use graphmem::*;

use crate::support::{MIB, Rig, cases, invalid};

cases!(
    a_graphs_buffers_get_their_alignments_and_keep_their_data,
    eager_buffers_get_their_alignments_and_keep_their_data,
    an_alignment_that_cannot_be_kept_is_refused,
);

const ALIGNMENTS: [u64; 6] = [512, 4096, 1, 65_536, 2 * MIB, 1024];
const SIZES: [u64; 5] = [1000, 4096, 3 * MIB + 8, 520, MIB];

/// Allocates every size at every alignment, with the last three buffers live.
fn churn(rig: &Rig, allocate: impl Fn(Alloc) -> Result<Address>) -> Result<()> {
    let mut live = Vec::new();
    for seed in 0..ALIGNMENTS.len() * SIZES.len() {
        let (alignment, size) = (ALIGNMENTS[seed % ALIGNMENTS.len()], SIZES[seed % SIZES.len()]);
        let buffer = allocate(Alloc::new(size).aligned(alignment))?;
        assert_eq!(buffer.0 % alignment.max(512), 0, "{size} bytes at {buffer}");
        rig.stream.launch_kernel(rig.write(buffer, size, seed as u64))?;
        live.push((buffer, size, seed as u64));
        if live.len() > 3 {
            let (buffer, size, seed) = live.remove(seed % 3);
            rig.check_and_free(&rig.stream, buffer, size, seed)?;
        }
    }
    live.into_iter()
        .try_for_each(|(at, size, seed)| rig.check_and_free(&rig.stream, at, size, seed))
}

fn a_graphs_buffers_get_their_alignments_and_keep_their_data(rig: &Rig) -> Result<()> {
    let packed = DeviceOptions::new();
    for options in [packed, packed.policy(Policy::ExactSize), packed.checking(true)] {
        rig.with(options, |rig| {
            let (graph, ()) = rig.capture(|stream| churn(rig, |alloc| stream.malloc_async(alloc)));
            rig.run(&graph.instantiate()?)
        })?;
    }
    Ok(())
}

fn eager_buffers_get_their_alignments_and_keep_their_data(rig: &Rig) -> Result<()> {
    churn(rig, |alloc| rig.stream.malloc_eager(alloc))?;
    churn(rig, |alloc| rig.stream.malloc_eager(alloc))
}

fn an_alignment_that_cannot_be_kept_is_refused(rig: &Rig) -> Result<()> {
    let mut graph = Graph::new(&rig.device);
    for alignment in [0, 3000, 4 * MIB] {
        let (alloc, words) = (Alloc::new(8).aligned(alignment), ["alignment", "power of two"]);
        invalid(graph.add_alloc(&[], alloc.clone()), &words);
        invalid(rig.stream.malloc_eager(alloc), &words);
    }
    assert_eq!((graph.nodes().count(), rig.counters().address_space), (0, 0));
    invalid(rig.stream.malloc_async(Alloc::new(8).aligned(4096)), &["malloc_eager"]);
    Ok(())
}
