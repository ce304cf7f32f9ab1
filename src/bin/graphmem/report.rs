//! Results, for people and as JSON.

use std::fmt::{self, Display};

use graphmem::plan::Layout;
use serde::Serialize;

use crate::Outcome;
use crate::files::print_text;
use crate::recording::Recording;

/// A number of bytes, shown in the unit that suits it.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Bytes(pub(crate) u64);

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self.0 {
            bytes @ ..1024 => format!("{bytes} B"),
            bytes @ ..1_048_576 => format!("{:.1} KiB", bytes as f64 / 1024.0),
            bytes => format!("{:.1} MiB", bytes as f64 / 1_048_576.0),
        })
    }
}

/// What a trace's layout takes.
#[derive(Serialize)]
pub(crate) struct Footprint {
    pub(crate) buffers: usize,
    /// In any order of running the nodes.
    pub(crate) peak_live_bytes: Bytes,
    pub(crate) footprint_bytes: Bytes,
    chunks: usize,
    pub(crate) mappings: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    original: Option<OriginalReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
}

#[derive(Serialize)]
struct OriginalReport {
    allocator: &'static str,
    bytes: Bytes,
}

impl Footprint {
    pub(crate) fn new(recording: &Recording, layout: &Layout, peak_bytes: u64) -> Self {
        let original = recording.original;
        Self {
            buffers: recording.buffers.len(),
            peak_live_bytes: Bytes(peak_bytes),
            footprint_bytes: Bytes(layout.footprint_bytes()),
            chunks: layout.pieces().len(),
            mappings: layout.mappings(),
            original: original
                .map(|it| OriginalReport { allocator: it.allocator, bytes: Bytes(it.bytes) }),
            notes: recording.notes.clone(),
        }
    }
}

impl Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (peak, footprint) = (self.peak_live_bytes, self.footprint_bytes);
        writeln!(f, "buffers     {}", self.buffers)?;
        writeln!(f, "peak live   {peak}")?;
        writeln!(
            f,
            "footprint   {footprint} (peak + {})",
            Bytes(footprint.0.saturating_sub(peak.0))
        )?;
        if let Some(OriginalReport { allocator, bytes }) = &self.original {
            let change = Bytes(bytes.0.abs_diff(footprint.0));
            let verdict = if footprint.0 > bytes.0 { "needs another" } else { "saves" };
            writeln!(
                f,
                "original    {bytes} under {allocator}'s allocator; graphmem {verdict} {change}"
            )?;
        }
        writeln!(f, "chunks      {}", self.chunks)?;
        writeln!(f, "mappings    {}", self.mappings)?;
        self.notes.iter().try_for_each(|note| writeln!(f, "note        {note}"))
    }
}

pub(crate) fn print(report: &(impl Display + Serialize), json: bool) -> Outcome<()> {
    let text = if json { serde_json::to_string(report)? + "\n" } else { report.to_string() };
    print_text(&text)
}
