//! Holding a stream up, so that a case decides what is still running and no clock does.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use graphmem::{Device, HostAllocation, KernelCall, Stream};

use super::Rig;

/// Work behind it waits until it is opened or dropped.
pub(crate) struct Gate {
    flags: HostAllocation<u32>,
    call: KernelCall,
    device: Device,
}

impl Rig {
    /// A closed gate. Make it before closing any other: allocating may wait for the whole device.
    pub(crate) fn gate(&self) -> Gate {
        let flags = self.device.alloc_host::<u32>(2).unwrap();
        // As a plain number, so that the library does not make the host wait for the kernel.
        let call = self.over("hold", 1, &[&flags.address().0]);
        Gate { flags, call, device: self.device.clone() }
    }
}

impl Gate {
    fn flag(&self, index: u64) -> &AtomicU32 {
        let address = (self.flags.address() + 4 * index).0 as usize;
        // SAFETY: the allocation lives as long as `self`, and both sides use it only atomically.
        unsafe { AtomicU32::from_ptr(std::ptr::with_exposed_provenance_mut(address)) }
    }

    /// The kernel that waits.
    pub(crate) fn call(&self) -> KernelCall {
        self.call.clone()
    }

    pub(crate) fn hold(&self, stream: &Stream) {
        stream.launch_kernel(self.call()).unwrap();
    }

    /// Lets the work go on. It fails if some call blocked on that work until the kernel gave up.
    pub(crate) fn open(&self) {
        assert_eq!(self.flag(1).load(SeqCst), 0, "a call waited for the work behind the gate");
        self.flag(0).store(1, SeqCst);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.flag(0).store(1, SeqCst);
        // The kernel must have left before its flags are freed.
        let _ = self.device.synchronize();
    }
}
