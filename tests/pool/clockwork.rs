//! A device with no memory, whose streams only count simulated microseconds.

use graphmem::Result;
use graphmem::backend::{Access, RawChunk, RawEvent, RawStream, VirtualMemory};
use parking_lot::{Mutex, MutexGuard};

/// What any memory call takes, which is about an H200's mean.
const MEMORY_CALL: u64 = 20;

#[derive(Default)]
pub(crate) struct Clocks {
    pub(crate) host: u64,
    /// When each will have ended its work so far.
    pub(crate) streams: Vec<u64>,
    events: Vec<u64>,
    pub(crate) memory_calls: u64,
    reserved: u64,
}

impl Clocks {
    /// Enqueues work that starts no earlier than `after`, and returns its end.
    pub(crate) fn run(&mut self, stream: usize, after: u64, duration: u64) -> u64 {
        self.streams[stream] = self.streams[stream].max(self.host).max(after) + duration;
        self.streams[stream]
    }

    pub(crate) fn wait_until(&mut self, time: u64) {
        self.host = self.host.max(time);
    }

    fn memory_call(&mut self) -> Result<u64> {
        self.host += MEMORY_CALL;
        self.memory_calls += 1;
        Ok(self.memory_calls)
    }
}

pub(crate) struct Clockwork(Mutex<Clocks>);

impl Clockwork {
    pub(crate) fn new(streams: usize) -> Self {
        Self(Mutex::new(Clocks { streams: vec![0; streams], ..Clocks::default() }))
    }

    pub(crate) fn clocks(&self) -> MutexGuard<'_, Clocks> {
        self.0.lock()
    }
}

// SAFETY: no work touches its addresses.
unsafe impl VirtualMemory for Clockwork {
    fn page_size(&self) -> u64 {
        2 << 20
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(1 << 40)
    }

    fn reserve(&self, size: u64) -> Result<u64> {
        let clocks = &mut *self.clocks();
        clocks.reserved += size;
        Ok((1 << 40) + clocks.reserved - size)
    }

    unsafe fn unreserve(&self, _: u64, _: u64) -> Result<()> {
        Ok(())
    }

    fn create(&self, _: u64) -> Result<RawChunk> {
        self.clocks().memory_call().map(RawChunk)
    }

    unsafe fn release(&self, _: RawChunk, _: u64) -> Result<()> {
        self.clocks().memory_call().map(drop)
    }

    unsafe fn map(&self, _: u64, _: u64, _: RawChunk) -> Result<()> {
        self.clocks().memory_call().map(drop)
    }

    unsafe fn set_access(&self, _: &Access<'_>) -> Result<()> {
        self.clocks().memory_call().map(drop)
    }

    unsafe fn unmap(&self, _: u64, _: u64) -> Result<()> {
        self.clocks().memory_call().map(drop)
    }

    fn create_event(&self) -> Result<RawEvent> {
        let events = &mut self.clocks().events;
        events.push(0);
        Ok(RawEvent(events.len() as u64 - 1))
    }

    unsafe fn destroy_event(&self, _: RawEvent) -> Result<()> {
        Ok(())
    }

    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        let clocks = &mut *self.clocks();
        clocks.events[event.0 as usize] = clocks.streams[stream.0 as usize];
        Ok(())
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        let clocks = &mut *self.clocks();
        clocks.host += 1;
        Ok(clocks.events[event.0 as usize] <= clocks.host)
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        let clocks = &mut *self.clocks();
        clocks.wait_until(clocks.events[event.0 as usize]);
        Ok(())
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        let clocks = &mut *self.clocks();
        clocks.run(stream.0 as usize, clocks.events[event.0 as usize], 0);
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        let clocks = &mut *self.clocks();
        clocks.wait_until(clocks.streams.iter().copied().max().unwrap_or(0));
        Ok(())
    }
}
