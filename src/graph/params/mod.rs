//! What each kind of node does, as its user describes it.

mod host_fn;
mod kernel;
mod memcpy;
mod memset;

pub use host_fn::HostFn;
pub(super) use host_fn::{PanicSlot, forbid_in_host_fn, in_host_fn};
pub use kernel::{Dim3, KernelArg, KernelCall};
pub use memcpy::{Memcpy, Pitched};
pub use memset::{Element, Memset};

use std::sync::Arc;

use super::{Address, Graph};
use crate::Error;
use crate::plan::{self, NodeId, Plan};

/// The parameters of an alloc node. A size in bytes converts into this.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alloc {
    /// The buffer's size in bytes.
    pub size: u64,
    /// Other devices that may use the buffer, by number.
    pub peers: Vec<u32>,
    /// Whether the buffer must lie in a single mapping. That costs memory, so mark few.
    pub whole: bool,
    /// Its name in reports.
    pub label: Option<Arc<str>>,
}

impl Alloc {
    /// A buffer of `size` bytes for this device alone.
    pub fn new(size: u64) -> Self {
        Self { size, peers: Vec::new(), whole: false, label: None }
    }

    /// Gives the device numbered `peer` access too.
    #[must_use]
    pub fn peer(mut self, peer: u32) -> Self {
        self.peers.push(peer);
        self
    }

    /// Keeps the buffer in a single mapping.
    #[must_use]
    pub fn whole(self) -> Self {
        Self { whole: true, ..self }
    }

    /// Names the buffer in reports. A label is any text, and need not be unique.
    #[must_use]
    pub fn label(self, label: impl Into<Arc<str>>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Tells a plan what it needs to know of the buffer beside its size.
    pub(crate) fn describe(&self, plan: &mut Plan, node: NodeId) -> Result<(), plan::Error> {
        if self.whole {
            plan.keep_whole(node)?;
        }
        self.label.clone().map_or(Ok(()), |label| plan.set_label(node, label))
    }
}

impl From<u64> for Alloc {
    fn from(size: u64) -> Self {
        Self::new(size)
    }
}

/// The parameters of any node. Each typed form converts into this, and back with `TryFrom`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum NodeParams {
    /// Only orders other nodes.
    Empty,
    /// Allocates a buffer.
    Alloc(Alloc),
    /// Frees the buffer at this address, which may be another graph's.
    Free(Address),
    /// Runs a kernel.
    Kernel(KernelCall),
    /// Sets memory.
    Memset(Memset),
    /// Copies memory.
    Memcpy(Memcpy),
    /// Runs a function on the host.
    HostFn(HostFn),
    /// Runs a copy of a graph.
    Child(Box<Graph>),
}

impl NodeParams {
    /// The kind of node, for people.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Alloc(_) => "alloc",
            Self::Free(_) => "free",
            Self::Kernel(_) => "kernel",
            Self::Memset(_) => "memset",
            Self::Memcpy(_) => "memcpy",
            Self::HostFn(_) => "host-function",
            Self::Child(_) => "child-graph",
        }
    }
}

/// A kind of node with its article, for messages.
pub(super) fn a_node(kind: &str) -> String {
    format!("{} {kind} node", if kind.starts_with(['a', 'e']) { "an" } else { "a" })
}

macro_rules! conversions {
    ($($variant:ident($typed:ty) $(by $unbox:tt)?,)*) => {$(
        impl From<$typed> for NodeParams {
            fn from(params: $typed) -> Self {
                Self::$variant(params.into())
            }
        }

        impl TryFrom<NodeParams> for $typed {
            type Error = Error;

            fn try_from(params: NodeParams) -> Result<Self, Error> {
                match params {
                    NodeParams::$variant(typed) => Ok($($unbox)? typed),
                    other => Err(Error::invalid("node", format!("it is {}", a_node(other.kind())))),
                }
            }
        }
    )*};
}

conversions! {
    Alloc(Alloc),
    Kernel(KernelCall),
    Memset(Memset),
    Memcpy(Memcpy),
    HostFn(HostFn),
    Child(Graph) by *,
}
