//! Writing a graph's buffers as a trace for `graphmem plan`.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use graphmem::plan::Plan;

/// A failure is logged: the program's own call has succeeded.
pub(crate) fn write(directory: &Path, number: u64, plan: &Plan) {
    let path = directory.join(format!("graph-{}-{number}.csv", std::process::id()));
    match std::fs::create_dir_all(directory).and_then(|()| std::fs::write(&path, text(plan))) {
        Ok(()) => tracing::info!("wrote {}", path.display()),
        Err(error) => tracing::error!("GRAPHMEM_TRACE: cannot write {}: {error}", path.display()),
    }
}

/// Each alloc and free is a step, in one order that the graph may run in.
fn text(plan: &Plan) -> String {
    let order = plan.topological_order().into_iter().filter(|&node| plan.buffer(node).is_some());
    let steps: HashMap<_, _> = order.zip(0..).collect();
    let mut text = String::from("id,lower,upper,size\n");
    for (id, buffer) in plan.buffers().enumerate() {
        let upper = plan.free_of(buffer.node).map_or(steps.len(), |free| steps[&free]);
        let _ = writeln!(text, "{id},{},{upper},{}", steps[&buffer.node], buffer.size);
    }
    text
}
