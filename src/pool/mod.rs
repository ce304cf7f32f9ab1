//! The pool: physical chunks, shared between graphs and leased to one launch at a time.
//!
//! A client takes addresses with [`Pool::reserve`], plans a [`Layout`](crate::plan::Layout) on
//! them, and gets a [`Backing`] for it. [`Backing::launch`] makes sure that chunks are mapped under
//! every address and that nothing else can be using them, lets the client enqueue its work, and
//! records a [`Fence`]. Mappings stay, so the next launch costs one event.
//!
//! # Ownership protocol
//!
//! - All bookkeeping is behind one lock. It is never held across a driver call or a wait, and the
//!   only lock taken under it is the list of spare events.
//! - A backing *uses* the chunks under its addresses, and many backings may use one chunk. At most
//!   one *holds* it, and the holder's fences come after all work that ever touched the chunk. A
//!   chunk with no holder is idle, and lies in the free heap.
//! - A launch takes all its chunks in one step under the lock, or none. A chunk may pass from a
//!   holder with unfinished work only if the new holder inherits its fences.
//! - From that step until its fence is recorded, the backing is *claimed*: its fences do not yet
//!   cover its work, so nobody may take its chunks. A thread never waits for a claim while it has
//!   one, so claims cannot deadlock.
//! - A launch that keeps losing memory to others takes the *turn*, and they stand back. It may wait
//!   for claims with the turn, so nobody waits for the turn with a claim.
//! - A chunk under a buffer that outlives its launch passes only when it is idle. So whoever finds
//!   one of its chunks under another's live buffer is idle itself, and can remap at once.
//! - Only idle mappings and chunks become garbage. Any thread sweeps garbage, outside the lock, and
//!   what it fails to remove goes back on the list.

mod api;
mod backing;
mod chunk;
mod decide;
mod drained;
mod escapes;
mod fence;
mod free_heap;
mod lease;
mod options;
mod overhead;
mod peers;
mod pressure;
mod relatives;
mod remap;
mod retire;
mod room;
mod select;
mod state;
mod sweep;
mod tenant;

pub use api::{Pool, Reservation};
pub use backing::Backing;
#[allow(
    unused_imports,
    reason = "only the graph layer needs it, and loom builds the pool alone"
)]
pub(crate) use fence::Fences;
pub use fence::{Fence, Queue};
pub use options::{BackingOptions, Counters, LaunchOptions, PoolOptions};
#[allow(unused_imports, reason = "only native graphs need it")]
pub(crate) use overhead::Overhead;

/// The most mappings that a backing takes beyond its layout's own, to share other backings' chunks.
///
/// A piece needs a mapping for each of its chunks at each of its addresses. Past this limit it gets
/// new memory instead, so sharing never makes a launch fail or stall on mappings.
pub const MAX_EXTRA_MAPPINGS: usize = 1 << 14;

static_assertions::assert_impl_all!(Pool: Send, Sync);
static_assertions::assert_impl_all!(Backing: Send, Sync);
static_assertions::assert_impl_all!(Fence: Send, Sync);
