//! `graphmem plan`.

use std::fs;
use std::path::{Path, PathBuf};

use graphmem::Policy;
use graphmem::plan::{Buffer, Layout, check};
use graphmem::trace::Trace;
use serde_json::json;

use crate::report::{Footprint, print};
use crate::{Outcome, read_trace};

/// The page size of every back end.
const PAGE_SIZE: u64 = 2 << 20;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace, or - for standard input
    trace: PathBuf,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// Write every buffer's address, the chunks and the mappings to FILE, as JSON
    #[arg(long, value_name = "FILE")]
    layout: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments) -> Outcome<()> {
    let trace = read_trace(&arguments.trace)?;
    let (plan, buffers) = trace.plan(PAGE_SIZE, Policy::Packed)?;
    let layout = plan.layout()?;
    check(&plan, layout.pieces()).map_err(|violation| {
        format!("the checker refused the layout, which is a bug: {violation}")
    })?;
    if let Some(path) = &arguments.layout {
        if is_same_file(path, &arguments.trace) {
            return Err(format!("the layout would overwrite the trace {}", path.display()).into());
        }
        fs::write(path, layout_json(&trace, &buffers, &layout))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    print(&Footprint::new(&trace, &layout), arguments.json)
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |path| {
        fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
    };
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

fn layout_json(trace: &Trace, buffers: &[Buffer], layout: &Layout) -> String {
    let buffers = (trace.rows().iter().zip(buffers)).map(
        |(row, buffer)| json!({ "id": row.id, "address": buffer.address, "size": buffer.size }),
    );
    let mut mappings: Vec<(u64, usize)> = (layout.pieces().iter().enumerate())
        .flat_map(|(chunk, piece)| piece.addresses.iter().map(move |&address| (address, chunk)))
        .collect();
    mappings.sort_unstable();
    let mappings =
        mappings.into_iter().map(|(address, chunk)| json!({ "address": address, "chunk": chunk }));
    let document = json!({
        "buffers": buffers.collect::<Vec<_>>(),
        "chunks": layout.pieces().iter().map(|piece| piece.size).collect::<Vec<_>>(),
        "mappings": mappings.collect::<Vec<_>>(),
    });
    format!("{document}\n")
}
