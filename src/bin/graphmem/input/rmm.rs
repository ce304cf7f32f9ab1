//! The log of the RAPIDS Memory Manager.

use std::collections::HashSet;

use super::history::{History, NewBuffer};
use super::{Parsed, quote};
use crate::recording::Recording;

const HEADER: [&str; 6] = ["Thread", "Time", "Action", "Pointer", "Size", "Stream"];

/// The separator, if the first line is RMM's header. A spreadsheet may have changed it.
fn delimiter(text: &str) -> Option<u8> {
    let line = text.lines().find(|line| !line.trim().is_empty())?;
    let is_header = |&delimiter: &u8| {
        let first = reader(line, delimiter).into_records().next();
        first.is_some_and(|record| record.is_ok_and(|record| is_header(&record)))
    };
    b",;\t".iter().copied().find(is_header)
}

fn is_header(record: &csv::StringRecord) -> bool {
    let names = record.iter().filter(|name| !name.is_empty());
    names.map(str::to_lowercase).eq(HEADER.map(str::to_lowercase))
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter);
    builder.from_reader(text.as_bytes())
}

pub(super) fn starts(text: &str) -> bool {
    delimiter(text).is_some()
}

pub(super) fn read(text: &str) -> Parsed<Recording> {
    let (mut history, mut streams) = (History::default(), HashSet::new());
    for record in reader(text, delimiter(text).unwrap_or(b',')).into_records() {
        let record = record.map_err(|error| error.to_string())?;
        if record.iter().all(str::is_empty) || is_header(&record) {
            continue;
        }
        let line = record.position().map_or(0, csv::Position::line);
        add_row(&mut history, &record).map_err(|cause| format!("line {line}: {cause}"))?;
        streams.insert(record[5].to_owned());
    }
    history.note_streams(streams.len());
    let recording = history.finish()?;
    if recording.buffers.is_empty() {
        return Err("this log of RMM's has no allocation; call rmm.enable_logging() before the work, and rmm.disable_logging() after it to flush the log".to_owned());
    }
    Ok(recording)
}

fn add_row(history: &mut History, record: &csv::StringRecord) -> Parsed<()> {
    if record.len() < HEADER.len() {
        return Err("the row is cut short; remove it, or record again and call rmm.disable_logging() to flush the log".to_owned());
    }
    if record.iter().skip(HEADER.len()).any(|field| !field.is_empty()) {
        return Err(
            "the row has more fields than the header; give the log as RMM wrote it".to_owned()
        );
    }
    let (action, pointer, size) = (&record[2], &record[3], &record[4]);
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
