//! The GPU back end, written once over a thin table of driver calls.
//!
//! HIP and CUDA's driver API have the same calls with the same C signatures, so most of a vendor's
//! part is a list of function pointers ([`Table`]). What differs is behind [`Vendor`].

#[cfg(feature = "cuda")]
mod cuda;
mod execution;
#[cfg(feature = "hip")]
mod hip;
mod memory;
mod native_graph;
mod self_test;
mod table;

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

#[cfg(feature = "cuda")]
pub(super) use self::cuda::open as open_cuda;
#[cfg(feature = "hip")]
pub(super) use self::hip::open as open_hip;
use self::native_graph::NativeGraph;
use self::table::{Table, Vendor};

/// Both vendors map fastest in 2 MiB pages, whatever smaller unit they allow.
const PAGE_SIZE: u64 = 2 << 20;

struct Gpu<V: Vendor> {
    vendor: V,
    ordinal: u32,
    device_count: u32,
    name: String,
    page_size: u64,
    /// The bytes of the chunks that the driver has created and not yet released.
    physical: AtomicU64,
    graphs: Mutex<HashMap<u64, NativeGraph>>,
}
