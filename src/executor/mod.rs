//! Graph memory for a runtime that has its own nodes and its own executor.
//!
//! The runtime gives a [`GraphPool`] its device's primitives, as a
//! [`VirtualMemory`](crate::backend::VirtualMemory), which [`check_memory`] tests. Beside each of its
//! graphs it keeps a [`PoolPlan`] with the same nodes and edges, and beside each exec a
//! [`PlanBacking`]. It runs allocs and frees as empty nodes, and needs no rule of a buffer's life.
//!
//! ```
//! use graphmem::executor::{AddressState, GraphPool, GraphPoolOptions, PlanBacking, PoolPlan};
//! use graphmem::pool::Queue;
//! use graphmem::{Backend, BackendKind, ExecOptions};
//!
//! let memory = Backend::open(BackendKind::Host, 0)?.memory();
//! let pool = GraphPool::new(memory, GraphPoolOptions::new())?;
//!
//! let mut plan = PoolPlan::new(&pool);
//! let scratch = plan.add_alloc(&[], 64 << 20)?;
//! let kernel = plan.add_work(&[scratch.node])?;
//! let free = plan.add_free(&[kernel], scratch.address)?;
//! let output = plan.add_alloc(&[free], 32 << 20)?;
//!
//! let backing = PlanBacking::new(&plan, ExecOptions::new())?;
//! backing.launch(Queue::CALLER, || Ok(()))?; // The closure runs or enqueues the nodes.
//! assert_eq!(pool.pool().counters()?.reserved, 64 << 20);
//!
//! assert!(matches!(pool.find(output.address), AddressState::Live(_)));
//! pool.free(Queue::CALLER, output.address)?;
//! # Ok::<(), graphmem::Error>(())
//! ```
//!
//! `examples/own_executor.rs` does the same on streams. `docs/integration.md` has the rules for
//! locks, threads and failures, which the C ABI shares.

mod backing;
mod conformance;
mod plan;
mod pool;

pub use backing::PlanBacking;
pub use conformance::{CheckRig, check_memory};
pub use plan::PoolPlan;
pub use pool::{AddressState, GraphPool, GraphPoolOptions};

static_assertions::assert_impl_all!(GraphPool: Send, Sync);
static_assertions::assert_impl_all!(PoolPlan: Send, Sync);
static_assertions::assert_impl_all!(PlanBacking: Send, Sync);
