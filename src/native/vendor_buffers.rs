//! Leaving CUDA room for its own memory nodes, such as cuBLAS adds to a capture.
//!
//! It takes their memory at a launch, when our pool may have filled the device. CUDA 13.0 handles
//! that badly: a launch that fails keeps what it got, and one that runs short while another thread
//! captures such a node crashes. So a launch looks first, and the pool makes room.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use super::driver::Calls;
use super::sketch::{Role, Sketch};
use crate::{Error, Result, hip_code};

/// CUDA takes graph memory in blocks of this size.
const BLOCK: u64 = 32 << 20;

/// Other threads' launches may take the room that was made.
const ATTEMPTS: usize = 8;

/// CUDA's own buffers in one exec.
pub(super) struct VendorBuffers {
    bytes: u64,
    has_run: AtomicBool,
    /// No room could be made once. Trying at every launch would only be slow.
    is_hopeless: AtomicBool,
}

impl VendorBuffers {
    pub(super) fn of(sketch: &Sketch) -> Option<Self> {
        let mut bytes = 0;
        sketch.each(&mut |node| {
            if let Role::VendorAlloc { size } = node.role {
                bytes += size;
            }
        });
        let (has_run, is_hopeless) = Default::default();
        (bytes > 0).then_some(Self { bytes, has_run, is_hopeless })
    }

    /// Runs `attempt`, which calls [`Self::if_there_is_room`], until it has found room.
    ///
    /// None if it never did. The sizes are a guess, so the caller then leaves the answer to CUDA.
    pub(super) fn insist(
        &self,
        attempt: impl Fn() -> Result<()>,
        make_room: impl Fn() -> Result<()>,
    ) -> Option<Result<()>> {
        if self.is_hopeless.load(Relaxed) {
            return None;
        }
        for _ in 0..ATTEMPTS {
            match attempt() {
                Err(error) if error.is_driver_out_of_memory() && make_room().is_ok() => {}
                outcome => return Some(outcome),
            }
        }
        self.is_hopeless.store(true, Relaxed);
        None
    }

    /// Makes `call`, which is a launch or an upload, unless the device is too full for CUDA.
    ///
    /// `growth` keeps the pool from growing between the look and the call.
    pub(super) fn if_there_is_room(
        &self,
        calls: &Calls,
        growth: &RwLock<()>,
        call: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // Once it has run, it needs more only for another stream, or after a trim.
        let bytes = if self.has_run.load(Relaxed) { self.bytes.min(BLOCK) } else { self.bytes };
        let _growth = growth.write();
        if calls.free_bytes()? < bytes.next_multiple_of(BLOCK) + BLOCK {
            let message = "the device is too full for CUDA's own memory nodes".to_owned();
            return Err(Error::Driver { call: "a launch", code: hip_code::OUT_OF_MEMORY, message });
        }
        call().map(|()| self.has_run.store(true, Relaxed))
    }
}
