//! Graph memory for graphs and streams that the caller made with HIP or CUDA.
//!
//! An [`Allocator`] allocates and frees on a capturing stream, or adds alloc and free nodes to a
//! graph. It then makes an [`Exec`] of that graph, which must be launched through this module.
//!
//! ```no_run
//! use graphmem::BackendKind;
//! use graphmem::native::{Allocator, AllocatorOptions, ExecOptions, RawGraph, RawStream};
//!
//! # fn begin_capture() -> RawStream { RawStream(0) }
//! # fn launch_kernels(_: RawStream, _: u64) {}
//! # fn end_capture(_: RawStream) -> RawGraph { RawGraph(0) }
//! # unsafe {
//! let allocator = Allocator::new(BackendKind::Cuda, AllocatorOptions::new())?;
//! let stream = begin_capture();
//! let scratch = allocator.malloc_async(stream, 64 << 20)?;
//! launch_kernels(stream, scratch);
//! allocator.free_async(stream, scratch)?;
//! let exec = allocator.instantiate(end_capture(stream), ExecOptions::new())?;
//! exec.launch(stream)?;
//! # }
//! # Ok::<(), graphmem::Error>(())
//! ```
//!
//! In the caller's graph, each alloc and free is a *marker*: a node that carries a number, and
//! that the vendor cannot run. The driver copies markers into clones and child graphs like any node, so a graph always
//! tells which buffers it has, whatever was done to it unseen. At instantiation the graph is read
//! back, its memory is laid out from its own edges, and the driver gets a copy with no markers.

mod allocator;
mod build;
mod checked_series;
mod checking;
mod completion;
mod contract;
mod draft;
mod driver;
mod exec;
mod exec_options;
mod flatten;
mod free_checks;
mod heap;
mod hooks;
mod known_streams;
mod launch;
mod lowered;
mod marking;
mod placeholders;
mod prepare;
mod reader;
mod records;
mod rocm;
mod series;
mod signature;
mod sketch;
#[cfg(test)]
mod tests;
mod update;
mod vendor_buffers;

pub use allocator::{Allocator, AllocatorOptions};
pub use exec::Exec;
pub use exec_options::ExecOptions;
pub use flatten::GraphPlan;
#[doc(hidden)]
pub use hooks::{MemoryNode, UpdateReport};
#[doc(hidden)]
pub use lowered::DISABLED_MEMSET;
#[doc(hidden)]
pub use placeholders::Loan;
pub use series::{OnPause, Series};

pub use crate::backend::RawStream;

/// A `hipGraph_t`, `cudaGraph_t` or `CUgraph`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct RawGraph(pub u64);

/// A `hipGraphNode_t`, `cudaGraphNode_t` or `CUgraphNode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct RawNode(pub u64);

/// A `hipGraphExec_t`, `cudaGraphExec_t` or `CUgraphExec`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct RawExec(pub u64);

static_assertions::assert_impl_all!(Allocator: Send, Sync);
static_assertions::assert_impl_all!(Exec: Send, Sync);
