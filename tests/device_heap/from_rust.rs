//! Heaps from the pool, with the kernels of graphmem_heap.cu or their twins on the host.

use std::process::Command;
use std::sync::LazyLock;

use graphmem::heap::Heap;
use graphmem::pool::PoolOptions;
use graphmem::*;
use libloading::Library;

use crate::program::{Program, output_of};
use crate::support::{MIB, Rig, cases, invalid, refused};

cases!(
    blocks_last_across_launches_steals_and_trims,
    the_counters_tell_use_and_every_kind_of_failure,
    a_graphs_heap_is_empty_at_each_launch_and_shares_its_pages,
    a_heap_is_released_once_however_it_ends,
    a_bad_heap_is_refused_and_takes_nothing,
);

const BLOCKS: u32 = 256;

fn host_twins() -> ModuleSource {
    static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
        let path = Program::new("layout.cc").code_objects(&["for_rust"]).code_object("for_rust");
        // SAFETY: it has no initialisers.
        unsafe { Library::new(path) }.unwrap()
    });
    // SAFETY: this is its signature.
    let malloc = *unsafe { LIBRARY.get::<extern "C" fn(Heap, u64) -> u64>("heap_malloc") }.unwrap();
    // SAFETY: this is its signature.
    let free = *unsafe { LIBRARY.get::<extern "C" fn(Heap, u64)>("heap_free") }.unwrap();
    fn array<'a>(launch: &HostLaunch<'a>, index: usize) -> &'a mut [u64] {
        // SAFETY: `Kernels` passes arrays of this length, which only this kernel has now.
        unsafe { std::slice::from_raw_parts_mut(launch.pointer(index), BLOCKS as usize) }
    }
    ModuleSource::new()
        .host("graphmem_heap_malloc", move |launch| {
            let pairs = array(launch, 1).iter().zip(array(launch, 2));
            pairs.for_each(|(&size, block)| *block = malloc(launch.arg(0), size));
        })
        .host("graphmem_heap_free", move |launch| {
            array(launch, 1).iter().for_each(|&block| free(launch.arg(0), block));
        })
}

/// Kernels in which each of `BLOCKS` threads allocates or frees one block.
struct Kernels {
    module: Module,
    sizes: HostAllocation<u64>,
    blocks: HostAllocation<Address>,
}

impl Kernels {
    fn new(rig: &Rig, block_size: u64) -> Result<Self> {
        static PTX: LazyLock<String> = LazyLock::new(|| {
            let flags = "-ptx -std=c++17 -arch=sm_75 kernels/graphmem_heap.cu -o /dev/stdout";
            output_of(Command::new("nvcc").args(flags.split(' ')))
        });
        let source = match rig.device.backend().kind() {
            BackendKind::Host => host_twins(),
            BackendKind::Hip => ModuleSource::new()
                .hip(include_str!("../../kernels/graphmem_heap.cu"))
                .hip_option("-Ikernels"),
            _ => ModuleSource::new().cuda(PTX.as_str()),
        };
        let sizes = rig.device.alloc_host(BLOCKS as usize)?;
        sizes.write(0, &[block_size; BLOCKS as usize])?;
        // SAFETY: the code is text, not a binary image.
        let module = unsafe { rig.device.load(&source) }?;
        Ok(Self { module, sizes, blocks: rig.device.alloc_host(BLOCKS as usize)? })
    }

    fn malloc(&self, heap: Heap) -> KernelCall {
        let kernel = self.module.kernel("graphmem_heap_malloc").unwrap();
        let (sizes, blocks) = (self.sizes.address(), self.blocks.address());
        // SAFETY: these are its parameters, and the case vouches for the heap.
        unsafe { kernel.call(1, BLOCKS, &[&heap, &sizes, &blocks, &BLOCKS]) }
    }

    fn free(&self, heap: Heap) -> KernelCall {
        let kernel = self.module.kernel("graphmem_heap_free").unwrap();
        // SAFETY: as above. It is a checked build, so any address may be freed.
        unsafe { kernel.call(1, BLOCKS, &[&heap, &self.blocks.address(), &BLOCKS]) }
    }
}

fn blocks_last_across_launches_steals_and_trims(rig: &Rig) -> Result<()> {
    let (kernels, owner) = (Kernels::new(rig, 4096)?, rig.device.create_heap(8 * MIB)?);
    rig.stream.launch_kernel(kernels.malloc(owner.heap()))?;
    let blocks = kernels.blocks.to_vec()?;
    let seeded = || blocks.iter().copied().zip(0..);
    seeded().try_for_each(|(at, seed)| rig.stream.launch_kernel(rig.write(at, 4096, seed)))?;
    rig.run(&rig.scratch_graph(8 * MIB, 1).0.instantiate()?)?;
    rig.trim();
    assert_eq!(rig.physical(), 8 * MIB);
    seeded().try_for_each(|(at, seed)| rig.stream.launch_kernel(rig.check(at, 4096, seed)))?;

    // Another stream frees them, from a graph.
    rig.stream.synchronize()?;
    let (other, graph) =
        (rig.new_stream(), rig.capture(|s| s.launch_kernel(kernels.free(owner.heap()))).0);
    graph.instantiate()?.launch(&other)?;
    assert_eq!(other.heap_counters(owner.heap())?, Default::default());
    Ok(())
}

fn the_counters_tell_use_and_every_kind_of_failure(rig: &Rig) -> Result<()> {
    const SIZE: u64 = 16 << 10;
    let (kernels, owner) = (Kernels::new(rig, SIZE)?, rig.device.create_heap(2 * MIB)?);
    let (heap, stream) = (owner.heap(), &rig.stream);
    stream.launch_kernel(kernels.malloc(heap))?;
    let given = kernels.blocks.to_vec()?.iter().filter(|at| at.0 != 0).count() as u64;
    let counters = stream.heap_counters(heap)?;
    assert!(given > 0 && given <= heap.capacity_bytes() / SIZE);
    assert_eq!((counters.bytes_in_use, counters.failed_allocations), (given * SIZE, 256 - given));

    (0..2).try_for_each(|_| stream.launch_kernel(kernels.free(heap)))?;
    kernels.blocks.write(0, &[Address(heap.base() + 16); BLOCKS as usize])?;
    stream.launch_kernel(kernels.free(heap))?;
    let counters = stream.heap_counters(heap)?;
    assert_eq!(
        (counters.bytes_in_use, counters.double_frees, counters.foreign_frees),
        (0, given, 256)
    );
    stream.memset(Memset::emptying(heap))?;
    assert_eq!(stream.heap_counters(heap)?, Default::default());
    Ok(())
}

fn a_graphs_heap_is_empty_at_each_launch_and_shares_its_pages(rig: &Rig) -> Result<()> {
    // Half of the heap, never freed: a third launch would run out.
    let kernels = Kernels::new(rig, 16 << 10)?;
    let (captured, ()) = rig.capture(|stream| {
        let heap = stream.heap_async(8 * MIB)?;
        stream.launch_kernel(kernels.malloc(heap))?;
        stream.free_async(heap.into())?;
        let later = rig.alloc_and_write(stream, 8 * MIB, 1)?;
        rig.check_and_free(stream, later, 8 * MIB, 1)
    });
    let mut by_hand = Graph::new(&rig.device);
    let (ready, heap) = by_hand.add_heap(&[], 8 * MIB)?;
    let used = by_hand.add_kernel(&[ready], kernels.malloc(heap))?;
    let report = rig.device.alloc_host::<u64>(heap.report_words())?;
    let copy = Memcpy::new(report.address(), heap.into(), report.extent().size);
    let copy = by_hand.add_memcpy(&[used], copy)?;
    by_hand.add_free(&[copy], heap.into())?;

    for exec in [captured.instantiate()?, by_hand.instantiate()?].iter().cycle().take(6) {
        rig.run(exec)?;
        assert!(!kernels.blocks.to_vec()?.contains(&Address(0)));
    }
    assert_eq!(heap.counters(&report.to_vec()?)?.bytes_in_use, 4 * MIB);
    assert_eq!(rig.counters().peak_reserved, 8 * MIB);
    Ok(())
}

fn a_heap_is_released_once_however_it_ends(rig: &Rig) -> Result<()> {
    let kernels = Kernels::new(rig, 64)?;
    let in_use = rig.device.create_heap(4 * MIB)?;
    rig.stream.launch_kernel(kernels.malloc(in_use.heap()))?;
    drop(in_use);
    assert!(rig.stream.is_idle()?);

    let (freed, witness) = (rig.device.create_heap(4 * MIB)?, rig.output_graph(4 * MIB, 1));
    rig.device.free(freed.heap().into())?;
    rig.run(&witness.0.instantiate()?)?;
    drop(freed);
    rig.trim();
    assert!(rig.holds(witness.1, 4 * MIB, 1));
    rig.device.free(witness.1)?;

    let slot = parking_lot::Mutex::new(Some(rig.device.create_heap(4 * MIB)?));
    rig.stream.launch_host_fn(HostFn::new(move || drop(slot.lock().take())))?;
    rig.stream.synchronize()?;
    rig.trim();
    assert_eq!((rig.physical(), rig.device.pool().leaks()), (0, vec![]));
    Ok(())
}

fn a_bad_heap_is_refused_and_takes_nothing(rig: &Rig) -> Result<()> {
    let mut graph = Graph::new(&rig.device);
    for size in [0, Heap::MIN_BYTES - 1, u64::MAX] {
        invalid(rig.device.create_heap(size), &["65536"]);
        invalid(graph.add_heap(&[], size), &["65536"]);
        invalid(rig.stream.heap_async(size), &["65536"]);
    }
    invalid(Heap::new(256, MIB), &["align"]);
    invalid(Heap::new(0, MIB)?.counters(&[0; 3]), &["3 words"]);
    rig.device.pool().set_options(PoolOptions::new().budget(4 * MIB))?;
    refused(rig.device.create_heap(6 * MIB), hip_code::OUT_OF_MEMORY, &[]);
    assert_eq!((graph.nodes().count(), rig.physical()), (0, 0));
    Ok(())
}
