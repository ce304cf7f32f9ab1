//! Giving all of a pool's memory back for a while, and taking it again at the same addresses.

use std::ops::Range;

use super::backings::ChunkMemo;
use super::shared::SharedPool;
use super::{Pool, PoolState};
use crate::sync::{self, MutexGuard, Safeguard};
use crate::unwind::log;
use crate::{Error, Result};

/// What a [pause](Pool::pause) does with the data in live buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LiveData {
    /// It goes to the host's memory, and comes back at the resume.
    Save,
    /// It is lost. The buffers stay live, with any contents. Lasting heaps are saved even so.
    Discard,
}

/// What a [pause](Pool::pause) did, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Paused {
    /// Device memory that went back to the driver.
    pub released: u64,
    /// Device memory that stays: what is pinned or exported, and any that the driver would not take.
    pub kept: u64,
    /// Data that went to the host.
    pub saved: u64,
}

#[derive(Default)]
pub(crate) enum Sleep {
    #[default]
    Awake,
    /// A thread is pausing or resuming. All that concerns the pool's memory waits for it.
    Changing,
    Paused(Box<Slumber>),
}

/// What a resume puts back.
pub(crate) struct Slumber {
    chunks: Vec<ChunkMemo>,
    /// The data of each run of live buffers, with its address.
    data: Vec<(u64, Vec<u8>)>,
}

/// A pause or a resume under way. When this is dropped, the pool is as `outcome` says.
struct SleepChange<'a> {
    pool: &'a SharedPool,
    outcome: Sleep,
}

impl Sleep {
    pub(crate) fn is_awake(&self) -> bool {
        matches!(self, Self::Awake)
    }

    pub(crate) fn is_changing(&self) -> bool {
        matches!(self, Self::Changing)
    }
}

impl Pool {
    /// Waits for all work on the device, and gives back all memory that is neither pinned nor exported.
    ///
    /// Until [`Self::resume`], whatever would use the pool's memory fails with [`Error::Paused`].
    /// Buffers can still be freed, and graphs built and destroyed. No stream may be capturing
    /// meanwhile, and no thread may enqueue a kernel on a live buffer. If it fails, nothing has changed.
    pub fn pause(&self, live_data: LiveData) -> Result<Paused> {
        self.tell_watcher(|it| it.before_release());
        let pool = self.shared();
        let mut change = SleepChange::begin(pool, pool.lock_awake()?);
        self.drain(None, || pool.memory().synchronize())?;
        let state = pool.poll_and_retire()?;
        let before = state.pages.reserved_with_overhead();
        // Both at one moment: a graph that is unpinned later has not been saved, so its chunks stay.
        let (chunks, runs) = (state.movable_chunks(), state.runs_to_save(live_data));
        drop(state);
        let data = runs.into_iter().map(|run| pool.save(run)).collect::<Result<Vec<_>>>()?;
        let saved = data.iter().map(|(_, bytes)| bytes.len() as u64).sum();

        let mut state = pool.lock();
        state.pauses += 1;
        let chunks = state.put_to_sleep(&chunks);
        drop(state);
        change.outcome = Sleep::Paused(Box::new(Slumber { chunks, data }));
        pool.release_overhead();
        // The pool is paused, so this call has not failed. What stays is reported, and swept later.
        let _ = pool.sweep_doomed();
        let kept = pool.lock().pages.reserved_with_overhead();
        drop(change);
        let paused = Paused { released: before.saturating_sub(kept), kept, saved };
        log!(debug, released = paused.released, kept, saved, "pause");
        Ok(paused)
    }

    /// Takes the memory again, with the saved data in it. Every address is as before, and so is
    /// every exec. After a [trim](Self::trim) of the paused pool, it takes only that of live buffers.
    ///
    /// If it fails, as on a device that is now too full, the pool is still paused and has lost nothing.
    pub fn resume(&self) -> Result<()> {
        let pool = self.shared();
        let state = pool.lock_unchanging();
        if state.sleep.is_awake() {
            return Err(Error::Invalid { what: "resume", reason: "the pool is not paused".into() });
        }
        let mut change = SleepChange::begin(pool, state);
        let Sleep::Paused(slumber) = &change.outcome else { unreachable!("it was paused") };
        drop(pool.poll_and_retire()?);
        pool.wake(&slumber.chunks, || pool.restore(&slumber.data))?;
        change.outcome = Sleep::Awake;
        drop(change);
        self.tell_watcher(|it| it.after_resume());
        log!(debug, "resume");
        Ok(())
    }
}

impl<'a> SleepChange<'a> {
    /// Holds new work back, and waits until all that is under way has its fence.
    fn begin(pool: &'a SharedPool, mut state: MutexGuard<'a, PoolState>) -> Self {
        let outcome = std::mem::replace(&mut state.sleep, Sleep::Changing);
        while state.has_claims() && sync::is_on(Safeguard::Pause) {
            state = pool.wait_for_change(state);
        }
        Self { pool, outcome }
    }
}

impl Drop for SleepChange<'_> {
    fn drop(&mut self) {
        self.pool.lock().sleep = std::mem::take(&mut self.outcome);
        self.pool.announce_change();
    }
}

impl SharedPool {
    /// Takes the lock at a moment when no pause or resume is under way.
    fn lock_unchanging(&self) -> MutexGuard<'_, PoolState> {
        let mut state = self.lock();
        while state.sleep.is_changing() {
            state = self.wait_for_change(state);
        }
        state
    }

    /// The same, unless the pool is paused.
    pub(super) fn lock_awake(&self) -> Result<MutexGuard<'_, PoolState>> {
        Some(self.lock_unchanging()).filter(|state| state.sleep.is_awake()).ok_or(Error::Paused)
    }

    fn save(&self, run: Range<u64>) -> Result<(u64, Vec<u8>)> {
        let (mut data, len) = (Vec::new(), (run.end - run.start) as usize);
        data.try_reserve_exact(len).map_err(|error| Error::Driver {
            call: "saving live buffers on the host",
            code: crate::hip_code::OUT_OF_MEMORY,
            message: error.to_string(),
        })?;
        data.resize(len, 0);
        // SAFETY: the buffers are live and mapped, all work has ended, and frees wait for the pause.
        unsafe { self.memory().copy_to_host(&mut data, run.start) }?;
        Ok((run.start, data))
    }

    /// Copies back the saved data of the buffers that are still live.
    fn restore(&self, saved: &[(u64, Vec<u8>)]) -> Result<()> {
        let live = self.lock().movable_bytes(false);
        for (address, data) in saved {
            let run = *address..address + data.len() as u64;
            for buffers in live.overlapping(&run) {
                let (start, end) = (buffers.start.max(run.start), buffers.end.min(run.end));
                let part = &data[(start - address) as usize..(end - address) as usize];
                // SAFETY: the buffers are live and mapped, and no work or free can name them yet.
                unsafe { self.memory().copy_from_host(start, part) }?;
            }
        }
        Ok(())
    }
}

impl PoolState {
    fn has_claims(&self) -> bool {
        self.backings.has_claims() || self.arena.has_visitors()
    }

    /// Neighbouring buffers are copied as one, but no copy leaves its reservation.
    fn runs_to_save(&self, live_data: LiveData) -> Vec<Range<u64>> {
        let mut runs = Vec::new();
        for mut bytes in self.movable_bytes(live_data == LiveData::Discard) {
            while !bytes.is_empty() {
                let home =
                    self.addresses.reservation_at(bytes.start).expect("a buffer is reserved");
                let end = bytes.end.min(home.end);
                runs.push(bytes.start..end);
                bytes.start = end;
            }
        }
        runs
    }

    /// If the pool is paused, its resume will take only the memory of live buffers.
    pub(super) fn forget_idle_slumber(&mut self) {
        let mut sleep = std::mem::take(&mut self.sleep);
        if let Sleep::Paused(slumber) = &mut sleep {
            slumber.chunks.retain(|memo| self.is_needed(memo));
        }
        self.sleep = sleep;
    }
}
