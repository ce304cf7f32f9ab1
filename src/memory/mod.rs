//! A graph's memory, whoever owns its nodes. The rules of a buffer's life are here.
//!
//! It uses only [`plan`](crate::plan) and [`pool`](crate::pool): it runs nothing and calls no driver.
//!
//! | Type | One for each | Holds |
//! |---|---|---|
//! | [`DeviceMemory`] | Pool | The policy, and which buffers escape any graph |
//! | [`GraphMemory`] | Graph | Its plan and reservations. It follows edits, clones and children |
//! | [`Flat`] | Instantiation | One plan, with the nodes of all children in their places |
//! | [`ExecMemory`] | Exec | Its backing, and the launches that the next one must follow |
//!
//! An owner that sees every edit keeps a `GraphMemory` and flattens that. One that does not, like
//! `native`, uses a `GraphMemory` only to choose addresses, and flattens the real graph as [`Nodes`].
//!
//! # Rules
//!
//! 1. An alloc gets its final address when it is added, and no memory. Its own device always has
//!    access, and may be named among its peers.
//! 2. A buffer with no free in its graph *escapes*. Other graphs may name it whenever it is live,
//!    and for as long as it escapes that graph or a clone. So that an exec counts too, its owner
//!    keeps a clone with it, or the graph's [`Reserved`].
//! 3. A free names the start of a buffer, which is its graph's own or escapes another. A graph frees
//!    a buffer once, and its own only after the alloc.
//! 4. A graph that names another's buffer keeps that buffer's reservation. Otherwise a later graph
//!    could get the address, and have its buffer freed or overwritten by a stranger.
//! 5. Parents and children are one graph at instantiation, so either may free the other's buffer.
//!    A conditional body may run any number of times, so it frees exactly what it allocates.
//! 6. Where the device cannot set or copy across two mappings, a buffer is kept *whole* if such work
//!    touches it, or if it escapes.
//! 7. An exec's launches never overlap, even when an update has given it other memory in between.
//!
//! For example, a child allocates `a` and does not free it, so `a` escapes the child (2). The parent
//! may therefore add a free of `a` (3). Once they are one graph, that is an ordinary free (5): `a`
//! shares memory with what follows, and the exec has nothing that escapes.

mod alloc;
mod backing;
mod bodies;
mod bounds;
mod checking;
mod children;
mod device;
mod escapes;
mod exec;
mod flat;
mod flatten;
mod frees;
mod graph;
mod inline;
mod nook;
mod pending;
mod placing;
mod reserved;
mod spares;
mod spread;
mod supply;
#[cfg(test)]
mod tests;
mod uses;

pub use alloc::Alloc;
pub(crate) use backing::Occasion;
pub(crate) use bounds::Bounds;
pub(crate) use checking::{Checker, GUARD_AFTER, POISON};
pub use children::MAX_CHILD_DEPTH;
pub(crate) use device::{DeviceFacts, DeviceMemory};
pub(crate) use exec::{ExecFlags, ExecMemory};
pub(crate) use flat::{Flat, escaping};
pub(crate) use frees::{FreeOwner, FreeTarget, owner_of_next_free};
pub(crate) use graph::{GraphMemory, GraphNode};
pub(crate) use inline::{Effect, Nodes};
pub(crate) use pending::Pending;
pub(crate) use reserved::Reserved;
pub(crate) use uses::NodeWork;
