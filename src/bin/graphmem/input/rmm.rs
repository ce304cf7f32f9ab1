//! The log of the RAPIDS Memory Manager.

use std::collections::HashSet;

use csv::StringRecord;

use super::history::{History, NewBuffer};
use super::{Parsed, quote};
use crate::recording::Recording;

const MOST_TITLE_LINES: usize = 20;

/// A log's first line. A spreadsheet or pandas may have changed its separator, and its columns' places.
struct Header {
    delimiter: u8,
    names: StringRecord,
    /// Those of the action, the pointer, the size and the stream.
    columns: [usize; 4],
}

impl Header {
    /// With how many lines stand above it, blank ones aside.
    fn find(text: &str) -> Option<(Self, usize)> {
        let lines = text.lines().filter(|line| !line.trim().is_empty()).take(MOST_TITLE_LINES);
        let read = |line| b",;\t".iter().find_map(|&delimiter| Self::read(line, delimiter));
        lines.zip(0..).find_map(|(line, above)| Some((read(line)?, above)))
    }

    fn read(line: &str, delimiter: u8) -> Option<Self> {
        let names = reader(line, delimiter).into_records().next()?.ok()?;
        let column = |name| names.iter().position(|it| it.eq_ignore_ascii_case(name));
        // A trace may have any other columns beside its own.
        if column("upper").or(column("end")).is_some() {
            return None;
        }
        let columns = [column("action")?, column("pointer")?, column("size")?, column("stream")?];
        Some(Self { delimiter, names, columns })
    }

    fn fields<'r>(&self, row: &'r StringRecord) -> Parsed<[&'r str; 4]> {
        if row.iter().skip(self.names.len()).any(|field| !field.is_empty()) {
            return Err(
                "the row has more fields than the header; give the log as RMM wrote it".to_owned()
            );
        }
        if self.columns.iter().any(|&column| column >= row.len()) {
            return Err("the row is cut short; remove it, or record again and call rmm.disable_logging() to flush the log".to_owned());
        }
        Ok(self.columns.map(|column| &row[column]))
    }
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter);
    builder.from_reader(text.as_bytes())
}

pub(super) fn starts(text: &str) -> bool {
    Header::find(text).is_some()
}

pub(super) fn read(text: &str) -> Parsed<Recording> {
    let Some((header, 0)) = Header::find(text) else {
        return Err("this log of RMM's has lines above its header; remove them".to_owned());
    };
    let (mut history, mut streams) = (History::default(), HashSet::new());
    for row in reader(text, header.delimiter).into_records() {
        let row = row.map_err(|error| error.to_string())?;
        if row.iter().all(str::is_empty) || row == header.names {
            continue;
        }
        let on_line = |cause| format!("line {}: {cause}", row.position().map_or(0, |it| it.line()));
        let [action, pointer, size, stream] = header.fields(&row).map_err(on_line)?;
        add_row(&mut history, action, pointer, size).map_err(on_line)?;
        streams.insert(stream.to_owned());
    }
    history.note_streams(streams.len());
    let recording = history.finish()?;
    if recording.buffers.is_empty() {
        return Err("this log of RMM's has no allocation; call rmm.enable_logging() before the work, and rmm.disable_logging() after it to flush the log".to_owned());
    }
    Ok(recording)
}

fn add_row(history: &mut History, action: &str, pointer: &str, size: &str) -> Parsed<()> {
    // C's way to print null, for an allocation of no bytes.
    if action == "allocate failure" || pointer == "(nil)" {
        return Ok(());
    }
    let address = pointer.strip_prefix("0x").and_then(|it| u64::from_str_radix(it, 16).ok());
    let address = address.ok_or_else(|| format!("{} is not a pointer", quote(pointer)))?;
    let size: u64 =
        size.parse().map_err(|_| format!("{} is not a size in plain digits", quote(size)))?;
    match action {
        "allocate" | "free" if size == 0 => Ok(()),
        "allocate" => {
            let buffer = NewBuffer { address, size, id: None, label: None };
            history.alloc(history.end(), buffer).map(drop)
        }
        "free" => history.free(history.end(), address, None).map(drop),
        _ => Err(format!("{} is not one of RMM's actions", quote(action))),
    }
}
