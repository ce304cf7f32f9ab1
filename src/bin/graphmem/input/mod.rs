//! Telling which kind of file the user has given, and reading it. The fuzzer includes this.

mod dot;
#[cfg(test)]
mod fuzzing;
mod history;
mod pickle;
mod rmm;
mod snapshot;

use std::io::Read;

use graphmem::trace::{self, Trace};

use crate::recording::Recording;

/// Why a file cannot be read, and what to do about it.
type Parsed<T> = Result<T, String>;

/// Enough to tell a file's kind, so that a wrong one is refused unread.
const START_BYTES: u64 = 1 << 20;

const KINDS: &str = "graphmem also reads PyTorch's memory snapshot (torch.cuda.memory._dump_snapshot), a verbose cudaGraphDebugDotPrint, and RMM's log (rmm.enable_logging)";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Trace,
    Snapshot,
    Dot,
    RmmLog,
}

impl Kind {
    fn of(start: &[u8]) -> Parsed<Self> {
        match start {
            [0x80, 2..=5, ..] => return Ok(Self::Snapshot),
            [b'(', b'd', b'p', b'0', ..] | [b'}', b'q', 0, ..] => {
                return Err("it is a pickle of protocol 0 or 1; save it with Python's default, as torch.cuda.memory._dump_snapshot does".to_owned());
            }
            [0x1f, 0x8b, ..] => return Err("it is compressed; unpack it with gunzip".to_owned()),
            [b'P', b'K', 3, 4, ..] => {
                return Err(format!(
                    "it is a zip archive, as torch.save and spreadsheets write. Unpack it, or save a trace as CSV; {KINDS}"
                ));
            }
            _ => {}
        }
        let text = text_of(start);
        Ok(if dot::starts(&text) {
            Self::Dot
        } else if rmm::starts(&text) {
            Self::RmmLog
        } else {
            Self::Trace
        })
    }

    fn most_bytes(self) -> u64 {
        // Its parser takes several times the text's size.
        if self == Self::Dot { 256 << 20 } else { 2 << 30 }
    }
}

fn text_of(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Reads any kind of file. `size` is given if it is known, and `device` if the user has chosen one.
pub(crate) fn read(
    mut input: impl Read,
    size: Option<u64>,
    device: Option<u32>,
) -> Parsed<Recording> {
    let mut bytes = Vec::new();
    let mut read_up_to = |bytes: &mut Vec<u8>, total: u64| {
        let read = input.by_ref().take(total - bytes.len() as u64).read_to_end(bytes);
        read.map_err(|error| format!("cannot read it: {error}"))
    };
    read_up_to(&mut bytes, START_BYTES)?;
    let kind = Kind::of(&bytes)?;
    if kind == Kind::Trace
        && let Err(error @ trace::Error::Malformed { line: 1, .. }) = Trace::read(&*bytes)
    {
        return Err(format!("{error}. {KINDS}"));
    }
    if device.is_some() && matches!(kind, Kind::Trace | Kind::RmmLog) {
        return Err("this kind of file names no devices; leave --device out".to_owned());
    }
    let most = kind.most_bytes();
    if size.is_none_or(|size| size <= most) {
        bytes.reserve_exact(size.unwrap_or(0).saturating_sub(bytes.len() as u64) as usize);
        read_up_to(&mut bytes, most + 1)?;
    }
    if size.unwrap_or(0).max(bytes.len() as u64) > most {
        let mib = most >> 20;
        return Err(format!(
            "it is over the limit of {mib} MiB for its kind; record a shorter run"
        ));
    }
    match kind {
        Kind::Trace => Ok(Recording::from(&Trace::read(&*bytes).map_err(|it| it.to_string())?)),
        Kind::Snapshot => snapshot::read(&bytes, device),
        Kind::Dot => dot::read(&text_of(&bytes), device),
        Kind::RmmLog => rmm::read(&text_of(&bytes)),
    }
}

/// The device to read, of those that have buffers, each with how many. There is at least one.
fn choose_device(counts: &[(u32, usize)], chosen: Option<u32>) -> Parsed<u32> {
    let describe = |(device, count): &(u32, usize)| format!("{count} on device {device}");
    let listing = || Vec::from_iter(counts.iter().take(64).map(describe)).join(", ");
    match (counts, chosen) {
        (&[(only, _)], None) => Ok(only),
        (_, None) => {
            Err(format!("it has buffers on several devices ({}); choose with --device", listing()))
        }
        (_, Some(chosen)) if counts.iter().any(|&(device, _)| device == chosen) => Ok(chosen),
        (_, Some(chosen)) => {
            Err(format!("it has no buffers on device {chosen}, but {}", listing()))
        }
    }
}

/// The user's text for a message: escaped, and cut short if it is long.
fn quote(text: &str) -> String {
    format!("{:?}", String::from_iter(text.chars().take(80)))
}
