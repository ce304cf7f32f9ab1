//! Placeholders under CUDA's rules, on the host's virtual memory.

use std::sync::Arc;

use super::{Fit, Placeholders, Want};
use crate::backend::VirtualMemory;
use crate::plan::{Buffer, Plan, Policy};
use crate::pool::Overhead;
use crate::{Backend, BackendKind, Result};

/// Two buffers that are live together, in a region that is open.
struct Rig {
    backend: Backend,
    placeholders: Arc<Placeholders>,
    page: u64,
    base: u64,
    buffers: [Buffer; 2],
}

impl Rig {
    fn new() -> Self {
        let backend = Backend::open(BackendKind::Host, 0).unwrap();
        let placeholders = Arc::new(Placeholders::new(backend.0.clone()));
        let page = placeholders.page_size();
        let mut plan = Plan::new(page, Policy::Packed).unwrap();
        let mut base = 0;
        let buffers = [(); 2].map(|()| {
            let reserve = |size| -> Result<u64> {
                base = placeholders.reserve(size)?;
                Ok(base)
            };
            let buffer = plan.add_alloc(&[], 32 * page, reserve).unwrap();
            placeholders.add(&buffer, true, Fit::Whole, true).unwrap();
            buffer
        });
        Self { backend, placeholders, page, base, buffers }
    }

    /// Whether a kernel could write to the last byte of each buffer.
    fn writable(&self) -> [bool; 2] {
        self.buffers.map(|it| self.backend.has_access(it.address + it.size - 1, 0))
    }

    fn assert_all_is_counted(&self) {
        assert_eq!(self.backend.physical_bytes(), Ok(self.placeholders.bytes()));
    }
}

#[test]
fn an_open_region_is_writable_and_takes_less_than_one_buffer() {
    let rig = Rig::new();
    assert_eq!(rig.writable(), [true; 2]);
    assert!(rig.backend.physical_bytes().unwrap() < rig.buffers[0].size);
}

#[test]
fn nothing_in_a_sealed_region_is_writable_and_what_it_keeps_is_counted() {
    for escaping in 0..=2 {
        let rig = Rig::new();
        rig.placeholders.seal([rig.base], &rig.buffers[..escaping]);
        assert_eq!(rig.writable(), [false; 2]);
        assert_eq!(rig.placeholders.bytes() > 0, escaping > 0);
        rig.assert_all_is_counted();
        Overhead::release(&*rig.placeholders);
        assert_eq!(rig.backend.physical_bytes(), Ok(0));
    }
}

#[test]
fn a_loan_makes_one_buffer_writable_until_it_ends() {
    let rig = Rig::new();
    rig.placeholders.seal([rig.base], &rig.buffers[..1]);
    let loan = rig.placeholders.lend([Want::Buffer(rig.buffers[0].address, Fit::Whole)]).unwrap();
    Overhead::release(&*rig.placeholders);
    assert_eq!(rig.writable(), [true, false], "a trim leaves a loan alone");
    drop(loan);
    assert_eq!(rig.writable(), [false; 2]);
    rig.assert_all_is_counted();
}

#[test]
fn prepared_buffers_share_no_memory() {
    let rig = Rig::new();
    rig.placeholders.seal([rig.base], &rig.buffers);
    rig.buffers.iter().for_each(|it| rig.placeholders.prepare(it.address).unwrap());
    rig.assert_all_is_counted();

    let pages = rig
        .buffers
        .iter()
        .flat_map(|it| (it.address..it.address + it.size).step_by(rig.page as usize));
    let word = |address: u64| std::ptr::with_exposed_provenance_mut::<u64>(address as usize);
    // SAFETY: a prepared buffer is mapped and writable.
    pages.clone().for_each(|address| unsafe { word(address).write_volatile(address) });
    // SAFETY: as above.
    pages.for_each(|address| assert_eq!(unsafe { word(address).read_volatile() }, address));

    rig.placeholders.unprepare(rig.buffers[0].address);
    assert_eq!(rig.writable(), [false, true]);
}

#[test]
fn a_launch_leaves_nothing_to_read_until_the_next_graph_is_built() {
    let rig = Rig::new();
    rig.placeholders.seal([rig.base], &rig.buffers);
    let kept = rig.placeholders.bytes();
    rig.placeholders.note_captures(true);
    rig.placeholders.hide();
    assert_eq!(rig.placeholders.bytes(), kept, "a library in the capture may copy from them");
    rig.placeholders.note_captures(false);
    rig.placeholders.hide();
    assert_eq!(rig.backend.physical_bytes(), Ok(0));
    rig.placeholders.show();
    assert_eq!((rig.placeholders.bytes(), rig.writable()), (kept, [false; 2]));
}

#[test]
fn a_chunk_that_the_pool_releases_under_a_prepared_address_stays_counted_until_that_ends() {
    let rig = Rig::new();
    rig.placeholders.seal([rig.base], &[]);
    let (memory, Buffer { address, size, .. }) = (&rig.placeholders, rig.buffers[0]);
    let chunk = memory.create(size).unwrap();
    // SAFETY: the pages are reserved, and the chunk has their size.
    unsafe { memory.map(address, size, chunk) }.unwrap();
    memory.lend([Want::Buffer(address, Fit::Whole)]).unwrap();
    memory.prepare(address).unwrap();

    // SAFETY: nothing runs there.
    unsafe { memory.unmap(address, size) }.unwrap();
    // SAFETY: its one mapping has been given up.
    unsafe { VirtualMemory::release(&**memory, chunk, size) }.unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| memory.unprepare_all());
    });
    assert_eq!((rig.writable(), memory.bytes()), ([true, false], size));
    rig.assert_all_is_counted();

    memory.unprepare_all();
    assert_eq!((rig.writable(), memory.bytes()), ([false; 2], 0));
    rig.assert_all_is_counted();
}

#[test]
fn a_graph_that_is_built_on_old_mappings_keeps_them_through_a_trim_until_memory_runs_out() {
    let rig = Rig::new();
    rig.placeholders.seal([rig.base], &[]);
    let (memory, buffer @ Buffer { address, size, .. }) = (&rig.placeholders, rig.buffers[0]);
    let chunk = memory.create(size).unwrap();
    // SAFETY: the pages are reserved, and the chunk has their size.
    unsafe { memory.map(address, size, chunk) }.unwrap();
    memory.begin(rig.base);
    memory.add(&buffer, true, Fit::Whole, true).unwrap();
    assert_eq!(rig.backend.physical_bytes(), Ok(size), "it needs no placeholder");

    // SAFETY: nothing runs there.
    unsafe { memory.unmap(address, size) }.unwrap();
    // SAFETY: its one mapping has been given up.
    unsafe { VirtualMemory::release(&**memory, chunk, size) }.unwrap();
    assert_eq!(rig.writable(), [true, false]);
    rig.assert_all_is_counted();

    memory.release_under_pressure();
    assert_eq!((rig.writable(), memory.bytes()), ([true, false], 0));
    assert!(rig.backend.physical_bytes().unwrap() < size);
    memory.seal([rig.base], &[]);
    assert_eq!((rig.writable(), rig.backend.physical_bytes()), ([false; 2], Ok(0)));
}
