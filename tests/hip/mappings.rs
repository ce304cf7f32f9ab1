//! ROCm's virtual memory, with all its faults, keeps the promises that the pool relies on.

use std::sync::Arc;

use graphmem::backend::{Access, RawChunk, VirtualMemory};
use graphmem::*;
use parking_lot::Mutex;

use crate::stand_in::{StandIn, current_device, hipGetLastError};
use crate::support::{MIB, invalid, refused, run};

const PAGE: u64 = 2 * MIB;

/// A reservation of sixteen pages. Nothing runs on it.
struct Pages {
    memory: Arc<dyn VirtualMemory>,
    base: u64,
    mappings: Vec<(u64, u64, RawChunk)>,
}

impl Pages {
    fn new(backend: &Backend) -> Self {
        let memory = backend.memory();
        Self { base: memory.reserve(16 * PAGE).unwrap(), memory, mappings: Vec::new() }
    }

    fn map_and_grant(&mut self, first: u64, pages: u64) -> Result<()> {
        let (address, size) = (self.base + first * PAGE, pages * PAGE);
        let chunk = self.memory.create(size)?;
        // SAFETY: the chunk is live, and this back end refuses a range that is taken.
        if let Err(error) = unsafe { self.memory.map(address, size, chunk) } {
            // SAFETY: it was never mapped.
            return unsafe { self.memory.release(chunk, size) }.and(Err(error));
        }
        self.mappings.push((address, size, chunk));
        let access = Access::new(self.base, address..address + size, &[]);
        // SAFETY: that is the mapping just made.
        unsafe { self.memory.set_access(&access) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        for &(address, size, chunk) in &self.mappings {
            // SAFETY: it is one idle mapping.
            unsafe { self.memory.unmap(address, size) }.unwrap();
            // SAFETY: that was its only mapping.
            unsafe { self.memory.release(chunk, size) }.unwrap();
        }
        // SAFETY: it is the whole reservation, now empty.
        unsafe { self.memory.unreserve(self.base, 16 * PAGE) }.unwrap();
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn access_is_granted_across_gaps_and_sizes_whichever_maps_are_lost() {
    let hip = StandIn::take();
    let backend = hip.open(0);
    let faults = || [c"lost_maps", c"refused_grants"].map(|counter| hip.count(counter));
    let (before, [lost, refusals]) = (hip.holdings(), faults());
    for period in 2..20 {
        hip.set(c"lose_map_every", period);
        let mut pages = Pages::new(&backend);
        for (first, count) in [(4, 3), (9, 1), (0, 2), (14, 2), (7, 1)] {
            pages.map_and_grant(first, count).unwrap();
        }
        let granted = (0..16).filter(|page| backend.has_access(pages.base + page * PAGE, 0));
        assert_eq!(granted.collect::<Vec<_>>(), [0, 1, 4, 5, 6, 7, 9, 14, 15]);
        assert_eq!(hipGetLastError(), 0, "the application would see a failure that was mended");
    }
    assert!(faults()[0] > lost + 10 && faults()[1] > refusals + 10);
    assert_eq!(hip.holdings(), before);
}

#[test]
#[ignore = "needs the stand-in"]
fn an_overlap_or_a_partial_unmap_never_reaches_the_runtime() {
    let hip = StandIn::take();
    let mut pages = Pages::new(&hip.open(0));
    pages.map_and_grant(2, 2).unwrap();
    for (first, count) in [(1, 2), (3, 1), (0, 6), (15, 3)] {
        invalid(pages.map_and_grant(first, count), &["taken, or are not reserved"]);
    }
    // SAFETY: this back end refuses what is not one mapping.
    invalid(unsafe { pages.memory.unmap(pages.base + 2 * PAGE, PAGE) }, &["exactly one mapping"]);
}

#[test]
#[ignore = "needs the stand-in"]
fn a_map_that_keeps_being_lost_fails_the_launch_and_a_later_one_works() {
    let hip = StandIn::take();
    let before = hip.holdings();
    run(&hip.open(0), |rig| {
        let exec = rig.scratch_graph(8 * MIB, 1).0.instantiate()?;
        for trims in [false, true] {
            hip.set(c"lose_map_every", 1);
            refused(exec.launch(&rig.stream), hip_code::UNKNOWN, &["hipMemMap", "mapped nothing"]);
            hip.set(c"lose_map_every", 0);
            if trims {
                rig.trim();
            }
            rig.run(&exec)?;
            rig.trim();
        }
        Ok(())
    });
    assert_eq!(hip.holdings(), before);
}

#[test]
#[ignore = "needs the stand-in"]
fn a_second_device_has_its_own_memory_and_grants_a_peer_after_every_mapping() {
    let hip = StandIn::take();
    let (first, second) = (hip.open(0), hip.open(1));
    run(&second, |rig| {
        let (mut graph, free) =
            (Graph::new(&rig.device), [&first, &second].map(Backend::free_bytes));
        let (private, _) = graph.add_alloc(&[], 4 * MIB)?;
        let shared = graph.add_node(&[private], Alloc::new(6 * MIB).peer(0))?;
        let buffer = graph.address(shared)?;
        let last = graph.add_kernel(&[shared], rig.write(buffer, 6 * MIB, 1))?;
        graph.add_free(&[last], graph.address(private)?)?;
        let exec = graph.instantiate()?;
        for _ in 0..2 {
            rig.run(&exec)?;
            let access = [0, 1, 2].map(|device| second.has_access(buffer.0 + 5 * MIB, device));
            assert_eq!(access, [true, true, false]);
            assert!(rig.holds(buffer, 6 * MIB, 1));
            assert!(first.free_bytes() == free[0] && second.free_bytes() != free[1]);
            rig.device.free(buffer)?;
            rig.trim();
        }
        assert_eq!(current_device(), 0);
        Ok(())
    });
}

/// Keeps the text of each warning.
#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl tracing::Subscriber for Warnings {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        *metadata.level() == tracing::Level::WARN
    }
    fn event(&self, event: &tracing::Event<'_>) {
        self.0.lock().push(format!("{event:?}"));
    }
    fn new_span(&self, _: &tracing::span::Attributes<'_>) -> tracing::Id {
        tracing::Id::from_u64(1)
    }
    fn record(&self, _: &tracing::Id, _: &tracing::span::Record<'_>) {}
    fn record_follows_from(&self, _: &tracing::Id, _: &tracing::Id) {}
    fn enter(&self, _: &tracing::Id) {}
    fn exit(&self, _: &tracing::Id) {}
}

#[test]
#[ignore = "needs the stand-in"]
fn a_trim_warns_once_if_the_runtime_keeps_the_memory() {
    let hip = StandIn::take();
    for keeps in [0, 1] {
        hip.set(c"keep_released", keeps);
        let warnings = Arc::new(Warnings::default());
        let _listening = tracing::subscriber::set_default(warnings.clone());
        run(&hip.open(0), |rig| {
            let exec = rig.scratch_graph(8 * MIB, 1).0.instantiate()?;
            (0..3).try_for_each(|_| rig.run(&exec).map(|()| rig.trim()))
        });
        let warnings = warnings.0.lock();
        assert_eq!(warnings.len() as u64, keeps, "{warnings:?}");
        assert!(warnings.iter().all(|text| text.contains("did not return released memory")));
    }
}
