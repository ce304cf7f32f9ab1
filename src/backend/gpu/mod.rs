//! The GPU back end, written once over the [driver binding](crate::driver).
//!
//! HIP and CUDA's driver API have mostly the same calls. What differs is behind [`Vendor`].

mod cuda;
mod execution;
mod hip;
mod memory;
mod native_graph;
mod nodes;
mod self_test;
mod vendor;

use std::collections::HashMap;
use std::ffi::{CStr, c_int};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use self::native_graph::NativeGraph;
use self::vendor::Vendor;
use super::{BackendKind, Execution};
use crate::Result;
use crate::driver::{ChunkProperties, Entered, Handle, Switch, output};

/// Both vendors map fastest in 2 MiB pages, whatever smaller unit they allow.
const PAGE_SIZE: u64 = 2 << 20;

/// Opens a GPU. On CUDA it is in `context`, or else in the device's primary context.
///
/// # Safety
///
/// `context` is one of that device's, and outlives the result.
pub(super) unsafe fn open(
    kind: BackendKind,
    ordinal: u32,
    context: Option<Handle>,
) -> Result<Arc<dyn Execution>> {
    let driver = kind.api()?.open()?;
    Ok(match kind {
        BackendKind::Cuda => Arc::new(cuda::open(driver, ordinal, context)?),
        _ => Arc::new(hip::open(driver, ordinal)?),
    })
}

struct Gpu<V: Vendor> {
    vendor: V,
    ordinal: u32,
    device_count: u32,
    name: String,
    page_size: u64,
    chunk_properties: ChunkProperties,
    /// The bytes of the chunks that the driver has created and not yet released.
    physical: AtomicU64,
    graphs: Mutex<HashMap<Handle, NativeGraph>>,
}

impl<V: Vendor> Gpu<V> {
    fn new(vendor: V, device_count: u32) -> Result<Self> {
        let context = vendor.context();
        let (ordinal, mut name) = (context.ordinal, [0u8; 256]);
        // SAFETY: as in `enter`.
        let driver = unsafe { context.enter(Switch::Always) }?;
        // SAFETY: the driver writes at most 255 bytes, so the last one stays a terminator.
        unsafe { driver.device_name(name.as_mut_ptr().cast(), 255, ordinal as c_int) }.check()?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        let properties = vendor.chunk_properties();
        // SAFETY: both pointers are valid for the call.
        let granularity = output(|out| unsafe { driver.granularity(out, &properties, 0) })?;
        Ok(Self {
            vendor,
            ordinal,
            device_count,
            name: name.to_string_lossy().into_owned(),
            page_size: PAGE_SIZE.max(granularity),
            chunk_properties: properties,
            physical: AtomicU64::new(0),
            graphs: Mutex::default(),
        })
    }

    /// Makes this device the thread's current one, while the result lasts.
    fn enter(&self) -> Result<Entered> {
        // SAFETY: the context is a primary one, retained for good, or whoever opened us vouched for it.
        unsafe { self.vendor.context().enter(Switch::Always) }
    }
}
