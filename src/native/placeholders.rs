//! Stand-in memory under buffers that the pool has not mapped.
//!
//! Drivers refuse a memset or copy node on an unmapped address, so while a graph is built a few
//! shared chunks are mapped, many times over, under its buffers. Nothing may run on them. This type
//! lies between the pool and the back end: a placeholder gives way when the pool maps its address.
//!
//! A region's lock is taken before the chunks' lock, and two regions are never locked together.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::region::{Mapping, Region};
use crate::backend::{Access, RawChunk, RawEvent, RawStream, VirtualMemory};
use crate::plan::Buffer;
use crate::unwind::log;
use crate::{Error, Result, hip_code};

/// The sizes of chunk, in pages. A mapping costs the same at any size, so large buffers get the
/// largest, and small ones the next, which also covers the buffers that will follow them.
const TILES: [u64; 3] = [128, 16, 1];

/// A region, and its end, which can be read without waiting for a driver call.
type Listed = (u64, Arc<Mutex<Region>>);

pub(super) struct Placeholders {
    memory: Arc<dyn VirtualMemory>,
    /// Whether the driver needs each buffer in a single mapping.
    whole: bool,
    regions: RwLock<BTreeMap<u64, Listed>>,
    /// By size: the chunk, and how often it is mapped.
    chunks: Mutex<BTreeMap<u64, (RawChunk, usize)>>,
}

impl Placeholders {
    pub(super) fn new(memory: Arc<dyn VirtualMemory>, whole: bool) -> Self {
        Self { memory, whole, regions: RwLock::default(), chunks: Mutex::default() }
    }

    /// Whether `address` lies in one of the pool's reservations.
    pub(super) fn contains(&self, address: u64) -> bool {
        self.region(address).is_ok()
    }

    fn region(&self, address: u64) -> Result<Arc<Mutex<Region>>> {
        let regions = self.regions.read();
        let found = regions.range(..=address).next_back().filter(|(_, (end, _))| address < *end);
        found.map(|(_, (_, region))| region.clone()).ok_or(Error::UnknownAddress { address })
    }

    /// Puts memory under a new buffer.
    pub(super) fn add(&self, buffer: &Buffer) -> Result<()> {
        let page = self.memory.page_size();
        let end = (buffer.address + buffer.size).next_multiple_of(page);
        let pages = buffer.address / page * page..end;
        let region = self.region(buffer.address)?;
        let region = &mut region.lock();
        let extent = region.declare(pages.clone());
        self.cover(region, if self.whole { extent } else { pages })
    }

    /// Puts memory under every buffer that has a byte at `address`, if any has.
    pub(super) fn restore(&self, address: u64) -> Result<()> {
        let Ok(region) = self.region(address) else { return Ok(()) };
        let region = &mut region.lock();
        region.extent_at(address).map_or(Ok(()), |extent| self.cover(region, extent))
    }

    /// Puts memory under every buffer of a reservation.
    pub(super) fn restore_all(&self, base: u64) -> Result<()> {
        let region = self.region(base)?;
        let region = &mut region.lock();
        region.extents().into_iter().try_for_each(|extent| self.cover(region, extent))
    }

    /// Keeps the reservations' placeholders from being lifted until the result is dropped.
    pub(super) fn hold(&self, bases: impl Iterator<Item = u64>) -> Hold {
        let regions: Vec<_> = bases.filter_map(|base| self.region(base).ok()).collect();
        regions.iter().for_each(|region| region.lock().holds += 1);
        Hold(regions)
    }

    /// Removes a reservation's placeholders, except those under `kept`, which are in order of address.
    pub(super) fn lift(&self, base: u64, kept: &[Buffer]) {
        let Ok(region) = self.region(base) else { return };
        let region = &mut region.lock();
        if region.holds > 0 {
            return;
        }
        region.is_open = false;
        for pages in region.placeholders(&region.addresses) {
            let next = kept.partition_point(|buffer| buffer.address + buffer.size <= pages.start);
            if kept.get(next).is_none_or(|buffer| buffer.address >= pages.end)
                && let Err(error) = self.remove(region, pages)
            {
                log!(warn, %error, "a placeholder stays until its address is next mapped");
            }
        }
    }

    fn cover(&self, region: &mut Region, pages: Range<u64>) -> Result<()> {
        region.is_open = true;
        let page = self.memory.page_size();
        if self.whole && region.touching(&pages).all(|(_, mapping)| mapping.is_placeholder) {
            let old = region.placeholders(&pages);
            if old.iter().any(|old| old.start <= pages.start && pages.end <= old.end) {
                return Ok(());
            }
            self.clear(region, &pages)?;
            // If there is no room for one chunk, tiles still serve most nodes.
            if self.insert(region, pages.clone()).is_ok() {
                return Ok(());
            }
        }
        let ahead = if self.whole { 0 } else { TILES[1] * page };
        let mut rest = pages;
        while let Some(hole) = region.first_hole(&rest) {
            let most = (hole.end - hole.start).min((rest.end - hole.start).max(ahead));
            let mut outcome = Ok(());
            for size in TILES.map(|pages| pages * page).into_iter().filter(|&size| size <= most) {
                outcome = self.insert(region, hole.start..hole.start + size);
                if !outcome.as_ref().is_err_and(is_out_of_memory) {
                    break;
                }
            }
            outcome?;
            rest.start = hole.start;
        }
        Ok(())
    }

    fn insert(&self, region: &mut Region, pages: Range<u64>) -> Result<()> {
        let size = pages.end - pages.start;
        let chunk = self.take(size)?;
        // SAFETY: the chunk has this size, and the region's record shows the pages as unmapped.
        unsafe { self.memory.map(pages.start, size, chunk) }
            .inspect_err(|_| self.put_back(size))?;
        region.mappings.insert(pages.start, Mapping { end: pages.end, is_placeholder: true });
        let access = Access { reservation: region.addresses.start, pages, peers: &[] };
        // SAFETY: that is the mapping just made.
        let granted = unsafe { self.memory.set_access(&access) };
        granted.inspect_err(|_| _ = self.remove(region, access.pages))
    }

    fn remove(&self, region: &mut Region, pages: Range<u64>) -> Result<()> {
        // SAFETY: it is one mapping, and nothing runs on a placeholder.
        unsafe { self.memory.unmap(pages.start, pages.end - pages.start) }?;
        region.mappings.remove(&pages.start);
        self.put_back(pages.end - pages.start);
        Ok(())
    }

    fn clear(&self, region: &mut Region, pages: &Range<u64>) -> Result<()> {
        region.placeholders(pages).into_iter().try_for_each(|pages| self.remove(region, pages))
    }

    fn take(&self, size: u64) -> Result<RawChunk> {
        let mut chunks = self.chunks.lock();
        let (chunk, mappings) = match chunks.entry(size) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert((self.memory.create(size)?, 0)),
        };
        *mappings += 1;
        Ok(*chunk)
    }

    fn put_back(&self, size: u64) {
        if let Entry::Occupied(mut entry) = self.chunks.lock().entry(size) {
            entry.get_mut().1 -= 1;
            let (chunk, mappings) = *entry.get();
            // A chunk that the driver will not take back stays listed, for the next placeholder.
            // SAFETY: it has this size, and no mapping is left.
            if mappings == 0 && unsafe { self.memory.release(chunk, size) }.is_ok() {
                entry.remove();
            }
        }
    }

    /// Lifts what instantiation left in place, and tells whether that released any memory.
    pub(super) fn make_room(&self) -> bool {
        let before = self.chunks.lock().len();
        let regions: Vec<_> = self.regions.read().values().map(|(_, it)| it.clone()).collect();
        for region in regions {
            let region = &mut region.lock();
            if !region.is_open && region.holds == 0 {
                let all = region.addresses.clone();
                let _ = self.clear(region, &all);
            }
        }
        self.chunks.lock().len() < before
    }
}

fn is_out_of_memory(error: &Error) -> bool {
    error.hip_code() == hip_code::OUT_OF_MEMORY
}

/// See [`Placeholders::hold`].
pub(super) struct Hold(Vec<Arc<Mutex<Region>>>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.iter().for_each(|region| region.lock().holds -= 1);
    }
}

// SAFETY: every call reaches the back end unchanged, once the placeholders in its way are gone.
unsafe impl VirtualMemory for Placeholders {
    fn page_size(&self) -> u64 {
        self.memory.page_size()
    }

    fn free_bytes(&self) -> Result<u64> {
        self.memory.free_bytes()
    }

    fn reserve(&self, size: u64) -> Result<u64> {
        let base = self.memory.reserve(size)?;
        let region = Arc::new(Mutex::new(Region::new(base..base + size)));
        self.regions.write().insert(base, (base + size, region));
        Ok(base)
    }

    unsafe fn unreserve(&self, base: u64, size: u64) -> Result<()> {
        let listed = self.region(base)?;
        let region = &mut listed.lock();
        self.clear(region, &(base..base + size))?;
        // The record goes first: once the driver has the addresses back, it may hand them out again.
        self.regions.write().remove(&base);
        // SAFETY: the caller's mappings are gone, and now ours are.
        let outcome = unsafe { self.memory.unreserve(base, size) };
        match outcome {
            // A thread that found the region a moment ago must map nothing in it.
            Ok(()) => region.forget_buffers(),
            Err(_) => _ = self.regions.write().insert(base, (base + size, listed.clone())),
        }
        outcome
    }

    fn create(&self, size: u64) -> Result<RawChunk> {
        match self.memory.create(size) {
            Err(error) if is_out_of_memory(&error) && self.make_room() => self.memory.create(size),
            outcome => outcome,
        }
    }

    unsafe fn release(&self, chunk: RawChunk, size: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.release(chunk, size) }
    }

    unsafe fn map(&self, address: u64, size: u64, chunk: RawChunk) -> Result<()> {
        let region = self.region(address)?;
        let region = &mut region.lock();
        self.clear(region, &(address..address + size))?;
        // SAFETY: the caller has no mapping there, and now neither have we.
        unsafe { self.memory.map(address, size, chunk) }?;
        region.mappings.insert(address, Mapping { end: address + size, is_placeholder: false });
        Ok(())
    }

    unsafe fn set_access(&self, access: &Access<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.set_access(access) }
    }

    unsafe fn unmap(&self, address: u64, size: u64) -> Result<()> {
        let region = self.region(address)?;
        let region = &mut region.lock();
        // SAFETY: the caller's promise.
        unsafe { self.memory.unmap(address, size) }?;
        region.mappings.remove(&address);
        Ok(())
    }

    fn create_event(&self) -> Result<RawEvent> {
        self.memory.create_event()
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.destroy_event(event) }
    }

    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.record_event(event, stream) }
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.query_event(event) }
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.synchronize_event(event) }
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.wait_event(stream, event) }
    }

    fn synchronize(&self) -> Result<()> {
        self.memory.synchronize()
    }
}
