//! What a check has taken from the device, so that it all goes back whatever the check finds.
//!
//! It learns that work has ended from host functions alone, since the events are under test.

use std::ops::Range;

use super::gate::Gate;
use super::{CheckRig, GraphPoolOptions, require};
use crate::Result;
use crate::backend::{Access, RawChunk, RawEvent, RawStream, VirtualMemory};

const WORD: u64 = size_of::<u64>() as u64;

#[derive(Clone, Copy)]
pub(super) struct SizedChunk {
    raw: RawChunk,
    size: u64,
}

pub(super) struct Bench<'a> {
    pub(super) memory: &'a dyn VirtualMemory,
    pub(super) options: GraphPoolOptions,
    pub(super) rig: &'a dyn CheckRig,
    reservations: Vec<Range<u64>>,
    chunks: Vec<SizedChunk>,
    mappings: Vec<Range<u64>>,
    events: Vec<RawEvent>,
    gates: Vec<Gate>,
    /// A runtime may hold work back until an event is recorded after it. This one serves for that.
    nudge: Option<RawEvent>,
    /// A stream has failed to finish, so nothing can be given back.
    is_stuck: bool,
    /// The host's end of each copy. It is freed only once the streams are known to be idle.
    words: Vec<*mut u64>,
}

impl<'a> Bench<'a> {
    pub(super) fn new(
        memory: &'a dyn VirtualMemory,
        options: GraphPoolOptions,
        rig: &'a dyn CheckRig,
    ) -> Self {
        let (reservations, chunks, mappings, events, gates, words) = Default::default();
        let (nudge, is_stuck) = (None, false);
        Self {
            memory,
            options,
            rig,
            reservations,
            chunks,
            mappings,
            events,
            gates,
            nudge,
            is_stuck,
            words,
        }
    }

    pub(super) fn reserve(&mut self, size: u64) -> Result<u64> {
        let base = self.memory.reserve(size)?;
        let range = base..base.saturating_add(size);
        let overlaps = |other: &Range<u64>| other.start < range.end && range.start < other.end;
        require(!self.reservations.iter().any(overlaps), "reservations do not overlap")?;
        self.reservations.push(range);
        let is_aligned = base != 0 && base.is_multiple_of(self.memory.page_size());
        require(
            is_aligned,
            "`reserve` gives a base that is a multiple of the page size, and not 0",
        )?;
        Ok(base)
    }

    pub(super) fn create(&mut self, size: u64) -> Result<SizedChunk> {
        let chunk = SizedChunk { raw: self.memory.create(size)?, size };
        self.chunks.push(chunk);
        Ok(chunk)
    }

    /// Maps the chunks side by side, and grants them in one call.
    pub(super) fn map(&mut self, start: u64, chunks: &[SizedChunk]) -> Result<()> {
        let mut end = start;
        for chunk in chunks {
            // SAFETY: the checks map only unmapped parts of their own reservations.
            unsafe { self.memory.map(end, chunk.size, chunk.raw) }?;
            self.mappings.push(end..end + chunk.size);
            end += chunk.size;
        }
        let home = self.reservations.iter().find(|range| range.contains(&start));
        let access = Access::new(home.expect("it was reserved here").start, start..end, &[]);
        // SAFETY: those are whole, adjacent mappings.
        unsafe { self.memory.set_access(&access) }
    }

    pub(super) fn unmap(&mut self, start: u64) -> Result<()> {
        let index = self.mappings.iter().position(|range| range.start == start);
        let index = index.expect("it was mapped here");
        // SAFETY: it is one mapping, and each copy has been waited for.
        unsafe { self.memory.unmap(start, self.mappings[index].end - start) }?;
        self.mappings.remove(index);
        Ok(())
    }

    pub(super) fn create_event(&mut self) -> Result<RawEvent> {
        let event = self.memory.create_event()?;
        self.events.push(event);
        Ok(event)
    }

    /// Holds a stream up until the gate is opened, or the bench is cleared.
    pub(super) fn hold(&mut self, stream: RawStream) -> Result<Gate> {
        let gate = Gate::enqueue(self.rig, stream)?;
        self.gates.push(gate.clone());
        Ok(gate)
    }

    pub(super) fn write(&mut self, address: u64, value: u64) -> Result<()> {
        let word = self.new_word(value);
        self.copy(address, word.expose_provenance() as u64)
    }

    pub(super) fn read(&mut self, address: u64) -> Result<u64> {
        let word = self.new_word(0);
        self.copy(word.expose_provenance() as u64, address)?;
        // SAFETY: the word is ours, and the copy is over.
        Ok(unsafe { word.read() })
    }

    fn new_word(&mut self, value: u64) -> *mut u64 {
        let word = Box::into_raw(Box::new(value));
        self.words.push(word);
        word
    }

    fn copy(&mut self, to: u64, from: u64) -> Result<()> {
        let [stream, _] = self.rig.streams();
        self.enqueue_copy(stream, to, from)?;
        self.finish(stream)
    }

    /// Each address is that of a word from [`Self::new_word`], or lies in a mapping.
    pub(super) fn enqueue_copy(&self, stream: RawStream, to: u64, from: u64) -> Result<()> {
        // SAFETY: neither a word nor a mapping goes before the streams are seen to be idle.
        unsafe { self.rig.copy(stream, to, from, WORD) }
    }

    fn finish(&mut self, stream: RawStream) -> Result<()> {
        self.finish_or_break(stream, "a stream runs its work once an event is recorded after it")
    }

    /// Waits for the stream. If it does not end in time, that breaks `rule`.
    pub(super) fn finish_or_break(&mut self, stream: RawStream, rule: &str) -> Result<()> {
        let nudge = match self.nudge {
            Some(event) => event,
            None => self.create_event()?,
        };
        self.nudge = Some(nudge);
        let end = Gate::enqueue_open(self.rig, stream)?;
        // SAFETY: the bench keeps the event, and the rig the stream.
        unsafe { self.memory.record_event(nudge, stream) }?;
        self.is_stuck = !end.ends_in_time();
        require(!self.is_stuck, rule)
    }

    /// Gives everything back, and reports the first failure. Under unfinished work it leaks instead.
    pub(super) fn clear(mut self) -> Result<()> {
        for gate in &self.gates {
            gate.open();
        }
        if self.is_stuck {
            return Ok(());
        }
        for stream in self.rig.streams() {
            self.finish(stream)?;
        }
        for &word in &self.words {
            // SAFETY: it came from a box, and no copy is left that uses it.
            drop(unsafe { Box::from_raw(word) });
        }
        let (memory, size) = (self.memory, |range: &Range<u64>| range.end - range.start);
        for &event in &self.events {
            // SAFETY: nothing uses it afterwards.
            unsafe { memory.destroy_event(event) }?;
        }
        for mapping in &self.mappings {
            // SAFETY: it is one mapping, and the streams are idle.
            unsafe { memory.unmap(mapping.start, size(mapping)) }?;
        }
        for chunk in &self.chunks {
            // SAFETY: no mapping is left.
            unsafe { memory.release(chunk.raw, chunk.size) }?;
        }
        for reservation in &self.reservations {
            // SAFETY: as above.
            unsafe { memory.unreserve(reservation.start, size(reservation)) }?;
        }
        Ok(())
    }
}
