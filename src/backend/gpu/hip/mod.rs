//! HIP's part of the GPU back end.

mod addresses;
mod compiler;
mod late_mappings;
mod mappings;
mod open;
mod releases;
mod reservations;
mod streams;
mod transfers;

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;

use self::compiler::HipRtc;
pub(super) use self::open::open;
use self::reservations::Reservations;
use self::streams::OwnStreams;
use super::Vendor;
use super::nodes::Slot;
use crate::backend::rocm::Rocm;
use crate::backend::{BackendKind, Fill, Launch, ModuleSource, Transfer};
use crate::driver::{AccessDescriptor, ChunkProperties, Context, Handle, HipKernelParams};
use crate::{Error, Result};

/// How a code object, a bundle of them, and a compressed bundle begin.
const BINARY_MARKS: [&[u8]; 3] = [b"\x7fELF", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"];

pub(super) struct Hip {
    context: Context,
    rocm: Rocm,
    /// The last number of the runtime's version.
    patch: u32,
    /// The target that hipRTC compiles for.
    architecture: String,
    reservations: Reservations,
    streams: OwnStreams,
}

impl Drop for Hip {
    fn drop(&mut self) {
        // SAFETY: events are used only through this value.
        unsafe { std::mem::take(&mut self.streams).close(self) };
    }
}

impl Vendor for Hip {
    const KIND: BackendKind = BackendKind::Hip;

    const NEEDS_WHOLE_BUFFERS: bool = true;

    const NODES_NEED_ACCESS: bool = false;

    const RESTRICTIONS: &'static [&'static str] = &[
        "a buffer that a memset or a 2D or 3D copy touches lies in a single mapping",
        "a buffer that outlives its launch lies in a single mapping",
        "pages are 2 MiB, whatever granularity the runtime reports",
        "where set-access refuses part of a reservation, all of it is granted, to peers as well",
        "a cold launch or a trim waits for blocking streams, and from ROCm 7.14 may wait for all",
        "on ROCm 6, addresses are kept for reuse, and never freed",
        "on gfx1200 and gfx1201, a cold launch waits 4 ms for kernels to see its new mappings",
        "a fence on the application's own stream goes through a second stream",
        "an update that changes a host node, or a copy between 1D and 3D, instantiates again",
        "an update of a native exec instantiates again, unless its vendor's handle was given out",
        "a graph gets empty nodes, so that it has one root, one leaf and no wide fan-out",
        "a native graph with child graphs runs its nodes one at a time",
        "on ROCm 7.2, an exec that was launched with a node disabled must not change afterwards",
        "on ROCm 6.4, a graph with branches or memsets is launched through a high-priority stream",
        "a memset node of several rows may run as one row and copies of it",
        "no chunk is larger than the host's memory",
        "graphs that graphmem does not instantiate keep the runtime's faults of order",
        "a destroyed graph's handle is not checked, and crashes the runtime",
    ];

    fn context(&self) -> Context {
        self.context
    }

    fn versions(&self) -> Vec<(&'static str, String)> {
        let Rocm { major, minor, .. } = self.rocm;
        vec![
            ("HIP runtime", format!("{major}.{minor}.{}", self.patch)),
            ("hipRTC", HipRtc::of(self).map_or_else(|_| "absent".to_owned(), HipRtc::version)),
            ("architecture", self.architecture.clone()),
        ]
    }

    fn chunk_properties(&self) -> ChunkProperties {
        // A network card reaches AMD's memory through the exported descriptor, and needs no flag.
        ChunkProperties::of(self.context.ordinal).exportable()
    }

    fn image(&self, source: &ModuleSource) -> Result<Vec<u8>> {
        let code = source.hip.as_deref().ok_or(Error::NoCode { backend: "hip" })?;
        if BINARY_MARKS.iter().any(|mark| code.starts_with(mark)) {
            return Ok(code.to_vec());
        }
        HipRtc::of(self)?.compile(code, &source.hip_options, &self.architecture)
    }

    fn rocm(&self) -> Option<Rocm> {
        Some(Rocm { keeps_released_memory: self.reservations.has_kept_memory(), ..self.rocm })
    }

    unsafe fn kernel_node(
        &self,
        slot: Slot<'_>,
        launch: &Launch,
        arguments: *mut *mut c_void,
    ) -> Result<Handle> {
        let params = HipKernelParams {
            function: launch.function.0,
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.shared_bytes,
            arguments,
            extra: null_mut(),
        };
        let driver = self.driver();
        slot.put(
            // SAFETY: the caller's promise.
            |out, graph, before, count| unsafe {
                driver.hip_add_kernel_node(out, graph, before, count, &params)
            },
            // SAFETY: the caller's promise.
            |exec, node| unsafe { driver.hip_patch_kernel_node(exec, node, &params) },
        )
    }

    unsafe fn fill_node(&self, slot: Slot<'_>, fill: &Fill) -> Result<Handle> {
        // SAFETY: the caller's promise.
        unsafe { transfers::fill_node(self, slot, fill) }
    }

    unsafe fn transfer_node(&self, slot: Slot<'_>, transfer: &Transfer) -> Result<Handle> {
        // SAFETY: the caller's promise.
        unsafe { transfers::copy_node(self, slot, transfer) }
    }

    unsafe fn fill(&self, stream: Handle, fill: &Fill) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { transfers::fill(self, stream, fill) }
    }

    unsafe fn transfer(&self, stream: Handle, transfer: &Transfer) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { transfers::copy(self, stream, transfer) }
    }

    fn reserve(&self, size: u64, alignment: u64) -> Result<u64> {
        self.reservations.reserve(self, size, alignment)
    }

    unsafe fn unreserve(&self, base: u64, _size: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.reservations.unreserve(self, base) }
    }

    unsafe fn release(&self, chunk: Handle, size: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.reservations.release(self, chunk, size) }
    }

    unsafe fn map(&self, address: u64, size: u64, chunk: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.reservations.find(address)?.lock().map(self, address, size, chunk) }
    }

    fn confirm_mapped(&self, pages: Range<u64>) -> Result<()> {
        self.reservations.find(pages.start)?.lock().map_what_was_lost(self, pages)
    }

    unsafe fn set_access(&self, pages: Range<u64>, devices: &[AccessDescriptor]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.reservations.find(pages.start)?.lock().set_access(self, pages, devices) }
    }

    fn wait_for_access(&self) {
        self.reservations.late_mappings.wait();
    }

    unsafe fn unmap(&self, address: u64, size: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.reservations.find(address)?.lock().unmap(self, address, size) }
    }

    unsafe fn record_event(&self, event: Handle, stream: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.streams.record_event(self, event, stream) }
    }

    unsafe fn wait_event(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.streams.wait_event(self, stream, event) }
    }

    unsafe fn launch_by_detour(&self, exec: Handle, stream: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.streams.launch_by_detour(self, exec, stream) }
    }

    fn create_stream(&self) -> Result<Handle> {
        self.streams.create_stream(self)
    }

    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()> {
        self.streams.give_back(stream);
        Ok(())
    }
}
