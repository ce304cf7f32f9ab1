//! CUDA's part of the GPU back end.

mod functions;

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cudarc::driver::sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED;

use self::functions::{Copy3d, DRIVER, Driver, FillNode, KernelNode};
use super::table::{Function, Handle, Slot, Status, call, driver_text, returned};
use super::{Gpu, Table, Vendor};
use crate::backend::{BackendKind, Execution, Fill, Launch, ModuleSource, Transfer};
use crate::{Error, Result};

struct Cuda {
    driver: &'static Driver,
    /// The caller's, or else the device's primary context, which CUDA's runtime shares and which is
    /// retained for good.
    context: Handle,
}

pub(in crate::backend) fn open(
    ordinal: u32,
    context: Option<Handle>,
) -> Result<Arc<dyn Execution>> {
    let unavailable = |reason: String| Error::Unavailable { backend: "cuda", reason };
    let driver = DRIVER.as_ref().map_err(|reason| unavailable(reason.clone()))?;
    let (mut cuda, own) = (Cuda { driver, context: 0 }, &driver.own);
    // SAFETY: it may be called any number of times.
    unsafe { call!(cuda, own.init, 0) }.map_err(|error| unavailable(error.to_string()))?;
    let mut count: c_int = 0;
    // SAFETY: the output is valid.
    unsafe { call!(cuda, own.device_count, &mut count) }?;
    let count = count as u32;
    if ordinal >= count {
        return Err(Error::NoSuchDevice { ordinal, count });
    }
    // SAFETY: the device exists, and the output is valid.
    let primary = |out| unsafe { call!(cuda, own.retain_primary_context, out, ordinal as c_int) };
    cuda.context = context.map_or_else(|| returned(primary), Ok)?;
    Ok(Arc::new(Gpu::new(cuda, ordinal, count)?))
}

/// Pops the context that [`Vendor::enter`] pushed.
struct Pushed<'a>(&'a Driver);

impl Drop for Pushed<'_> {
    fn drop(&mut self) {
        // SAFETY: the top of this thread's stack is the context that was pushed.
        unsafe { (self.0.own.pop_context.call)(&mut 0) };
    }
}

fn copy_3d(transfer: &Transfer) -> Copy3d {
    let Transfer { to, from, width, height, depth } = *transfer;
    // A single row may be longer than the largest pitch, and needs none.
    let pitch = |pitch: u64| if transfer.is_linear() { 0 } else { pitch as usize };
    Copy3d {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: CU_MEMORYTYPE_UNIFIED,
        srcHost: null(),
        srcDevice: from.address,
        srcArray: null_mut(),
        reserved0: null_mut(),
        srcPitch: pitch(from.pitch),
        srcHeight: from.rows as usize,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: CU_MEMORYTYPE_UNIFIED,
        dstHost: null_mut(),
        dstDevice: to.address,
        dstArray: null_mut(),
        reserved1: null_mut(),
        dstPitch: pitch(to.pitch),
        dstHeight: to.rows as usize,
        WidthInBytes: width as usize,
        Height: height as usize,
        Depth: depth as usize,
    }
}

impl Vendor for Cuda {
    const KIND: BackendKind = BackendKind::Cuda;

    type Entered<'a> = Option<Pushed<'a>>;

    fn table(&self) -> &Table {
        &self.driver.table
    }

    fn enter(&self) -> Result<Self::Entered<'_>> {
        let own = &self.driver.own;
        // SAFETY: the output is valid.
        if returned(|out| unsafe { call!(self, own.current_context, out) })? == self.context {
            return Ok(None);
        }
        // SAFETY: the context is retained.
        unsafe { call!(self, own.push_context, self.context) }?;
        Ok(Some(Pushed(self.driver)))
    }

    fn describe(&self, status: Status) -> String {
        let mut text = null();
        // SAFETY: the output is valid.
        unsafe { (self.driver.own.error_string.call)(status, &mut text) };
        // SAFETY: the driver leaves null, or one of its static strings.
        unsafe { driver_text(text) }
    }

    fn versions(&self) -> Vec<(&'static str, String)> {
        let mut version = 0;
        // SAFETY: the output is valid.
        let known = unsafe { call!(self, self.driver.own.driver_version, &mut version) }.is_ok();
        let text = format!("{}.{}", version / 1000, version % 1000 / 10);
        known.then_some(("CUDA driver", text)).into_iter().collect()
    }

    fn image(&self, source: &ModuleSource) -> Result<Vec<u8>> {
        let image = source.cuda.as_deref().ok_or(Error::NoCode { backend: "cuda" })?;
        // PTX must end in a terminator, and the binary forms ignore one.
        Ok([image, &[0]].concat())
    }

    unsafe fn kernel_node(
        &self,
        slot: Slot<'_>,
        launch: &Launch,
        arguments: *mut *mut c_void,
    ) -> Result<Handle> {
        let params = KernelNode {
            func: std::ptr::with_exposed_provenance_mut(launch.function.0 as usize),
            gridDimX: launch.grid[0],
            gridDimY: launch.grid[1],
            gridDimZ: launch.grid[2],
            blockDimX: launch.block[0],
            blockDimY: launch.block[1],
            blockDimZ: launch.block[2],
            sharedMemBytes: launch.shared_bytes,
            kernelParams: arguments,
            extra: null_mut(),
        };
        let own = &self.driver.own;
        // SAFETY: the caller's promise.
        unsafe { slot.put(self, own.add_kernel_node, own.set_kernel_node, &params) }
    }

    unsafe fn fill_node(&self, slot: Slot<'_>, fill: &Fill) -> Result<Handle> {
        let params = FillNode {
            dst: fill.address,
            pitch: fill.pitch as usize,
            value: fill.value,
            elementSize: fill.element_size,
            width: fill.width as usize,
            height: fill.height as usize,
        };
        let own = &self.driver.own;
        // SAFETY: the caller's promise.
        unsafe { self.put_in_context(slot, own.add_fill_node, own.set_fill_node, &params) }
    }

    unsafe fn transfer_node(&self, slot: Slot<'_>, transfer: &Transfer) -> Result<Handle> {
        let own = &self.driver.own;
        // SAFETY: the caller's promise.
        unsafe {
            self.put_in_context(slot, own.add_copy_node, own.set_copy_node, &copy_3d(transfer))
        }
    }

    unsafe fn fill(&self, stream: Handle, fill: &Fill) -> Result<()> {
        let Fill { address: to, pitch, value, width, height, .. } = *fill;
        let own = &self.driver.own;
        match fill.element_size {
            // SAFETY: the caller's promise.
            1 => unsafe { call!(self, own.fill_8, to, pitch, value as u8, width, height, stream) },
            // SAFETY: the caller's promise.
            2 => unsafe {
                call!(self, own.fill_16, to, pitch, value as u16, width, height, stream)
            },
            // SAFETY: the caller's promise.
            _ => unsafe { call!(self, own.fill_32, to, pitch, value, width, height, stream) },
        }
    }

    unsafe fn transfer(&self, stream: Handle, transfer: &Transfer) -> Result<()> {
        let (own, Transfer { to, from, width, .. }) = (&self.driver.own, *transfer);
        if transfer.is_linear() {
            // SAFETY: the caller's promise.
            return unsafe { call!(self, own.copy, to.address, from.address, width, stream) };
        }
        // SAFETY: the caller's promise.
        unsafe { call!(self, own.copy_3d, &copy_3d(transfer), stream) }
    }
}

type Add<P> =
    unsafe extern "C" fn(*mut Handle, Handle, *const Handle, usize, *const P, Handle) -> Status;
type Set<P> = unsafe extern "C" fn(Handle, Handle, *const P, Handle) -> Status;

impl Cuda {
    /// As [`Slot::put`], for the calls that also take a context.
    unsafe fn put_in_context<P>(
        &self,
        slot: Slot<'_>,
        add: Function<Add<P>>,
        set: Function<Set<P>>,
        params: &P,
    ) -> Result<Handle> {
        let context = self.context;
        slot.fill(
            // SAFETY: the caller's promise.
            |out, graph, before, count| unsafe {
                call!(self, add, out, graph, before, count, params, context)
            },
            // SAFETY: the caller's promise.
            |exec, node| unsafe { call!(self, set, exec, node, params, context) },
        )
    }
}
