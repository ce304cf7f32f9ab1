//! Captures work on two streams as a graph, whose temporary buffers share memory.
//!
//! Run it with `cargo run --example capture`. It takes a GPU if there is one.

use graphmem::{Alloc, BackendKind, Device, Event, Memcpy, Memset, Result, Stream};

const MIB: u64 = 1 << 20;

fn main() -> Result<()> {
    let device = Device::open(BackendKind::Auto)?;
    let (main, side, event) = (Stream::new(&device)?, Stream::new(&device)?, Event::new(&device));
    let answers = device.alloc_host::<u32>(3)?;

    // Fills a temporary buffer, and keeps one value of it.
    let stage = |stream: &Stream, label: &str, size: u64, index: u32| {
        let buffer = stream.malloc_async(Alloc::new(size).label(label))?;
        stream.memset(Memset::new(buffer, 10 + index, size / 4))?;
        stream.memcpy(Memcpy::new(answers.address() + 4 * u64::from(index), buffer, 4))?;
        stream.free_async(buffer)
    };
    let (graph, ()) = main.capture(|| {
        main.record(&event)?;
        side.wait(&event)?;
        stage(&main, "left", 32 * MIB, 0)?;
        stage(&side, "right", 16 * MIB, 1)?;
        side.record(&event)?;
        main.wait(&event)?;
        stage(&main, "after both", 40 * MIB, 2)
    })?;

    println!(
        "88 MiB of buffers will take {} MiB. At the peak:",
        graph.layout()?.footprint_bytes() / MIB
    );
    graph.peak()?.buffers.iter().for_each(|buffer| println!("  {buffer}"));

    graph.instantiate()?.launch(&main)?;
    assert_eq!(answers.to_vec()?, [10, 11, 12]);
    assert_eq!(device.pool().counters()?.reserved, 48 * MIB);
    Ok(())
}
