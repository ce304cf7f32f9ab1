//! Watching the buffers that outlast a launch: outputs, eager buffers, and those of a series.
//!
//! A free poisons the buffer and puts it in *quarantine*. The pool takes it for live until newer
//! frees push it out, so nothing else gets its memory meanwhile.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::GUARD_AFTER;
use super::poison::{self, Suspect};
use crate::backend::VirtualMemory;
use crate::memory::Bounds;
use crate::pool::{EagerRequest, LaunchOptions, Pool, Queue, Watcher};
use crate::unwind::log;
use crate::{Error, Result};

/// Every check reads the whole quarantine. The newest buffer stays, whatever its size.
const MOST_QUARANTINED: usize = 64;
const MOST_QUARANTINED_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Live,
    /// Another process may go on using it after its free, so it is never poisoned.
    Exportable,
    Quarantined,
    /// The pool knows only the blocks under it.
    InSeries,
}

#[derive(Clone)]
struct Watch {
    suspect: Suspect,
    /// Its size as the pool knows it, which may include the guard.
    pool_size: u64,
    guard_end: u64,
    standing: Standing,
    /// The pool's count of pauses when it was poisoned, since a pause may lose that.
    poisoned_at: Option<u64>,
}

#[derive(Default)]
struct Watches {
    by_address: BTreeMap<u64, Watch>,
    /// Oldest first.
    quarantine: VecDeque<Bounds>,
}

/// The checking mode of one pool.
pub(crate) struct Checker {
    pool: Pool,
    /// Checked calls take turns, and keep the turn while they wait for the device.
    turn: Mutex<()>,
    /// It is held across no other call.
    watches: Mutex<Watches>,
}

impl Checker {
    pub(in crate::memory) fn new(pool: Pool) -> Arc<Self> {
        let this = Arc::new(Self { pool, turn: Mutex::default(), watches: Mutex::default() });
        this.pool.set_watcher(Arc::<Self>::downgrade(&this));
        this
    }

    /// Reports damage that finished work has done.
    pub(crate) fn check(&self) -> Result<()> {
        let _turn = self.take_turn();
        self.verify_all()
    }

    /// The buffer that the pool has at these bytes, without its guard. None if it is in quarantine.
    pub(in crate::memory) fn as_asked(&self, bounds: Bounds) -> Option<Bounds> {
        match self.watches.lock().by_address.get(&bounds.start) {
            Some(watch) if watch.pool_size != bounds.size => Some(bounds),
            Some(watch) if watch.standing == Standing::Quarantined => None,
            Some(watch) => Some(watch.suspect.bounds),
            None => Some(bounds),
        }
    }

    pub(in crate::memory) fn allocate(
        &self,
        queue: Queue,
        mut request: EagerRequest,
    ) -> Result<u64> {
        let _turn = self.take_turn();
        let (size, label) = (request.size, request.label.clone());
        // Another process is told a private buffer's size. Its guard is the rest of its last page.
        if !request.is_private {
            request.size = size.saturating_add(GUARD_AFTER);
        }
        let start = match self.pool.allocate(queue, request.clone()) {
            Err(error) if error.is_out_of_memory() => {
                self.verify_all()?;
                self.release_freed(|_| true)?;
                self.pool.allocate(queue, request.clone())
            }
            outcome => outcome,
        }?;
        let suspect = Suspect { bounds: Bounds { start, size }, label, number: None };
        let guard_end = match request.is_private {
            true => self.guard_end_on_its_pages(suspect.bounds),
            false => start + request.size,
        };
        let standing = if request.is_private { Standing::Exportable } else { Standing::Live };
        let pool_size = request.size;
        self.watch(Watch { suspect, pool_size, guard_end, standing, poisoned_at: None });
        if let Err(error) = self.wait_for(queue).and_then(|()| self.verify(start)) {
            self.forget(start);
            self.pool.free(queue, start)?;
            return Err(error);
        }
        Ok(start)
    }

    /// Quarantines a live buffer, and tells whether it has. Anything else is for the pool to free or refuse.
    pub(in crate::memory) fn free(&self, queue: Queue, address: u64) -> Result<bool> {
        let _turn = self.take_turn();
        self.wait_for(queue)?;
        self.verify(address)?;
        self.release_freed(|bytes| bytes.start == address)?;
        let watch = self.watch_at(address).filter(|it| it.standing != Standing::InSeries);
        let Some(watch) = watch else { return Ok(false) };
        if watch.standing == Standing::Exportable || self.pool.check_awake().is_err() {
            self.forget(address);
            return Ok(false);
        }
        let bounds = watch.suspect.bounds;
        while let Some(oldest) = self.oldest_in_the_way_of(bounds) {
            self.verify(oldest.start)?;
            self.release_freed(|bytes| bytes.start == oldest.start)?;
        }
        self.watch(Watch { standing: Standing::Quarantined, poisoned_at: None, ..watch });
        self.watches.lock().quarantine.push_back(bounds);
        self.verify(address).map(|()| true)
    }

    /// Guards a series' buffer, which has [`GUARD_AFTER`] more bytes that no work has used.
    ///
    /// # Safety
    ///
    /// The guard keeps its memory, pauses aside, until [`Self::forget_in_series`].
    pub(crate) unsafe fn watch_in_series(&self, bounds: Bounds) -> Result<()> {
        let _turn = self.take_turn();
        let suspect = Suspect { bounds, label: None, number: None };
        let guard_end = bounds.bytes().end + GUARD_AFTER;
        let standing = Standing::InSeries;
        self.watch(Watch { suspect, pool_size: 0, guard_end, standing, poisoned_at: None });
        self.verify(bounds.start).inspect_err(|_| self.forget(bounds.start))
    }

    pub(crate) fn forget_in_series(&self, addresses: impl Iterator<Item = u64>) {
        let _turn = self.take_turn();
        addresses.for_each(|address| self.forget(address));
    }

    pub(super) fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock()
    }

    pub(super) fn memory(&self) -> &dyn VirtualMemory {
        self.pool.memory()
    }

    pub(super) fn wait_for(&self, queue: Queue) -> Result<()> {
        self.pool.prepare_fence(queue)?.record().wait()
    }

    /// Its launch has just found its guard sound, or mended it.
    pub(super) fn watch_output(&self, suspect: Suspect, is_exportable: bool) {
        let standing = if is_exportable { Standing::Exportable } else { Standing::Live };
        let guard_end = self.guard_end_on_its_pages(suspect.bounds);
        let (pool_size, poisoned_at) = (suspect.bounds.size, Some(self.pool.pauses()));
        self.watch(Watch { suspect, pool_size, guard_end, standing, poisoned_at });
    }

    /// Between launches, a buffer is sure of no other pages.
    fn guard_end_on_its_pages(&self, bounds: Bounds) -> u64 {
        bounds.pages(self.pool.page_size()).end.min(bounds.bytes().end + GUARD_AFTER)
    }

    fn watch(&self, watch: Watch) {
        self.watches.lock().by_address.insert(watch.suspect.bounds.start, watch);
    }

    fn watch_at(&self, address: u64) -> Option<Watch> {
        self.watches.lock().by_address.get(&address).cloned()
    }

    pub(super) fn forget(&self, address: u64) {
        let mut watches = self.watches.lock();
        watches.by_address.remove(&address);
        watches.quarantine.retain(|bounds| bounds.start != address);
    }

    pub(super) fn has_quarantine(&self) -> bool {
        !self.watches.lock().quarantine.is_empty()
    }

    fn oldest_in_the_way_of(&self, newest: Bounds) -> Option<Bounds> {
        let quarantine = &self.watches.lock().quarantine;
        let bytes = newest.size + quarantine.iter().map(|bounds| bounds.size).sum::<u64>();
        let is_full = quarantine.len() >= MOST_QUARANTINED || bytes > MOST_QUARANTINED_BYTES;
        quarantine.front().copied().filter(|_| is_full)
    }

    /// Lets the pool have the chosen buffers of the quarantine.
    pub(super) fn release_freed(&self, is_chosen: impl Fn(&Range<u64>) -> bool) -> Result<()> {
        let quarantine = self.watches.lock().quarantine.clone();
        for bounds in quarantine.into_iter().filter(|bounds| is_chosen(&bounds.bytes())) {
            match self.pool.free(Queue::CALLER, bounds.start) {
                Ok(()) | Err(Error::NotLive { .. }) => self.forget(bounds.start),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn verify_all(&self) -> Result<()> {
        let addresses = Vec::from_iter(self.watches.lock().by_address.keys().copied());
        addresses.into_iter().try_for_each(|address| self.verify(address))
    }

    fn verify(&self, address: u64) -> Result<()> {
        let Some(watch) = self.watch_at(address) else { return Ok(()) };
        let first_byte = (watch.standing != Standing::InSeries).then(|| address..address + 1);
        let outcome = self.pool.check_awake().and_then(|()| {
            // SAFETY: the visit keeps the buffer's memory, and a series' was vouched for.
            let verify = || unsafe { self.verify_leased(address) };
            self.pool.visit(Queue::CALLER, LaunchOptions::new().uses(first_byte.as_slice()), verify)
        });
        match outcome {
            Ok(_) | Err(Error::Paused) => Ok(()),
            Err(Error::NotLive { .. } | Error::UnknownAddress { .. }) => {
                self.forget(address);
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// Reports damage to a watched buffer's poison, and renews that, so each fault is reported once.
    ///
    /// # Safety
    ///
    /// If the buffer is live, it keeps its memory during the call.
    pub(super) unsafe fn verify_leased(&self, address: u64) -> Result<()> {
        let Some(watch) = self.watch_at(address) else { return Ok(()) };
        let (bytes, pauses) = (watch.suspect.bounds.bytes(), self.pool.pauses());
        // A launch may have freed it, or a caller of the pool itself. Its guard may then be another's data.
        let in_pool = address..address + watch.pool_size;
        if watch.standing != Standing::InSeries && self.pool.live_bytes(address) != Ok(in_pool) {
            self.forget(address);
            return Ok(());
        }
        let start = if watch.standing == Standing::Quarantined { bytes.start } else { bytes.end };
        let poisoned = start..watch.guard_end;
        if watch.poisoned_at != Some(pauses) {
            // SAFETY: the caller's promise.
            unsafe { poison::write(self.memory(), &poisoned) }?;
            self.watch(Watch { poisoned_at: Some(pauses), ..watch });
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let Some(damage) = unsafe { poison::find_damage(self.memory(), &poisoned) }? else {
            return Ok(());
        };
        // SAFETY: the caller's promise.
        unsafe { poison::write(self.memory(), &damage) }?;
        Err(watch.suspect.finding(&damage))
    }
}

/// The pool's calls report no findings, so those are logged.
impl Watcher for Checker {
    fn before_release(&self) {
        // A checked call may itself be making room.
        let Some(_turn) = self.turn.try_lock() else { return };
        let verdict = self.verify_all();
        if let Err(error) = verdict.and(self.release_freed(|_| true)) {
            log!(warn, "{error}");
        }
    }

    fn after_resume(&self) {
        if let Err(error) = self.check() {
            log!(warn, "{error}");
        }
    }
}

impl Drop for Checker {
    fn drop(&mut self) {
        // Otherwise the pool would report them as leaks. It releases them either way.
        let _ = self.release_freed(|_| true);
    }
}
