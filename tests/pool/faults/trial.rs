//! One run of the script: steps that are retried, and the checks after a step fails.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use graphmem::*;

use super::injector::Injector;
use super::page;
use crate::pattern::Pattern;

/// A buffer with a pattern, whose seed is its size.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Written {
    pub(crate) address: Address,
    pub(crate) size: u64,
}

pub(crate) struct Trial<'a> {
    pub(crate) device: Device,
    injector: &'a Injector,
    pattern: Pattern,
    corrupt: HostAllocation<u32>,
    /// Where live buffers are copied to be checked, with no wait that would hide a missing order.
    inspector: (Stream, Allocation),
    live: RefCell<Vec<Written>>,
    launches: Cell<u32>,
    runs: Arc<AtomicU32>,
}

/// Makes a call. If it fails, `inspect` runs with the fault ended, and then a retry must succeed.
fn retrying<T>(
    injector: &Injector,
    mut call: impl FnMut() -> Result<T>,
    inspect: impl FnOnce(),
) -> Result<T> {
    call().or_else(|error| {
        assert!(injector.struck().is_some(), "{error}");
        if !injector.heal() {
            return Err(error);
        }
        inspect();
        Ok(call().expect("a retry succeeds"))
    })
}

impl<'a> Trial<'a> {
    pub(crate) fn new(injector: &'a Injector, device: Device) -> Result<Self> {
        let stream = retrying(injector, || Stream::new(&device), || ())?;
        Ok(Self {
            pattern: retrying(injector, || Pattern::load(&device), || ())?,
            corrupt: retrying(injector, || device.alloc_host(1), || ())?,
            inspector: (stream, retrying(injector, || device.alloc(8 * page()), || ())?),
            live: RefCell::default(),
            launches: Cell::new(0),
            runs: Arc::default(),
            injector,
            device,
        })
    }

    pub(crate) fn step<T>(&self, call: impl FnMut() -> Result<T>) -> Result<T> {
        let leaks = self.device.pool().leaks();
        retrying(self.injector, call, || {
            assert_eq!(self.device.pool().leaks(), leaks);
            self.live
                .borrow()
                .iter()
                .for_each(|&buffer| self.inspect(buffer).expect("it is still live"));
        })
    }

    /// A step after whose failure no buffer can be read.
    pub(crate) fn blind_step<T>(&self, call: impl FnMut() -> Result<T>) -> Result<T> {
        retrying(self.injector, call, || ())
    }

    fn inspect(&self, buffer: Written) -> Result<()> {
        let (stream, copy) = &self.inspector;
        stream.memcpy(Memcpy::new(copy.address(), buffer.address, buffer.size))?;
        stream.launch_kernel(self.check(Written { address: copy.address(), ..buffer }))
    }

    pub(crate) fn write(&self, buffer: Written) -> KernelCall {
        // SAFETY: the script runs this only while the buffer is live, and in order.
        unsafe { self.pattern.write(buffer.address, buffer.size, buffer.size) }
    }

    pub(crate) fn check(&self, buffer: Written) -> KernelCall {
        // SAFETY: as for a write, and the call keeps the flag alive.
        unsafe {
            self.pattern.check(buffer.address, buffer.size, buffer.size, self.corrupt.address())
        }
    }

    /// A graph whose first node counts its runs: a launch that failed must add none.
    pub(crate) fn graph(&self) -> Result<Graph> {
        let (mut graph, runs) = (Graph::new(&self.device), self.runs.clone());
        graph.add_host_fn(&[], HostFn::new(move || _ = runs.fetch_add(1, Relaxed)))?;
        Ok(graph)
    }

    pub(crate) fn launch(&self, exec: &Exec, stream: &Stream) -> Result<()> {
        self.launches.set(self.launches.get() + 1);
        self.step(|| exec.launch(stream))
    }

    /// From now on the buffer must hold its pattern, whatever fails.
    pub(crate) fn watch(&self, buffer: Written) {
        self.live.borrow_mut().push(buffer);
    }

    /// Checks the buffer a last time, and stops watching it once `free` has succeeded.
    pub(crate) fn release(&self, buffer: Written, free: impl FnOnce() -> Result<()>) -> Result<()> {
        self.step(|| self.inspect(buffer))?;
        free()?;
        self.live.borrow_mut().retain(|&other| other != buffer);
        Ok(())
    }

    /// With every graph dropped and every buffer freed, nothing may be left.
    pub(crate) fn finish(self) -> Result<()> {
        let pool = self.device.pool();
        self.step(|| self.device.synchronize())?;
        assert_eq!(self.step(|| self.corrupt.to_vec())?, [0], "a buffer lost its pattern");
        assert_eq!(self.runs.load(Relaxed), self.launches.get());
        self.step(|| pool.trim())?;
        let counters = self.step(|| pool.counters())?;
        assert_eq!(
            [counters.mapped, counters.in_use, counters.reserved, counters.address_space],
            [0; 4]
        );
        self.step(|| self.inspector.0.synchronize())?;
        self.injector.begin_teardown();
        Ok(())
    }
}
