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
//!   chunk with no holder is idle, and lies in the free heap. The exception is a *common page*,
//!   of which each user has bytes of its own, and holds those by itself.
//! - A launch takes all its chunks in one step under the lock, or none. A chunk may pass from a
//!   holder with unfinished work only if the new holder inherits its fences.
//! - From that step until its fence is recorded, the backing is *claimed*: its fences do not yet
//!   cover its work, so nobody may take its chunks. A thread never waits for a claim while it has
//!   one, so claims cannot deadlock.
//! - A launch that keeps losing memory to others takes the *turn*, and they stand back. It may wait
//!   for claims with the turn, so nobody waits for the turn with a claim.
//! - Nothing is unmapped under unfinished work. So a backing that finds one of its chunks under
//!   another's live buffer waits for its own work there before it remaps.
//! - The arena holds its memory as backings too. While it holds one, the fences are the arena's.
//! - A pause or a resume holds all new claims back, and waits for those that there are.
//! - Only idle mappings and chunks become garbage. Any thread sweeps garbage, outside the lock, and
//!   what it fails to remove goes back on the list.

// The parts. None uses a later one.
mod fences;

mod pages;

mod addresses;

mod arena;

mod backings;

// The lock around them, and the work on all of them that lets go of it.
mod eager;
mod pause;
mod room;
pub(crate) mod series;
mod shared;
mod sweep;
mod turn;
mod validate;
mod watcher;

// What callers see.
mod api;
mod internal;
mod options;
mod reservation;

use std::sync::Weak;
use std::time::Duration;

pub use api::Pool;
#[allow(unused_imports, reason = "the tests also build the pool without its clients")]
pub use backings::{Backing, Holder, HolderKind};
#[doc(hidden)]
#[allow(unused_imports, reason = "the tests also build the pool without its clients")]
pub use eager::EagerCounters;
#[allow(unused_imports, reason = "the tests also build the pool without its clients")]
pub(crate) use eager::{EagerRequest, ImportedMemory};
#[allow(unused_imports, reason = "the tests also build the pool without its clients")]
pub(crate) use fences::Fences;
pub use fences::{Fence, Queue};
#[allow(unused_imports, reason = "the tests also build the pool without its clients")]
pub(crate) use internal::ExportedMemory;
pub use options::{BackingOptions, Counters, LaunchOptions, PoolOptions};
pub(crate) use pages::Overhead;
#[allow(unused_imports, reason = "the tests also build the pool without its clients")]
pub use pause::{LiveData, Paused};
pub use reservation::Reservation;
pub(crate) use watcher::Watcher;

/// The most mappings that a backing takes beyond its layout's own, to share other backings' chunks.
///
/// A piece needs a mapping for each of its chunks at each of its addresses. Past this limit it gets
/// new memory instead, so sharing never makes a launch fail or stall on mappings.
pub const MAX_EXTRA_MAPPINGS: usize = 1 << 14;

/// Everything behind the pool's lock.
#[derive(Default)]
struct PoolState {
    pages: pages::PageStore<backings::PieceId>,
    addresses: addresses::AddressSpace<backings::BackingKey>,
    backings: backings::Backings,
    arena: arena::Arena<backings::BackingKey>,
    /// A thread is getting the arena more memory, and others that need more wait.
    arena_is_growing: bool,
    unclosed_imports: Vec<eager::ImportedChunk>,
    sleep: pause::Sleep,
    pauses: u64,
    watcher: Option<Weak<dyn Watcher>>,
    commons: backings::CommonPages,
    free_credit: backings::FreeCredit,
    homes: backings::Homes,
    proofs: fences::Proofs,
    patience: Duration,
    page_size: u64,
    /// The most bytes that the driver makes one chunk of, unless it must be whole.
    largest_chunk: Option<u64>,
    /// If not, a chunk serves only the piece that it was made for, and is released to serve another.
    can_alias: bool,
    /// Threads that have taken garbage off the lists, and have yet to report.
    sweepers: usize,
    /// A launch that kept losing its race for memory goes next, and others wait.
    turn_taken: bool,
    warned_of_ignored_free: bool,
}

static_assertions::assert_impl_all!(Pool: Send, Sync);
static_assertions::assert_impl_all!(Backing: Send, Sync);
static_assertions::assert_impl_all!(Fence: Send, Sync);
