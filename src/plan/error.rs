//! Why a plan refuses something.

use super::{Buffer, MAX_BUFFER_BYTES, MAX_MAPPINGS, MAX_NODES, NodeId};

/// Why a plan refused a call. The plan is unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what the fields are")]
pub enum Error {
    #[error(
        "a page size of {page_size} bytes is not usable; give a power of two from 512 bytes to 1 GiB"
    )]
    BadPageSize { page_size: u64 },

    #[error("a buffer cannot have a size of zero; ask for at least one byte")]
    ZeroSize,

    #[error("a buffer of {size} bytes is too large; ask for at most {MAX_BUFFER_BYTES}")]
    TooLarge { size: u64 },

    #[error(
        "no buffer can take {size} bytes at {address:#x}; give a multiple of 512 such that the buffer ends below 2^63 and crosses no edge of a reservation"
    )]
    BadAddress { address: u64, size: u64 },

    #[error(
        "{size} bytes at {base:#x} cannot be a reservation; give whole pages that end below 2^63 and overlap no other reservation"
    )]
    BadReservation { base: u64, size: u64 },

    #[error(
        "no addresses are left for a reservation of {size} bytes; use fewer or smaller buffers"
    )]
    OutOfAddresses { size: u64 },

    #[error(
        "{node} is not in this graph: it was removed, or belongs to another; use a node of this graph"
    )]
    UnknownNode { node: NodeId },

    #[error("{node} is listed twice as a dependency; list it once")]
    DuplicateDependency { node: NodeId },

    #[error("the edge from {from} to {to} exists already; add it once")]
    DuplicateEdge { from: NodeId, to: NodeId },

    #[error("there is no edge from {from} to {to}; name a direct dependency")]
    NoSuchEdge { from: NodeId, to: NodeId },

    #[error(
        "an edge from {from} to {to} would close a cycle; leave it out, or remove the path that leads back"
    )]
    Cycle { from: NodeId, to: NodeId },

    #[error("{node} is not an alloc node; name the node that allocates the buffer")]
    NotAnAlloc { node: NodeId },

    #[error("double free: {buffer} is already freed by {free}; free it once")]
    DoubleFree { buffer: Buffer, free: NodeId },

    #[error(
        "the free of {buffer} is not ordered after its alloc; make it depend on the alloc node, directly or through others"
    )]
    FreeBeforeAlloc { buffer: Buffer },

    #[error("{buffer} still has its free, {free}; remove that node first")]
    AllocHasFree { buffer: Buffer, free: NodeId },

    #[error("{user} may run before {buffer} is allocated; add an edge from the alloc node to it")]
    UseBeforeAlloc { user: NodeId, buffer: Buffer },

    #[error("{user} may run after {free} frees {buffer}; order it before the free")]
    UseAfterFree { user: NodeId, buffer: Buffer, free: NodeId },

    #[error(
        "{user} uses {len} bytes at {address:#x}, which reach outside {buffer}; keep the range inside one buffer"
    )]
    OutOfBounds { user: NodeId, address: u64, len: u64, buffer: Buffer },

    #[error(
        "{first} and {second} have addresses in common but may be live together; order a free of the first before the alloc of the second"
    )]
    UnorderedOverlap { first: Buffer, second: Buffer },

    #[error("a graph can make at most {MAX_NODES} nodes; split it in several")]
    TooManyNodes,

    #[error(
        "the layout needs more than {MAX_MAPPINGS} mappings; split the graph, or use fewer sizes of buffer"
    )]
    TooManyMappings,

    #[error(
        "an alignment of {alignment} bytes cannot be kept; give a power of two up to the page size, {page_size}"
    )]
    BadAlignment { alignment: u64, page_size: u64 },
}

impl Error {
    /// The same error, with every node it names passed through `f`.
    pub(crate) fn map_nodes(mut self, f: impl Fn(NodeId) -> NodeId) -> Error {
        let named = match &mut self {
            Self::UnknownNode { node }
            | Self::DuplicateDependency { node }
            | Self::NotAnAlloc { node } => vec![node],
            Self::DuplicateEdge { from, to }
            | Self::NoSuchEdge { from, to }
            | Self::Cycle { from, to } => vec![from, to],
            Self::DoubleFree { buffer, free } | Self::AllocHasFree { buffer, free } => {
                vec![&mut buffer.node, free]
            }
            Self::FreeBeforeAlloc { buffer } => vec![&mut buffer.node],
            Self::UseBeforeAlloc { user, buffer } | Self::OutOfBounds { user, buffer, .. } => {
                vec![user, &mut buffer.node]
            }
            Self::UseAfterFree { user, buffer, free } => vec![user, &mut buffer.node, free],
            Self::UnorderedOverlap { first, second } => vec![&mut first.node, &mut second.node],
            Self::BadPageSize { .. }
            | Self::BadAlignment { .. }
            | Self::ZeroSize
            | Self::TooLarge { .. }
            | Self::BadAddress { .. }
            | Self::BadReservation { .. }
            | Self::OutOfAddresses { .. }
            | Self::TooManyNodes
            | Self::TooManyMappings => Vec::new(),
        };
        for node in named {
            *node = f(*node);
        }
        self
    }
}
