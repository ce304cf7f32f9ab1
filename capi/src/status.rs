//! Results, and the one guard that every function runs in.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use library::{Error, hip_code};

/// Zero, or a hipError_t. A driver's own code passes through.
pub type graphmem_status = c_int;

pub const GRAPHMEM_SUCCESS: graphmem_status = 0;
/// A bad argument or graph, or a buffer that is live when it must not be, or the reverse.
pub const GRAPHMEM_ERROR_INVALID_VALUE: graphmem_status = 1;
/// The device or the budget has too little.
pub const GRAPHMEM_ERROR_OUT_OF_MEMORY: graphmem_status = 2;
/// No driver, no current context, or a device that cannot alias memory.
pub const GRAPHMEM_ERROR_NO_DEVICE: graphmem_status = 100;
/// A stream, graph or peer is not of the device that it must be.
pub const GRAPHMEM_ERROR_INVALID_DEVICE: graphmem_status = 101;
/// One of this library's handles is null, destroyed, or of another type.
pub const GRAPHMEM_ERROR_INVALID_HANDLE: graphmem_status = 400;
/// The stream is not capturing; or a pool is paused, or is called from its own callback, or after a fork.
pub const GRAPHMEM_ERROR_ILLEGAL_STATE: graphmem_status = 401;
/// The checking mode has found a stray write. A launch that gives this may have run.
pub const GRAPHMEM_ERROR_ILLEGAL_ADDRESS: graphmem_status = 700;
/// A limit was passed, or an optional callback is missing.
pub const GRAPHMEM_ERROR_NOT_SUPPORTED: graphmem_status = 801;
/// The stream is capturing. Its capture stays valid.
pub const GRAPHMEM_ERROR_STREAM_CAPTURE_UNSUPPORTED: graphmem_status = 900;
/// The driver cannot update the exec from that graph.
pub const GRAPHMEM_ERROR_GRAPH_EXEC_UPDATE_FAILURE: graphmem_status = 910;
/// A bug in this library.
pub const GRAPHMEM_ERROR_UNKNOWN: graphmem_status = 999;

// cbindgen needs the numbers written out.
const _: () = assert!(
    GRAPHMEM_ERROR_INVALID_VALUE == hip_code::INVALID_VALUE
        && GRAPHMEM_ERROR_OUT_OF_MEMORY == hip_code::OUT_OF_MEMORY
        && GRAPHMEM_ERROR_NO_DEVICE == hip_code::NO_DEVICE
        && GRAPHMEM_ERROR_INVALID_DEVICE == hip_code::INVALID_DEVICE
        && GRAPHMEM_ERROR_ILLEGAL_STATE == hip_code::ILLEGAL_STATE
        && GRAPHMEM_ERROR_ILLEGAL_ADDRESS == hip_code::ILLEGAL_ADDRESS
        && GRAPHMEM_ERROR_NOT_SUPPORTED == hip_code::NOT_SUPPORTED
        && GRAPHMEM_ERROR_STREAM_CAPTURE_UNSUPPORTED == hip_code::STREAM_CAPTURE_UNSUPPORTED
        && GRAPHMEM_ERROR_GRAPH_EXEC_UPDATE_FAILURE == hip_code::GRAPH_EXEC_UPDATE_FAILURE
        && GRAPHMEM_ERROR_UNKNOWN == hip_code::UNKNOWN
);

pub(crate) struct Failure(pub(crate) graphmem_status, pub(crate) String);

pub(crate) type CallResult<T = ()> = Result<T, Failure>;

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        Self(error.hip_code(), error.to_string())
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Failure {
    Failure(GRAPHMEM_ERROR_INVALID_VALUE, message.into())
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

pub(crate) fn guard(body: impl FnOnce() -> CallResult) -> graphmem_status {
    let Failure(status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return GRAPHMEM_SUCCESS,
        Ok(Err(failure)) => failure,
        Err(_) => {
            Failure(GRAPHMEM_ERROR_UNKNOWN, "graphmem has a bug; standard error says where".into())
        }
    };
    // A call from an exit handler may come after the thread's variables are gone.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&message)));
    status
}

/// Why this thread's last failed call failed, or "". It is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
