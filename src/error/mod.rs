//! Every way a call can fail, and the HIP code of each.

mod holders;

use crate::plan::{self, NodeId};

/// The result of a call into this library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A call that fails changes nothing that its caller can observe.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    #[error(transparent)]
    Plan(#[from] plan::Error),

    #[error("{call} failed: {message} (code {code})")]
    Driver { call: &'static str, code: i32, message: String },
    #[error("there is no back end called {name:?}; choose auto, host, cuda or hip")]
    UnknownBackend { name: String },
    #[error("the {backend} back end is not available: {reason}")]
    Unavailable { backend: &'static str, reason: String },
    #[error("there is no device {ordinal}; this back end has {count}")]
    NoSuchDevice { ordinal: u32, count: u32 },
    #[error(
        "out of memory: {needed} bytes are needed and {available} are available{}",
        holders::recall(*needed, *available)
    )]
    OutOfMemory { needed: u64, available: u64 },
    #[error("the pool is paused; resume it first")]
    Paused,
    #[error("over the limit of {limit} {what}")]
    Limit { what: &'static str, limit: u64 },
    #[error("{what} panicked: {message}")]
    Panicked { what: String, message: String },
    #[error("the module has no code for the {backend} back end")]
    NoCode { backend: &'static str },
    #[error("the module has no kernel called {name:?}")]
    UnknownKernel { name: String },

    #[error("{address:#x} is not the address of any buffer or allocation on this device")]
    UnknownAddress { address: u64 },
    #[error(
        "the buffer at {address:#x} is not live: its graph has not been launched, or it was freed already"
    )]
    NotLive { address: u64 },
    #[error(
        "the buffer at {address:#x} is still live from an earlier launch; free it first, or use AutoFreeOnLaunch"
    )]
    StillLive { address: u64 },
    #[error(
        "a pinned graph or an export holds the pages at {address:#x} in another layout; destroy it first"
    )]
    Pinned { address: u64 },
    #[error("{len} bytes at {address:#x} run past the end of the {size} bytes at {start:#x}")]
    OutOfBounds { address: u64, len: u64, start: u64, size: u64 },
    #[error("invalid {what}: {reason}")]
    Invalid { what: &'static str, reason: String },
    #[error("invalid launch of kernel {kernel:?}: {reason}")]
    InvalidLaunch { kernel: String, reason: String },
    #[error("this {what} belongs to another device")]
    WrongDevice { what: &'static str },
    #[error("the allocation at {address:#x} is not a graph's buffer, so a graph cannot free it")]
    NotGraphMemory { address: u64 },
    #[error("a host function may not call {call}: the stream that runs it would wait for itself")]
    InHostFunction { call: &'static str },

    #[error(transparent)]
    Capture(#[from] CaptureError),
    #[error("the exec cannot be updated: {reason}")]
    Update { result: UpdateFailure, node: Option<NodeId>, reason: String },

    /// What the checking mode has found, with the buffer's address. If a launch gives it, the graph may have run.
    #[error("{finding}")]
    Corrupted { address: u64, finding: String },
}

/// A call that does not fit the state of a stream capture. The capture itself stays valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum CaptureError {
    #[error("the stream is capturing already")]
    AlreadyCapturing,
    #[error("the stream is not capturing")]
    NotCapturing,
    #[error("{call} is not possible on a capturing stream; end the capture first")]
    Unsupported { call: &'static str },
    #[error("the event belongs to another capture, and two captures cannot merge")]
    Merge,
    #[error("a capture must end on the stream that began it")]
    Unmatched,
    #[error(
        "{node} is on a forked stream that has not joined; record an event there and wait for it"
    )]
    Unjoined { node: NodeId },
    #[error("a capturing stream cannot wait for unfinished work outside its capture")]
    Isolation,
    #[error("the event was last recorded in a capture, so it stands for no real work")]
    CapturedEvent,
    #[error(
        "a capture's streams cannot be used inside edit_capture; change the graph that it gives"
    )]
    Editing,
}

/// Why an exec cannot take a new graph's parameters, as `hipGraphExecUpdateResult` numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(i32)]
pub enum UpdateFailure {
    /// The graphs differ in their nodes or edges.
    TopologyChanged = 2,
    /// A node is of another kind than its counterpart.
    NodeTypeChanged = 3,
    /// A parameter changed that an update must keep.
    ParametersChanged = 5,
}

/// The values of `hipError_t` that [`Error::hip_code`] gives for this library's own errors.
pub mod hip_code {
    #![allow(missing_docs, reason = "each is named after its `hipError_t`")]

    pub const INVALID_VALUE: i32 = 1;
    pub const OUT_OF_MEMORY: i32 = 2;
    pub const INVALID_CONFIGURATION: i32 = 9;
    pub const NO_DEVICE: i32 = 100;
    pub const INVALID_DEVICE: i32 = 101;
    pub const NO_BINARY_FOR_GPU: i32 = 209;
    pub const ILLEGAL_STATE: i32 = 401;
    pub const NOT_FOUND: i32 = 500;
    pub const ILLEGAL_ADDRESS: i32 = 700;
    pub const LAUNCH_FAILURE: i32 = 719;
    pub const NOT_SUPPORTED: i32 = 801;
    pub const STREAM_CAPTURE_UNSUPPORTED: i32 = 900;
    pub const STREAM_CAPTURE_MERGE: i32 = 902;
    pub const STREAM_CAPTURE_UNMATCHED: i32 = 903;
    pub const STREAM_CAPTURE_UNJOINED: i32 = 904;
    pub const STREAM_CAPTURE_ISOLATION: i32 = 905;
    pub const CAPTURED_EVENT: i32 = 907;
    pub const GRAPH_EXEC_UPDATE_FAILURE: i32 = 910;
    pub const UNKNOWN: i32 = 999;
}

impl Error {
    /// The `hipError_t` for this error. A driver's own code passes through; CUDA's numbers agree with HIP's.
    pub fn hip_code(&self) -> i32 {
        use hip_code::*;
        match self {
            Self::Driver { code, .. } => *code,
            Self::OutOfMemory { .. } => OUT_OF_MEMORY,
            Self::Paused => ILLEGAL_STATE,
            Self::Corrupted { .. } => ILLEGAL_ADDRESS,
            Self::InvalidLaunch { .. } => INVALID_CONFIGURATION,
            Self::Unavailable { .. } => NO_DEVICE,
            Self::NoSuchDevice { .. } | Self::WrongDevice { .. } => INVALID_DEVICE,
            Self::NoCode { .. } => NO_BINARY_FOR_GPU,
            Self::UnknownKernel { .. } => NOT_FOUND,
            Self::Panicked { .. } => LAUNCH_FAILURE,
            Self::Limit { .. } | Self::InHostFunction { .. } => NOT_SUPPORTED,
            Self::Update { .. } => GRAPH_EXEC_UPDATE_FAILURE,
            Self::Capture(error) => match error {
                CaptureError::AlreadyCapturing
                | CaptureError::NotCapturing
                | CaptureError::Editing => ILLEGAL_STATE,
                CaptureError::Unsupported { .. } => STREAM_CAPTURE_UNSUPPORTED,
                CaptureError::Merge => STREAM_CAPTURE_MERGE,
                CaptureError::Unmatched => STREAM_CAPTURE_UNMATCHED,
                CaptureError::Unjoined { .. } => STREAM_CAPTURE_UNJOINED,
                CaptureError::Isolation => STREAM_CAPTURE_ISOLATION,
                CaptureError::CapturedEvent => CAPTURED_EVENT,
            },
            Self::Plan(_)
            | Self::UnknownBackend { .. }
            | Self::UnknownAddress { .. }
            | Self::NotLive { .. }
            | Self::StillLive { .. }
            | Self::Pinned { .. }
            | Self::OutOfBounds { .. }
            | Self::Invalid { .. }
            | Self::NotGraphMemory { .. } => INVALID_VALUE,
        }
    }

    /// An [`Error::OutOfMemory`] whose message names these holders. It is here for the tests that
    /// build the pool's source, and is no part of the stable API.
    #[doc(hidden)]
    pub fn out_of_memory_beside(needed: u64, available: u64, holders: &[String]) -> Self {
        holders::remember(needed, available, holders);
        Self::OutOfMemory { needed, available }
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.hip_code() == hip_code::OUT_OF_MEMORY
    }

    /// Whether a call to the driver ran out, and not the pool.
    #[cfg(any(feature = "cuda", feature = "hip"))]
    pub(crate) fn is_driver_out_of_memory(&self) -> bool {
        matches!(self, Self::Driver { .. }) && self.is_out_of_memory()
    }

    pub(crate) fn invalid(what: &'static str, reason: impl Into<String>) -> Self {
        Self::Invalid { what, reason: reason.into() }
    }
}
