//! What `GRAPHMEM_LOG` and `GRAPHMEM_TRACE` tell of each graph.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmem::native::{Allocator, Exec, RawGraph};
use tracing::Level;

use crate::arguments::Given;
use crate::settings::SETTINGS;

/// `exec` has just been instantiated or updated from `graph`.
pub(crate) fn report(allocator: &Allocator, graph: Given<RawGraph>, exec: &Exec) {
    static GRAPHS: AtomicU64 = AtomicU64::new(0);
    let number = GRAPHS.fetch_add(1, Relaxed);
    let Some(settings) = SETTINGS.as_ref() else { return };
    let directory = settings.trace.as_ref();
    let is_logged = tracing::event_enabled!(Level::INFO);
    // Reading the graph again, and finding its peak, take time.
    if !is_logged && directory.is_none() {
        return;
    }
    // SAFETY: the program gave this graph to the runtime.
    let Ok(plan) = (unsafe { allocator.plan(graph.raw()) }) else { return };
    if is_logged && let Ok(peak) = plan.plan().peak() {
        let mib = |bytes: u64| bytes as f64 / f64::from(1 << 20);
        tracing::info!(
            "graph {number} takes {:.0} MiB in {} mappings, for a peak of {:.1} MiB",
            mib(exec.layout().footprint_bytes()),
            exec.layout().mappings(),
            mib(peak.bytes),
        );
    }
    if let Some(directory) = directory {
        crate::trace::write(directory, settings.trace_format, number, plan.plan());
    }
}
