//! Addresses, liveness and layout for a graph's buffers, with no device.
//!
//! A [`Plan`] is a graph of alloc, free, work and empty nodes. A buffer's address is final as soon
//! as its alloc node is added. Physical memory is placed later, when the whole graph is known:
//! [`Plan::layout`] cuts it into [`Piece`]s and maps each under every buffer that can share it.
//! [`check`] verifies a layout independently.
//!
//! ```
//! use graphmem::plan::{AddressCounter, Error, Plan, Policy, check};
//!
//! const MIB: u64 = 1 << 20;
//! let mut plan = Plan::new(2 * MIB, Policy::Packed)?;
//! let mut addresses = AddressCounter::new(2 * MIB);
//!
//! let scratch = plan.add_alloc(&[], 64 * MIB, |bytes| addresses.reserve(bytes))?;
//! let kernel = plan.add_work(&[scratch.node])?;
//! let free = plan.add_free(&[kernel], scratch.node)?;
//! let output = plan.add_alloc(&[free], 64 * MIB, |bytes| addresses.reserve(bytes))?;
//!
//! let layout = plan.layout()?;
//! assert_eq!(layout.footprint_bytes(), 64 * MIB);
//! assert_eq!(layout.escapes(), [output]);
//! assert_eq!(check(&plan, layout.pieces()), Ok(()));
//! # Ok::<(), Error>(())
//! ```

#![forbid(unsafe_code)]

mod addresses;
mod build;
mod check;
mod contract;
mod counter;
mod dag;
mod edit;
mod error;
mod explain;
mod index;
mod layout;
mod node;
mod policy;
mod profile;
mod query;
mod records;
mod reservations;
mod tuning;
mod uses;

pub(crate) use addresses::AddressNeed;
pub use build::Plan;
pub(crate) use build::{check_alignment, check_size};
pub use check::{Violation, check};
pub use contract::Step;
pub use counter::AddressCounter;
pub use error::Error;
pub use explain::{Labelled, Peak, Sharing};
pub use layout::{Layout, Piece};
pub use node::{Buffer, NodeId};
pub use policy::Policy;

/// The most nodes that one plan can make, removed ones included.
pub const MAX_NODES: usize = 1 << 25;

/// The size of the largest buffer: 16 TiB.
pub const MAX_BUFFER_BYTES: u64 = 1 << 44;

/// The most mappings in one layout.
pub const MAX_MAPPINGS: usize = 1 << 20;

/// Buffers are aligned and padded to this many bytes.
pub(crate) const ALIGNMENT: u64 = 512;

/// No range ends above this, so rounding an end up to a page cannot overflow.
const ADDRESS_LIMIT: u64 = 1 << 63;
