//! Buffer lifetimes, read from CSV.
//!
//! A trace has the columns `id,lower,upper,size`: a buffer of `size` bytes is live from step
//! `lower` up to, not including, step `upper`.
//!
//! ```
//! use graphmem::{plan::Policy, trace::Trace};
//!
//! let trace = Trace::read("id,lower,upper,size\na,0,2,4096\nb,2,3,1024\n".as_bytes())?;
//! assert_eq!(trace.peak_live_bytes(), 4096);
//! let (plan, _buffers) = trace.plan(4096, Policy::Packed)?;
//! assert_eq!(plan.layout()?.footprint_bytes(), 4096);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod error;
mod header;
mod number;
mod records;
mod table;
mod text;

use std::io::Read;

use crate::plan::{self, AddressCounter, Buffer, Plan, Policy};
pub use error::Error;

/// One buffer of a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// Its name, unique in the trace.
    pub id: String,
    /// The first step at which it is live.
    pub lower: u64,
    /// The first step at which it is no longer live; above `lower`.
    pub upper: u64,
    /// Its size in bytes; never zero.
    pub size: u64,
    /// Its address is a multiple of this: a power of two, and at least 512.
    pub alignment: u64,
}

/// What happens to the buffer of a row, given by its index in [`Trace::rows`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The buffer is allocated.
    Alloc(usize),
    /// The buffer is freed.
    Free(usize),
}

/// The lifetimes of a program's buffers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    rows: Vec<Row>,
}

impl Trace {
    /// Reads a trace as people and spreadsheets save it. Rows of size 0 are skipped, and anything
    /// ambiguous is an error that names its line.
    pub fn read(mut input: impl Read) -> Result<Trace, Error> {
        let mut bytes = Vec::new();
        input.read_to_end(&mut bytes)?;
        Ok(Trace { rows: table::read(&text::decode(&bytes))? })
    }

    /// The buffers, in the order of the file.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// Every alloc and free, in order of time. At one step frees come first, and otherwise the
    /// order of the file holds.
    pub fn events(&self) -> Vec<Event> {
        let rows = self.rows.iter().enumerate();
        let timed =
            rows.flat_map(|(index, row)| [(row.lower, true, index), (row.upper, false, index)]);
        let mut timed: Vec<_> = timed.collect();
        timed.sort_unstable();
        let event = |(_, is_alloc, row)| {
            if is_alloc { Event::Alloc(row) } else { Event::Free(row) }
        };
        timed.into_iter().map(event).collect()
    }

    /// The most bytes that are live at one step. A trace is a chain, so this is also its
    /// [`Plan::peak`].
    pub fn peak_live_bytes(&self) -> u64 {
        // Reading has checked that all the sizes together fit.
        let (mut live, mut peak) = (0, 0);
        for event in self.events() {
            match event {
                Event::Alloc(row) => live += self.rows[row].size,
                Event::Free(row) => live -= self.rows[row].size,
            }
            peak = live.max(peak);
        }
        peak
    }

    /// The trace as a chain of alloc and free nodes, built with no look-ahead on addresses from an
    /// [`AddressCounter`], and the buffer of each row.
    pub fn plan(&self, page_size: u64, policy: Policy) -> Result<(Plan, Vec<Buffer>), plan::Error> {
        let mut plan = Plan::new(page_size, policy)?;
        let mut addresses = AddressCounter::new(page_size);
        let mut buffers: Vec<Option<Buffer>> = vec![None; self.rows.len()];
        let mut last = None;
        for event in self.events() {
            last = Some(match event {
                Event::Alloc(row) => {
                    let reserve = |bytes| addresses.reserve(bytes);
                    let Row { size, alignment, .. } = self.rows[row];
                    let buffer =
                        plan.add_aligned_alloc(last.as_slice(), size, alignment, reserve)?;
                    buffers[row].insert(buffer).node
                }
                Event::Free(row) => {
                    let buffer = buffers[row].expect("a row's lower is below its upper");
                    plan.add_free(last.as_slice(), buffer.node)?
                }
            });
        }
        Ok((plan, buffers.into_iter().flatten().collect()))
    }
}
