//! A thin graph layer on the pool: devices, streams, capture, graphs and execs.
//!
//! Everything is validated here, once, so it behaves the same on every back end. No safe call can
//! reach undefined behaviour: a memset or copy is checked against the memory it names and keeps that
//! memory alive, and running a kernel needs the `unsafe` [`Kernel::call`].

mod address;
mod allocation;
mod block;
mod builder;
mod capture;
mod compile;
mod device;
mod dot;
mod edit;
mod escaping;
mod event;
mod exec;
mod explain;
mod flat;
mod graveyard;
mod heap;
mod lowered;
mod module;
mod operation;
mod params;
mod registry;
mod space;
mod stream;
mod stream_memory;
mod update;

pub use address::Address;
pub use allocation::{Allocation, HostAllocation};
pub use block::{Extent, MemoryClass};
pub use builder::{Graph, MAX_CHILD_DEPTH};
pub use device::{Device, DeviceOptions};
pub use event::Event;
pub use exec::{Exec, ExecOptions};
pub use heap::DeviceHeap;
pub use module::{Kernel, Module};
pub use params::{
    Alloc, Dim3, Element, HostFn, KernelArg, KernelCall, Memcpy, Memset, NodeParams, Pitched,
};
pub use stream::Stream;

static_assertions::assert_impl_all!(Device: Send, Sync);
static_assertions::assert_impl_all!(Stream: Send, Sync);
static_assertions::assert_impl_all!(Event: Send, Sync);
static_assertions::assert_impl_all!(Graph: Send, Sync);
static_assertions::assert_impl_all!(Exec: Send, Sync);
