//! Builds a graph node by node, with a kernel and an output that outlives each launch.
//!
//! Run it with `cargo run --example hand_built`. It takes a GPU if there is one.

#[path = "../kernels/cases.rs"]
mod kernels;

use graphmem::{BackendKind, Device, ExecOptions, Graph, Memset, Result, Stream};

const COUNT: u64 = 1 << 20;

fn main() -> Result<()> {
    let device = Device::open(BackendKind::Auto)?;
    // SAFETY: the module's code is text, not a binary image.
    let square = unsafe { device.load(&kernels::source()) }?.kernel("square")?;

    let mut graph = Graph::new(&device);
    let (first, input) = graph.add_alloc(&[], 4 * COUNT)?;
    let (second, output) = graph.add_alloc(&[], 4 * COUNT)?;
    let set = graph.add_memset(&[first], Memset::new(input, 0u32, COUNT))?;
    // SAFETY: these are the kernel's parameters, and the edges below keep both buffers live for it.
    let call = unsafe { square.call(1024, 256, &[&output, &COUNT, &input]) };
    let kernel = graph.add_kernel(&[set, second], call)?;
    graph.add_free(&[kernel], input)?;

    // The output has no free node, so each launch frees the one before.
    let mut exec = graph.instantiate_with(ExecOptions::new().auto_free_on_launch(true))?;
    let stream = Stream::new(&device)?;
    for value in [3u32, 12] {
        exec.set_params(set, Memset::new(input, value, COUNT))?;
        exec.launch(&stream)?;
        let squared = stream.read::<u32>(output, 1)?[0];
        println!("{value} squared is {squared}");
        assert_eq!(squared, value * value);
    }
    stream.free_async(output)
}
