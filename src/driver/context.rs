//! Readying a thread for calls, and leaving it as the program had it.

use std::ffi::{c_int, c_uint};
use std::marker::PhantomData;
use std::ops::Deref;

use super::params::CAPTURE_MODE_RELAXED;
use super::{Api, Binding, Handle, output};
use crate::Result;

/// One context of CUDA's driver, or one HIP device.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub binding: &'static Binding,
    pub ordinal: u32,
    /// Zero on HIP, which has no contexts.
    pub handle: Handle,
}

/// When [`Context::enter`] makes its context or device the thread's current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Always,
    /// For calls that are made for the program, and so must see its choice. A HIP thread always has
    /// a device.
    IfThreadHasNone,
}

impl Context {
    /// A device, on CUDA in its primary context, which CUDA's runtime shares and which is retained
    /// for good.
    pub fn primary(binding: &'static Binding, ordinal: u32) -> Result<Self> {
        let mut handle = 0;
        if binding.api == Api::CudaDriver {
            // SAFETY: the driver checks the number, and the output is valid.
            unsafe { binding.retain_primary_context(&mut handle, ordinal as c_int) }.check()?;
        }
        Ok(Self { binding, ordinal, handle })
    }

    /// The calling thread's.
    pub fn current(binding: &'static Binding) -> Result<Self> {
        let (api, mut handle) = (binding.api, 0);
        if api == Api::CudaDriver {
            // SAFETY: the output is valid.
            let is_known = unsafe { binding.current_context(&mut handle) }.is_ok();
            if !is_known || handle == 0 {
                let reason = "this thread has no current context; call cudaSetDevice first";
                return Err(api.unavailable(reason));
            }
        }
        // SAFETY: the output is valid.
        let ordinal = output(|out| unsafe { binding.current_device(out) });
        let ordinal = ordinal.map_err(|error| api.unavailable(error.to_string()))? as u32;
        Ok(Self { binding, ordinal, handle })
    }

    /// Whether it is a context of CUDA's, and the calling thread's.
    #[cfg(any(feature = "cuda", feature = "hip"))]
    pub(crate) fn is_current_on_cuda(self) -> bool {
        let mut current = 0;
        // SAFETY: the output is valid.
        self.binding.api == Api::CudaDriver
            && unsafe { self.binding.current_context(&mut current) }.is_ok()
            && current == self.handle
    }

    /// Readies the thread for calls, until the result is dropped. Its capture mode becomes relaxed:
    /// otherwise a call such as an event query would ruin another thread's global capture.
    ///
    /// # Safety
    ///
    /// The context is live.
    pub unsafe fn enter(self, switch: Switch) -> Result<Entered> {
        let binding = self.binding;
        // SAFETY: it takes no arguments.
        let clears_error =
            binding.api == Api::Hip && unsafe { binding.peek_at_last_error() }.is_ok();
        let mut entered = Entered {
            binding,
            previous: Previous::Unchanged,
            capture_mode: None,
            clears_error,
            thread: PhantomData,
        };
        entered.previous = match binding.api {
            // SAFETY: the caller's promise.
            Api::CudaDriver => unsafe { self.push(switch) }?,
            _ => self.set_device(switch)?,
        };
        let mut mode = CAPTURE_MODE_RELAXED;
        // SAFETY: it swaps the thread's mode with a valid one.
        unsafe { binding.exchange_capture_mode(&mut mode) }.check()?;
        entered.capture_mode = Some(mode);
        Ok(entered)
    }

    unsafe fn push(self, switch: Switch) -> Result<Previous> {
        // SAFETY: the output is valid.
        let current = output(|out| unsafe { self.binding.current_context(out) })?;
        if current == self.handle || (switch == Switch::IfThreadHasNone && current != 0) {
            return Ok(Previous::Unchanged);
        }
        // SAFETY: the caller vouches for the context.
        unsafe { self.binding.push_context(self.handle) }.check()?;
        Ok(Previous::OnContextStack)
    }

    fn set_device(self, switch: Switch) -> Result<Previous> {
        if switch == Switch::IfThreadHasNone {
            return Ok(Previous::Unchanged);
        }
        // SAFETY: the output is valid.
        let current = output(|out| unsafe { self.binding.current_device(out) })?;
        if current as u32 == self.ordinal {
            return Ok(Previous::Unchanged);
        }
        // SAFETY: the runtime checks the number.
        unsafe { self.binding.set_device(self.ordinal as c_int) }.check()?;
        Ok(Previous::Device(current))
    }
}

/// What was current before.
#[derive(Clone, Copy, Debug)]
enum Previous {
    Unchanged,
    OnContextStack,
    Device(c_int),
}

/// A thread that is ready for calls.
#[derive(Debug)]
pub struct Entered {
    binding: &'static Binding,
    previous: Previous,
    /// The thread's own, once it has been swapped.
    capture_mode: Option<c_uint>,
    /// HIP keeps a failure as the thread's last error. The program would take ours for its own, even
    /// one that we recovered from, so it is cleared, unless the program had one yet to read.
    clears_error: bool,
    thread: PhantomData<*const ()>,
}

impl Deref for Entered {
    type Target = &'static Binding;

    fn deref(&self) -> &Self::Target {
        &self.binding
    }
}

// None of these calls can fail where those that they undo did not.
impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(mode) = &mut self.capture_mode {
            // SAFETY: this is the mode that the thread had.
            let _ = unsafe { self.binding.exchange_capture_mode(mode) };
        }
        match self.previous {
            Previous::Unchanged => {}
            // SAFETY: the top of this thread's stack is the context that was pushed.
            Previous::OnContextStack => _ = unsafe { self.binding.pop_context(&mut 0) },
            // SAFETY: the runtime checks the number.
            Previous::Device(device) => _ = unsafe { self.binding.set_device(device) },
        }
        if self.clears_error {
            // SAFETY: it takes no arguments.
            let _ = unsafe { self.binding.take_last_error() };
        }
    }
}
