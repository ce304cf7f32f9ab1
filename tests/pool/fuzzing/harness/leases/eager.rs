//! Eager buffers, exports and pauses, among the other calls.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use graphmem::{Error, Result};

use super::{Faults, MOST_OF_A_KIND, PEER, Run};
use crate::harness::sim::{self, CALLER, Frame, PAGE, bytes_of, queue, request};
use crate::pool::{EagerRequest, ExportedMemory, LiveData};

const MOST_PAGES: usize = 20;

/// A buffer keeps at most this many pages that it does not touch.
const MOST_PAGES_AROUND: u64 = 30;

pub(super) struct Exported {
    memory: ExportedMemory,
    bytes: Range<u64>,
    frames: Option<Vec<Frame>>,
}

impl Run<'_> {
    pub(super) fn eager_step(&mut self) -> Result<()> {
        let stream = self.choices.below(CALLER + 1);
        match (self.choices.below(16), self.choices.index(self.eager.len())) {
            (0..6, Some(index)) => self.free_eager(index, stream),
            (6, Some(index)) => {
                let buffer = &self.eager[index];
                assert_eq!(self.sim.read_eager(buffer, stream)?, Some(buffer.tag));
                Ok(())
            }
            (7, _) => self.export(),
            (8, _) => self.pause_and_resume(),
            _ if self.eager.len() < MOST_OF_A_KIND => self.allocate(stream),
            _ => self.free_eager(0, stream),
        }
    }

    /// What eager buffers and exports keep, beyond what the model of the graphs knows.
    pub(super) fn also_kept(&self) -> RangeInclusive<u64> {
        let pages =
            self.eager.iter().flat_map(|it| it.bytes.start / PAGE..it.bytes.end.div_ceil(PAGE));
        let touched = pages.collect::<BTreeSet<_>>().len() as u64 * PAGE;
        let exported: u64 = self.exports.iter().map(|it| it.memory.piece.chunk_size).sum();
        touched..=touched + self.eager.len() as u64 * MOST_PAGES_AROUND * PAGE + exported
    }

    fn allocate(&mut self, stream: usize) -> Result<()> {
        let most_pages = if self.choices.one_in(4) { MOST_PAGES } else { 3 };
        let request = EagerRequest {
            is_private: self.choices.one_in(8),
            peers: if self.choices.one_in(16) { vec![PEER] } else { Vec::new() },
            needs_one_mapping: self.needs_one_mapping,
            alignment: if self.choices.one_in(8) { PAGE / 2 } else { 0 },
            ..request(self.choices.size(PAGE, most_pages))
        };
        let buffer = match self.sim.allocate_with(request.clone(), stream) {
            Err(Error::OutOfMemory { .. }) if !self.was_struck() => {
                let kept = self.model.kept(&self.sim, None, |_| false) + self.also_kept().end();
                let device = self.sim.device();
                let room = device.budget.min(device.capacity).saturating_sub(kept);
                assert!(request.size.next_multiple_of(PAGE) > room, "it would have fitted");
                return Ok(());
            }
            outcome => outcome?,
        };
        let (device, last) = (self.sim.device(), buffer.bytes.end - 1);
        let frames = device.frames(&buffer.bytes).expect("it is mapped");
        let is_whole = frames.iter().all(|frame| frame.0 == frames[0].0);
        assert!(is_whole || !(request.is_private || request.needs_one_mapping));
        assert!(request.peers.iter().all(|&peer| device.has_access(last, peer)));
        self.eager.push(buffer);
        Ok(())
    }

    fn free_eager(&mut self, index: usize, stream: usize) -> Result<()> {
        self.sim.release(&self.eager[index], stream)?;
        assert!(self.sim.release(&self.eager.remove(index), stream).is_err());
        Ok(())
    }

    fn export(&mut self) -> Result<()> {
        if let Some(index) =
            self.choices.index(self.exports.len()).filter(|_| self.choices.one_in(2))
        {
            self.exports.remove(index);
            return Ok(());
        }
        let outputs = self.model.live.values().map(|live| bytes_of(live.buffer));
        let all = outputs.chain(self.eager.iter().map(|it| it.bytes.clone()));
        let Some(bytes) = self.choices.pick(all) else { return Ok(()) };
        let memory = match self.sim.pool.keep_for_export(bytes.start) {
            Err(Error::Invalid { what: "export", .. }) => return Ok(()),
            outcome => outcome?,
        };
        let frames = self.sim.device().frames(&bytes);
        let (chunk, page) = frames.as_ref().expect("it is mapped")[0];
        let offset = page as u64 * PAGE + bytes.start % PAGE;
        assert_eq!((memory.piece.chunk.0, memory.piece.bytes.start), (chunk, offset));
        self.exports.push(Exported { memory, bytes, frames });
        Ok(())
    }

    fn pause_and_resume(&mut self) -> Result<()> {
        let has_fixed_memory = !(self.model.anchors.is_empty() && self.exports.is_empty());
        let discards = !has_fixed_memory && self.choices.one_in(4);
        let paused =
            self.sim.pool.pause(if discards { LiveData::Discard } else { LiveData::Save })?;
        assert_eq!(paused.kept, self.sim.device().physical());
        assert!(paused.kept == 0 || has_fixed_memory || self.was_struck());
        if discards {
            // New memory has the tag zero.
            self.eager.iter_mut().for_each(|buffer| buffer.tag = 0);
            self.model.live.values_mut().for_each(|live| live.tag = 0);
        }
        for _ in 0..self.choices.below(4) {
            if let Err(error) = self.paused_step() {
                assert!(self.was_struck(), "{error}");
            }
            self.sim.validate();
        }
        if let Err(error) = self.sim.pool.resume() {
            let has_budget = self.sim.device().budget != u64::MAX;
            assert!(self.was_struck() || has_budget, "{error}");
            assert_eq!(self.sim.allocate(1, 0).map(drop), Err(Error::Paused));
            *self.faults.lock().unwrap() = Faults::default();
            (self.sim.device().budget, self.threshold) = (u64::MAX, u64::MAX);
            self.sim.pool.set_options(sim::options())?;
            self.sim.pool.resume().expect("a retry succeeds");
        }
        Ok(())
    }

    fn paused_step(&mut self) -> Result<()> {
        let output = self.choices.pick(self.model.live.keys().copied());
        match (self.choices.below(8), self.choices.index(self.eager.len()), output) {
            (0, Some(index), _) => self.free_eager(index, 0)?,
            (1, _, Some(address)) => {
                self.sim.pool.free(queue(1), address)?;
                self.model.live.remove(&address);
            }
            (2, ..) => self.sim.pool.trim()?,
            (3, ..) => self.destroy(),
            (4, ..) => self.build()?,
            (5, ..) => self.exports.clear(),
            (6, ..) => self.configure()?,
            _ => {
                for exec in &self.execs {
                    assert_eq!(self.sim.launch(&exec.backing, 0), Err(Error::Paused));
                }
            }
        }
        Ok(())
    }

    pub(super) fn check_eager(&self) {
        for buffer in &self.eager {
            assert_eq!(self.sim.pool.live_bytes(buffer.bytes.start), Ok(buffer.bytes.clone()));
            assert!(self.sim.is_intact(buffer), "an eager buffer lost its data");
        }
        for export in &self.exports {
            assert_eq!(self.sim.device().frames(&export.bytes), export.frames, "an export moved");
        }
    }
}
