//! A pool on a simulated device, for the pool's own tests, its loom models and its fuzzer.
//!
//! The device has no memory and runs nothing. It tracks what each piece of work is ordered after,
//! so one run proves a reuse safe under every schedule of the streams. Work finishes only when a
//! test says so or a thread waits for it, which is the worst case for the pool.
//!
//! The including crate builds the pool's source as `crate::pool`.

#![allow(dead_code, unused_imports, reason = "each test binary uses part of it")]

mod device;
mod driver;
mod eager;
mod graph;
mod timeline;

use std::ops::Range;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

pub(crate) use device::{Device, Frame, Tag};
use driver::Driver;
pub(crate) use eager::{Eager, request};
pub(crate) use graph::Chain;
use graphmem::Result;
use graphmem::backend::{Call, RawStream, VirtualMemory};
use graphmem::plan::{Buffer, Layout, Policy};
pub(crate) use timeline::{CALLER, STREAMS};

use crate::pool::{Backing, LaunchOptions, Pool, PoolOptions, Queue};

pub(crate) const PAGE: u64 = 4096;

/// Buffers start at multiples of this.
pub(crate) const ALIGNMENT: u64 = 512;

/// The stream that has no id.
pub(crate) const ANONYMOUS: usize = STREAMS - 1;

pub(crate) fn queue(stream: usize) -> Queue {
    if stream == CALLER {
        return Queue::CALLER;
    }
    let id = (stream != ANONYMOUS).then_some(stream as u64);
    // SAFETY: the simulated streams always exist, and each has its number as its id.
    unsafe { Queue::stream(RawStream(stream as u64), id) }
}

pub(crate) fn bytes_of(buffer: Buffer) -> Range<u64> {
    buffer.address..buffer.address + buffer.size
}

/// The addresses of each of a layout's mappings.
pub(crate) fn ranges(layout: &Layout) -> impl Iterator<Item = Range<u64>> {
    let pieces = layout.pieces().iter();
    pieces.flat_map(|piece| piece.addresses.iter().map(|&at| at..at + piece.size))
}

/// No patience, since no work finishes by itself.
pub(crate) fn options() -> PoolOptions {
    PoolOptions::new().patience(Duration::ZERO)
}

pub(crate) fn auto_free<'a>() -> LaunchOptions<'a> {
    LaunchOptions::new().auto_free(true)
}

#[derive(Clone)]
pub(crate) struct Sim {
    pub(crate) pool: Pool,
    driver: Arc<Driver>,
}

impl Sim {
    pub(crate) fn new() -> Self {
        Self::with_hook(|_| Ok(()))
    }

    /// `hook` runs before each driver call, and may make it fail.
    pub(crate) fn with_hook(hook: impl Fn(Call) -> Result<()> + Send + Sync + 'static) -> Self {
        Self::on(Driver::new(Box::new(hook), true))
    }

    /// The same on a device that cannot map a chunk twice.
    pub(crate) fn unaliased(hook: impl Fn(Call) -> Result<()> + Send + Sync + 'static) -> Self {
        Self::on(Driver::new(Box::new(hook), false))
    }

    fn on(driver: Driver) -> Self {
        let driver = Arc::new(driver);
        Self { pool: Pool::new(driver.clone(), options()), driver }
    }

    pub(crate) fn device(&self) -> MutexGuard<'_, Device> {
        self.driver.device()
    }

    /// Acts on the device as one driver call, which the hook sees.
    pub(crate) fn call<T>(&self, call: Call, act: impl FnOnce(&mut Device) -> T) -> Result<T> {
        self.driver.call(call, act)
    }

    pub(crate) fn set_budget(&self, pages: u64) {
        self.pool.set_options(options().budget(pages * PAGE)).unwrap();
        self.device().budget = pages * PAGE;
    }

    pub(crate) fn chain(&self) -> Chain {
        Chain::new(&self.pool, if self.can_alias() { Policy::Packed } else { Policy::Unaliased })
    }

    pub(crate) fn can_alias(&self) -> bool {
        self.driver.can_alias()
    }

    pub(crate) fn pages(&self) -> u64 {
        self.device().physical() / PAGE
    }

    /// The pages under each of the backing's addresses, if all are mapped.
    pub(crate) fn placement(&self, backing: &Backing) -> Option<Vec<Vec<Frame>>> {
        ranges(backing.layout()).map(|range| self.device().frames(&range)).collect()
    }

    pub(crate) fn holds(&self, buffer: Buffer, tag: Tag) -> bool {
        self.device().holds(&bytes_of(buffer), tag)
    }

    pub(crate) fn launch(&self, backing: &Backing, stream: usize) -> Result<Tag> {
        self.launch_with(backing, stream, LaunchOptions::new(), &[])
    }

    /// A launch that also touches `others`, which `options` must name.
    pub(crate) fn launch_with(
        &self,
        backing: &Backing,
        stream: usize,
        options: LaunchOptions<'_>,
        others: &[Range<u64>],
    ) -> Result<Tag> {
        let mut tag = 0;
        backing.launch(queue(stream), options, || {
            self.call(Call::Launch, |device| {
                tag = device.run(stream, backing.layout());
                for bytes in others {
                    device.visit(stream, bytes);
                }
            })
        })?;
        Ok(tag)
    }

    /// Launches, and lets the work finish.
    pub(crate) fn run(&self, backing: &Backing) -> Tag {
        let tag = self.launch(backing, 0).unwrap();
        self.device().finish(0);
        tag
    }

    /// Uploads it on one stream after another, which makes it a wanderer.
    pub(crate) fn wander(&self, backing: &Backing) -> Result<()> {
        for stream in [0, 1, 0] {
            backing.upload(queue(stream), LaunchOptions::new(), || Ok(()))?;
            self.device().finish(stream);
        }
        Ok(())
    }

    /// Enqueues a read of a live buffer, and returns what that will find.
    pub(crate) fn read(&self, buffer: Buffer, stream: usize) -> Result<Option<Tag>> {
        self.visit(buffer, stream, LaunchOptions::new().uses(&[bytes_of(buffer)]))
    }

    /// As [`Self::read`], and frees the buffer.
    pub(crate) fn free(&self, buffer: Buffer, stream: usize) -> Result<Option<Tag>> {
        self.visit(buffer, stream, LaunchOptions::new().frees(&[buffer.address]))
    }

    fn visit(
        &self,
        buffer: Buffer,
        stream: usize,
        options: LaunchOptions<'_>,
    ) -> Result<Option<Tag>> {
        let mut found = None;
        self.pool.visit(queue(stream), options, || {
            self.call(Call::Enqueue, |device| found = device.visit(stream, &bytes_of(buffer)))
        })?;
        Ok(found)
    }

    pub(crate) fn finish_all(&self) {
        (0..STREAMS).for_each(|stream| self.device().finish(stream));
    }

    /// Notes a violation if the pool's validator finds one.
    pub(crate) fn validate(&self) {
        if let Err(broken) = self.pool.validate() {
            self.device().violations.push(broken);
        }
    }

    /// Notes a violation unless the pool is valid and its counters agree with the device. No other
    /// thread may be in the pool.
    pub(crate) fn audit(&self) -> Result<()> {
        self.validate();
        // Each query may release more than the last, so each is compared with the device at once.
        let reported: u64 = self.pool.report()?.iter().map(|holder| holder.bytes).sum();
        let physical = self.device().physical();
        self.device().require(reported == physical, "the report does not add up");
        let it = self.pool.counters()?;
        let mut device = self.device();
        let balanced = it.reserved == device.physical()
            && it.address_space == device.reservations.values().sum()
            && it.in_use <= it.mapped.min(it.peak_in_use)
            && it.mapped <= it.reserved
            && it.reserved.max(it.peak_in_use) <= it.peak_reserved;
        device.require(balanced, &format!("the counters do not balance: {it:?}"));
        Ok(())
    }

    /// Drops the pool, which nothing else may refer to, and returns every violation so far.
    pub(crate) fn close(self) -> Vec<String> {
        drop(self.pool);
        let mut device = self.driver.device();
        let left = device.objects();
        device.require(left == [0; 4], &format!("objects outlive the pool: {left:?}"));
        std::mem::take(&mut device.violations)
    }
}
