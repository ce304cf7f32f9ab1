//! PyTorch's memory snapshot: its allocator's segments at the end, and a history of each device.

mod fields;
mod labels;
mod segments;

use std::collections::HashSet;
use std::ops::Range;

use self::fields::Fields;
use self::labels::Labels;
use self::segments::Segments;
use super::history::{History, NewBuffer};
use super::pickle::{ObjectId, Pickle};
use super::{Parsed, choose_device};
use crate::recording::{Original, Recording};

const HOW_TO_RECORD: &str = "call torch.cuda.memory._record_memory_history() before the work, and torch.cuda.memory._dump_snapshot(file) after it";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Alloc,
    Free,
    /// The allocator gets memory from the driver, or gives it back.
    Reserve,
    Release,
}

struct Entry {
    action: Action,
    bytes: Range<u64>,
    record: ObjectId,
}

pub(super) fn read(bytes: &[u8], device: Option<u32>) -> Parsed<Recording> {
    let fields = Fields::new(Pickle::parse(bytes)?);
    let histories = fields.items(fields.find(fields.root(), "device_traces"))?;
    let mut counts = Vec::new();
    for (device, &history) in (0..).zip(histories) {
        let is_alloc = |&&record: &&ObjectId| fields.text(record, "action") == b"alloc";
        counts.push((device, fields.items(Some(history))?.iter().filter(is_alloc).count()));
    }
    counts.retain(|&(_, count)| count > 0);
    if counts.is_empty() {
        return Err(format!(
            "this pickle has no history of PyTorch's allocations; {HOW_TO_RECORD}"
        ));
    }
    let device = choose_device(&counts, device)?;
    let entries = entries(&fields, histories[device as usize])?;

    let mut segments = Segments::at_start(&fields, device, &entries)?;
    let (mut history, mut labels, mut streams) =
        (History::default(), Labels::default(), HashSet::new());
    for Entry { action, bytes, record } in entries {
        match action {
            Action::Alloc => {
                let (size, label) = (bytes.end - bytes.start, labels.of(&fields, record)?);
                let buffer = NewBuffer { address: bytes.start, size, id: None, label };
                history
                    .alloc(history.end(), buffer)
                    .map_err(|it| format!("{it}; {HOW_TO_RECORD}"))?;
                streams.insert(fields.number(record, "stream").ok());
                segments.note_alloc(&bytes);
            }
            Action::Free => {
                history.free(history.end(), bytes.start, None)?;
            }
            Action::Reserve => segments.reserve(bytes),
            Action::Release => segments.release(bytes),
        }
    }
    history.note_streams(streams.len());
    let recording = history.finish()?;
    // Below the peak, it tells only that the buffers lay on older ones' memory.
    let bytes =
        Some(segments.peak_bytes()).filter(|&it| it >= recording.serial_peak_bytes().max(1));
    let original = bytes.map(|bytes| Original { allocator: "PyTorch", bytes });
    Ok(Recording { original, ..recording })
}

/// The entries that bear on memory, none of them empty.
fn entries(fields: &Fields, history: ObjectId) -> Parsed<Vec<Entry>> {
    let records = fields.items(Some(history))?;
    // Other streams may use a buffer until its free has completed. A user can leave that entry out.
    let completes = records.iter().any(|&it| fields.text(it, "action") == b"free_completed");
    let mut entries = Vec::new();
    for &record in records {
        let action = match fields.text(record, "action") {
            b"alloc" => Action::Alloc,
            b"free_completed" => Action::Free,
            b"free_requested" if !completes => Action::Free,
            b"segment_alloc" | b"segment_map" => Action::Reserve,
            b"segment_free" | b"segment_unmap" => Action::Release,
            _ => continue,
        };
        entries.push(Entry { action, bytes: fields.bytes(record, "addr", "size")?, record });
    }
    entries.retain(|entry| !entry.bytes.is_empty());
    Ok(entries)
}
