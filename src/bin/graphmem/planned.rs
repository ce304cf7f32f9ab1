//! A trace with its checked layout.

use std::path::Path;

use graphmem::plan::{Buffer, Layout, Plan, check};
use serde_json::json;

use crate::Outcome;
use crate::files::{name_of, read_trace};
use crate::progress::Progress;
use crate::recording::Recording;
use crate::report::Footprint;

pub(crate) struct Planned {
    pub(crate) name: String,
    pub(crate) recording: Recording,
    pub(crate) plan: Plan,
    /// By row.
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) layout: Layout,
    pub(crate) peak_bytes: u64,
}

impl Planned {
    pub(crate) fn new(
        path: &Path,
        device: Option<u32>,
        page_size: u64,
        progress: &Progress,
    ) -> Outcome<Self> {
        let (name, recording) = (name_of(path), read_trace(path, device, progress)?);
        let named = |error| format!("{name}: {error}");
        progress.stage(format!("laying out the {} buffers of {name}", recording.buffers.len()));
        let (plan, buffers) = recording.plan(page_size).map_err(named)?;
        let layout = plan.layout().map_err(named)?;
        progress.stage(format!("checking the layout of {name}"));
        check(&plan, layout.pieces()).map_err(|violation| {
            format!("{name}: the checker refused the layout, which is a bug: {violation}")
        })?;
        let peak_bytes = recording.peak_bytes(|| Ok(plan.peak()?.bytes)).map_err(named)?;
        Ok(Self { name, recording, plan, buffers, layout, peak_bytes })
    }

    pub(crate) fn footprint(&self) -> Footprint {
        Footprint::new(&self.recording, &self.layout, self.peak_bytes)
    }

    /// The file that `--layout` writes.
    pub(crate) fn layout_json(&self) -> String {
        let buffers = (self.recording.buffers.iter().zip(&self.buffers)).map(
            |(row, buffer)| json!({ "id": row.id, "address": buffer.address, "size": buffer.size }),
        );
        let pieces = self.layout.pieces();
        let mut mappings: Vec<(u64, usize)> = (pieces.iter().enumerate())
            .flat_map(|(chunk, piece)| piece.addresses.iter().map(move |&address| (address, chunk)))
            .collect();
        mappings.sort_unstable();
        let mapping = |(address, chunk)| json!({ "address": address, "chunk": chunk });
        let document = json!({
            "buffers": buffers.collect::<Vec<_>>(),
            "chunks": pieces.iter().map(|piece| piece.size).collect::<Vec<_>>(),
            "mappings": mappings.into_iter().map(mapping).collect::<Vec<_>>(),
        });
        format!("{document}\n")
    }
}
