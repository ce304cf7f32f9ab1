//! A trace with its checked layout.

use std::path::Path;

use graphmem::Policy;
use graphmem::plan::{Buffer, Layout, Plan, check};
use graphmem::trace::Trace;
use serde_json::json;

use crate::Outcome;
use crate::files::{name_of, read_trace};
use crate::progress::Progress;

/// The page size of every back end.
const PAGE_SIZE: u64 = 2 << 20;

pub(crate) struct Planned {
    pub(crate) name: String,
    pub(crate) trace: Trace,
    pub(crate) plan: Plan,
    /// By row.
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) layout: Layout,
}

impl Planned {
    pub(crate) fn new(path: &Path, progress: &Progress) -> Outcome<Self> {
        let (name, trace) = (name_of(path), read_trace(path, progress)?);
        let named = |error| format!("{name}: {error}");
        progress.stage(format!("laying out the {} buffers of {name}", trace.rows().len()));
        let (plan, buffers) = trace.plan(PAGE_SIZE, Policy::Packed).map_err(named)?;
        let layout = plan.layout().map_err(named)?;
        progress.stage(format!("checking the layout of {name}"));
        check(&plan, layout.pieces()).map_err(|violation| {
            format!("{name}: the checker refused the layout, which is a bug: {violation}")
        })?;
        Ok(Self { name, trace, plan, buffers, layout })
    }

    /// The file that `--layout` writes.
    pub(crate) fn layout_json(&self) -> String {
        let buffers = (self.trace.rows().iter().zip(&self.buffers)).map(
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
