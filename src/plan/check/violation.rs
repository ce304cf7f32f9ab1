//! What the checker can find.

use crate::plan::Buffer;

/// A fault in a layout, found by [`check`](super::check). A `piece` is an index into the pieces.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what the fields are")]
pub enum Violation {
    #[error("piece {piece} has {size} bytes, which is not one or more whole pages")]
    BadSize { piece: usize, size: u64 },

    #[error(
        "piece {piece} is mapped at {address:#x}, which is not the start of a page with room for it"
    )]
    BadAddress { piece: usize, address: u64 },

    #[error("two mappings overlap at {address:#x}")]
    Overlap { address: u64 },

    #[error("the mapping at {address:#x} crosses the edge of a reservation")]
    CrossesReservation { address: u64 },

    #[error("{buffer} has no memory at {address:#x}")]
    Unmapped { buffer: Buffer, address: u64 },

    #[error("{buffer} must lie in a single mapping of a piece marked whole")]
    NotWhole { buffer: Buffer },

    #[error("{buffer} escapes, but the mapping at {address:#x} reaches beyond its pages")]
    EscapeHoldsMore { buffer: Buffer, address: u64 },

    #[error("{buffer} has the same memory at two of its addresses")]
    AliasesItself { buffer: Buffer },

    #[error("the free of {buffer} is not ordered after its alloc")]
    FreeBeforeAlloc { buffer: Buffer },

    #[error("{first} and {second} share memory but may be live together")]
    Unordered { first: Buffer, second: Buffer },
}
