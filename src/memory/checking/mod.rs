//! The checking mode, which finds writes outside a buffer, and writes to one that has been freed.
//!
//! No two buffers of a graph share a byte, and each lies between *guards*. Guards and freed buffers
//! are filled with *poison*, which is a NaN in every floating-point format of 16 bits or more. The
//! host copies it in and reads it back, so the mode needs no kernel, and works on any device.
//!
//! | Part | In |
//! |---|---|
//! | Writing poison, and naming what has changed it | `poison` |
//! | A graph's buffers, around each launch | `launch` |
//! | Buffers that outlast a launch, up to some time after their frees | `lasting` |
//! | Nodes that name other graphs' memory | `strays` |

mod lasting;
mod launch;
mod poison;
mod strays;

pub(crate) use lasting::Checker;
pub(super) use launch::CheckedBuffers;
pub(crate) use poison::POISON;

/// The guards' sizes in bytes. Only a graph's own buffers have one before them.
pub(super) const GUARD_BEFORE: u64 = 512;
pub(crate) const GUARD_AFTER: u64 = 4096;
