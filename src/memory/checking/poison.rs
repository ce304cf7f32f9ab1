//! Writing poison, and naming the buffer at fault when some has changed.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::backend::VirtualMemory;
use crate::memory::Bounds;
use crate::{Error, Result};

/// Each aligned word of a guard or a freed buffer.
pub(crate) const POISON: u32 = 0x7FFB_7FFB;

/// The most bytes in one copy.
const COPY_BYTES: u64 = 4 << 20;

/// A buffer, as a finding names it.
#[derive(Clone)]
pub(super) struct Suspect {
    pub(super) bounds: Bounds,
    pub(super) label: Option<Arc<str>>,
    /// How many buffers its graph has before it, if it is a graph's.
    pub(super) number: Option<usize>,
}

/// Enough for a copy that starts at any byte of a word.
static POISON_BYTES: LazyLock<Vec<u8>> =
    LazyLock::new(|| POISON.to_le_bytes().repeat(COPY_BYTES as usize / 4 + 1));

/// The start of each copy for `bytes`, with its poison.
fn copies(bytes: &Range<u64>) -> impl Iterator<Item = (u64, &'static [u8])> {
    bytes.clone().step_by(COPY_BYTES as usize).map(|start| {
        let len = COPY_BYTES.min(bytes.end - start) as usize;
        (start, &POISON_BYTES[start as usize % 4..][..len])
    })
}

/// # Safety
///
/// The bytes lie in one reservation, and stay mapped during the call. No sound work uses them.
pub(super) unsafe fn write(memory: &dyn VirtualMemory, bytes: &Range<u64>) -> Result<()> {
    // SAFETY: the caller's promise.
    copies(bytes).try_for_each(|(start, poison)| unsafe { memory.copy_from_host(start, poison) })
}

/// From the first of these bytes that is not poison to the last.
///
/// # Safety
///
/// As for [`write`].
pub(super) unsafe fn find_damage(
    memory: &dyn VirtualMemory,
    bytes: &Range<u64>,
) -> Result<Option<Range<u64>>> {
    let (mut damage, mut found): (Option<Range<u64>>, _) = (None, Vec::new());
    for (start, poison) in copies(bytes) {
        found.resize(poison.len(), 0);
        // SAFETY: the caller's promise.
        unsafe { memory.copy_to_host(&mut found, start) }?;
        if found == poison {
            continue;
        }
        for offset in (0..found.len()).filter(|&at| found[at] != poison[at]) {
            let address = start + offset as u64;
            damage.get_or_insert(address..address).end = address + 1;
        }
    }
    Ok(damage)
}

impl Suspect {
    /// How many sound bytes lie between the buffer and the damage.
    pub(super) fn distance_to(&self, damage: &Range<u64>) -> u64 {
        let bytes = self.bounds.bytes();
        damage.start.saturating_sub(bytes.end).max(bytes.start.saturating_sub(damage.end))
    }

    /// The error for damage to one of its guards, or to the buffer itself once it was freed.
    pub(super) fn finding(&self, damage: &Range<u64>) -> Error {
        let Bounds { start, size } = self.bounds;
        let offset = |address: u64| address as i64 - start as i64;
        let (first, last) = (offset(damage.start), offset(damage.end - 1));
        let (kind, when) = if first < 0 {
            ("underrun", "before the start of")
        } else if first as u64 >= size {
            ("overrun", "past the end of")
        } else {
            ("use after free", "after the free of")
        };
        let finding = format!("{kind}: bytes {first} to {last} were written, {when} {self}");
        Error::Corrupted { address: start, finding }
    }
}

impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(label) = &self.label {
            write!(f, "{label:?}, ")?;
        }
        write!(f, "the {}-byte buffer at {:#x}", self.bounds.size, self.bounds.start)?;
        match self.number {
            Some(number) => write!(f, " (number {number} of its graph)"),
            None => Ok(()),
        }
    }
}
