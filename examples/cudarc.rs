//! graphmem's memory in a graph captured from cudarc's own stream and kernels. It needs an NVIDIA GPU.

use std::error::Error;

use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg, result};
use cudarc::nvrtc::Ptx;
use graphmem::BackendKind;
use graphmem::native::{Allocator, AllocatorOptions, ExecOptions, RawGraph, RawStream};

const MIB: u64 = 1 << 20;

fn main() -> Result<(), Box<dyn Error>> {
    // cudarc panics where there is no driver, so ask first.
    graphmem::Backend::open(BackendKind::Cuda, 0).map_err(|error| error.to_string())?;
    let context = CudaContext::new(0)?;
    // cudarc's events for each slice would tie the capture to work outside it.
    // SAFETY: there is one stream, so its order is all that slices need.
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream()?;
    let module = context.load_module(Ptx::from_src(include_str!("../kernels/pattern.ptx")))?;
    let write = module.load_function("write_pattern")?;
    let check = module.load_function("check_pattern")?;
    let mut corrupt = stream.alloc_zeros::<u32>(1)?;

    // SAFETY: the context is current, and is dropped after the allocator and the exec.
    let allocator = unsafe { Allocator::new(BackendKind::Cuda, AllocatorOptions::new()) }?;
    let raw = RawStream(stream.cu_stream() as u64);

    stream.begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    for (seed, size) in [(1u64, 96 * MIB), (2, 128 * MIB)] {
        let config = LaunchConfig::for_num_elems(1 << 18);
        // SAFETY: the stream is live, and only this thread uses it.
        let buffer = unsafe { allocator.malloc_async(raw, size) }?;
        let mut writing = stream.launch_builder(&write);
        // SAFETY: these are the kernel's arguments, and it stays inside the buffer.
        unsafe { writing.arg(&buffer).arg(&size).arg(&seed).launch(config) }?;
        let mut checking = stream.launch_builder(&check);
        // SAFETY: as above.
        unsafe { checking.arg(&buffer).arg(&size).arg(&seed).arg(&mut corrupt).launch(config) }?;
        // SAFETY: as for the alloc.
        unsafe { allocator.free_async(raw, buffer) }?;
    }
    // `CudaStream::end_capture` would also instantiate the graph, which is graphmem's job.
    // SAFETY: the stream is live.
    let graph = unsafe { result::stream::end_capture(stream.cu_stream()) }?;
    // SAFETY: the graph is live, and ours alone.
    let exec = unsafe { allocator.instantiate(RawGraph(graph as u64), ExecOptions::new()) }?;
    // SAFETY: nothing uses the handle again.
    unsafe { result::graph::destroy(graph) }?;

    // SAFETY: the stream is live, and each kernel runs between its buffer's alloc and free.
    unsafe { exec.launch(raw) }?;
    assert_eq!(stream.clone_dtoh(&corrupt)?, [0]);
    let reserved = allocator.pool().counters()?.reserved / MIB;
    println!("buffers of 96 and 128 MiB ran intact in {reserved} MiB");
    Ok(())
}
