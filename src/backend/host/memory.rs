//! Chunks as ranges of one sparse memfd, mapped into reservations with mmap.
//!
//! One file for each chunk would run out of descriptors at a few GiB. An exported chunk is a new
//! descriptor of that file, whose position is the chunk's start.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rustix::fs::{self, FallocateFlags, FileType, MemfdFlags, Mode, OFlags, SeekFrom};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

use crate::backend::RawChunk;
use crate::{Error, Result, hip_code};

const RESERVED: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

/// A chunk's handle is its offset in the file. With this bit, it is the number of an import instead.
const IMPORTED: u64 = 1 << 63;

/// The kernel's memory areas that all host devices of this process take, at most.
static AREAS: AtomicU64 = AtomicU64::new(0);

/// At the kernel's own limit even `munmap` and `malloc` fail, so a quarter is left to the process.
static AREA_LIMIT: LazyLock<u64> = LazyLock::new(|| {
    let text = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
    text.trim().parse().unwrap_or(65_530) / 4 * 3
});

fn take_areas(count: u64) -> Result<()> {
    let grow = |areas: u64| Some(areas + count).filter(|areas| areas <= &AREA_LIMIT);
    AREAS.fetch_update(Relaxed, Relaxed, grow).map(drop).map_err(|_| Error::Limit {
        what: "host mappings in one process; raise vm.max_map_count, or trim",
        limit: *AREA_LIMIT,
    })
}

fn return_areas(count: u64) {
    AREAS.fetch_sub(count, Relaxed);
}

fn pointer(address: u64) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

fn failed(call: &'static str) -> impl Fn(Errno) -> Error {
    move |errno| {
        let exhausted = [Errno::NOMEM, Errno::NOSPC, Errno::FBIG].contains(&errno);
        let code = if exhausted { hip_code::OUT_OF_MEMORY } else { hip_code::UNKNOWN };
        Error::Driver { call, code, message: errno.to_string() }
    }
}

/// What the machine can give without swapping. Asking for more would wake the OOM killer, not fail.
pub(super) fn available_memory() -> u64 {
    let text = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let line = text.lines().find_map(|line| line.strip_prefix("MemAvailable:"));
    let kib = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
    kib.map_or(u64::MAX, |kib| kib * 1024)
}

struct MappedPages {
    end: u64,
    devices: Vec<u32>,
}

pub(super) struct HostMemory {
    file: OwnedFd,
    page_size: u64,
    capacity: u64,
    /// Where the next chunk starts. Offsets are never reused: holes cost nothing.
    next_offset: Mutex<u64>,
    mappings: Mutex<BTreeMap<u64, MappedPages>>,
    /// The file and the offset of each imported chunk, by its handle.
    imports: Mutex<BTreeMap<u64, (OwnedFd, u64)>>,
}

/// The areas that a mapping adds: itself and a split gap, less one for each mapped neighbour.
fn areas_of(mappings: &BTreeMap<u64, MappedPages>, pages: &Range<u64>) -> u64 {
    let before = mappings.range(..pages.start).next_back();
    let joins_before = before.is_some_and(|(_, mapping)| mapping.end == pages.start);
    2 - u64::from(joins_before) - u64::from(mappings.contains_key(&pages.end))
}

impl HostMemory {
    pub(super) fn new(page_size: u64, capacity: u64) -> Result<Self> {
        let file = fs::memfd_create("graphmem", MemfdFlags::CLOEXEC);
        Ok(Self {
            file: file.map_err(failed("memfd_create"))?,
            page_size,
            capacity,
            next_offset: Mutex::new(0),
            mappings: Mutex::default(),
            imports: Mutex::default(),
        })
    }

    /// The file's block count. Resident size would count an aliased page once for each mapping.
    pub(super) fn physical_bytes(&self) -> Result<u64> {
        Ok(fs::fstat(&self.file).map_err(failed("fstat"))?.st_blocks as u64 * 512)
    }

    pub(super) fn free_bytes(&self) -> Result<u64> {
        Ok(self.capacity.saturating_sub(self.physical_bytes()?).min(available_memory()))
    }

    pub(super) fn reserve(&self, size: u64) -> Result<u64> {
        take_areas(1)?;
        let padded = size.saturating_add(self.page_size) as usize;
        // SAFETY: the kernel picks an unused range.
        let start = unsafe { mm::mmap_anonymous(pointer(0), padded, ProtFlags::empty(), RESERVED) };
        let start = start.inspect_err(|_| return_areas(1));
        let start = start.map_err(failed("reserving addresses"))?.expose_provenance() as u64;
        let base = start.next_multiple_of(self.page_size);
        for padding in [start..base, base + size..start + padded as u64] {
            let len = (padding.end - padding.start) as usize;
            // SAFETY: the padding is ours and unused. If it is empty or stays, no harm is done.
            let _ = unsafe { mm::munmap(pointer(padding.start), len) };
        }
        Ok(base)
    }

    pub(super) unsafe fn unreserve(&self, base: u64, size: u64) -> Result<()> {
        // SAFETY: the caller owns the range and has finished with it.
        unsafe { mm::munmap(pointer(base), size as usize) }.map_err(failed("munmap"))?;
        return_areas(1);
        Ok(())
    }

    pub(super) fn create(&self, size: u64) -> Result<RawChunk> {
        let mut next_offset = self.next_offset.lock();
        let available = self.free_bytes()?;
        if size > available {
            return Err(Error::OutOfMemory { needed: size, available });
        }
        let offset = *next_offset;
        let allocate = || fs::fallocate(&self.file, FallocateFlags::empty(), offset, size);
        rustix::io::retry_on_intr(allocate).map_err(failed("fallocate"))?;
        *next_offset += size;
        Ok(RawChunk(offset))
    }

    pub(super) fn release(&self, chunk: RawChunk, size: u64) -> Result<()> {
        if self.imports.lock().remove(&chunk.0).is_some() {
            return Ok(());
        }
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        fs::fallocate(&self.file, punch, chunk.0, size).map_err(failed("punching a hole"))
    }

    pub(super) fn export(&self, chunk: RawChunk) -> Result<OwnedFd> {
        // A duplicate would share its position with every other export.
        let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let file = fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
        let file = file.map_err(failed("opening the memory's file"))?;
        fs::seek(&file, SeekFrom::Start(chunk.0)).map_err(failed("lseek"))?;
        Ok(file)
    }

    pub(super) fn import(&self, exported: BorrowedFd<'_>, size: u64) -> Result<RawChunk> {
        let status = fs::fstat(exported).map_err(failed("fstat"))?;
        let is_a_file = FileType::from_raw_mode(status.st_mode) == FileType::RegularFile;
        let has_the_chunk =
            |&offset: &u64| is_a_file && offset.saturating_add(size) <= status.st_size as u64;
        let Some(offset) = fs::tell(exported).ok().filter(has_the_chunk) else {
            return Err(Error::invalid("handle", "its memory is not the host back end's"));
        };
        let file = rustix::io::fcntl_dupfd_cloexec(exported, 0).map_err(failed("dup"))?;
        let handle = IMPORTED | file.as_raw_fd() as u64;
        self.imports.lock().insert(handle, (file, offset));
        Ok(RawChunk(handle))
    }

    pub(super) unsafe fn map(&self, address: u64, size: u64, chunk: RawChunk) -> Result<()> {
        let mut mappings = self.mappings.lock();
        let areas = areas_of(&mappings, &(address..address + size));
        take_areas(areas)?;
        let (at, flags) = (pointer(address), MapFlags::SHARED | MapFlags::FIXED);
        let imports = self.imports.lock();
        let (file, offset) = match imports.get(&chunk.0) {
            Some((file, offset)) => (file.as_fd(), *offset),
            None => (self.file.as_fd(), chunk.0),
        };
        // SAFETY: the caller owns the range, and nothing is mapped there.
        unsafe { mm::mmap(at, size as usize, ProtFlags::empty(), flags, file, offset) }
            .inspect_err(|_| return_areas(areas))
            .map_err(failed("mmap"))?;
        mappings.insert(address, MappedPages { end: address + size, devices: Vec::new() });
        Ok(())
    }

    pub(super) unsafe fn grant(&self, pages: Range<u64>, devices: &[u32]) -> Result<()> {
        let (at, len) = (pointer(pages.start), (pages.end - pages.start) as usize);
        // SAFETY: the caller owns these mappings, and more access breaks no one's assumptions.
        unsafe { mm::mprotect(at, len, MprotectFlags::READ | MprotectFlags::WRITE) }
            .map_err(failed("mprotect"))?;
        // Filling the page tables at once is several times faster than faulting page by page.
        // SAFETY: this changes no contents. A kernel without it just faults later.
        let _ = unsafe { mm::madvise(at, len, Advice::LinuxPopulateRead) };
        for (_, mapping) in self.mappings.lock().range_mut(pages) {
            mapping.devices = devices.to_vec();
        }
        Ok(())
    }

    pub(super) unsafe fn make_read_only(&self, pages: Range<u64>) -> Result<()> {
        let (at, len) = (pointer(pages.start), (pages.end - pages.start) as usize);
        // SAFETY: the caller owns these mappings, and nothing writes there.
        unsafe { mm::mprotect(at, len, MprotectFlags::READ) }.map_err(failed("mprotect"))?;
        for (_, mapping) in self.mappings.lock().range_mut(pages) {
            mapping.devices.clear();
        }
        Ok(())
    }

    pub(super) unsafe fn unmap(&self, address: u64, size: u64) -> Result<()> {
        let mut mappings = self.mappings.lock();
        let (at, flags) = (pointer(address), RESERVED | MapFlags::FIXED);
        // SAFETY: nothing uses the mapping. Mapping over it keeps the addresses ours.
        unsafe { mm::mmap_anonymous(at, size as usize, ProtFlags::empty(), flags) }
            .map_err(failed("unmapping"))?;
        mappings.remove(&address);
        // Opening a gap between two neighbours gives nothing back.
        return_areas(areas_of(&mappings, &(address..address + size)));
        Ok(())
    }

    pub(super) fn has_access(&self, address: u64, device: u32) -> bool {
        let mappings = self.mappings.lock();
        let mapping = mappings.range(..=address).next_back();
        mapping.is_some_and(|(_, found)| address < found.end && found.devices.contains(&device))
    }
}
