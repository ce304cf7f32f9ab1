//! Writing a graph's buffers as a trace for `graphmem plan`.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use graphmem::plan::{Buffer, Plan};

#[derive(Clone, Copy)]
pub(crate) enum TraceFormat {
    Csv,
    Dot,
}

/// A failure is logged: the program's own call has succeeded.
pub(crate) fn write(directory: &Path, format: TraceFormat, number: u64, plan: &Plan) {
    let (extension, text) = match format {
        TraceFormat::Csv => ("csv", csv(plan)),
        TraceFormat::Dot => ("dot", dot(plan)),
    };
    let path = directory.join(format!("graph-{}-{number}.{extension}", std::process::id()));
    match std::fs::create_dir_all(directory).and_then(|()| std::fs::write(&path, text)) {
        Ok(()) => tracing::info!("wrote {}", path.display()),
        Err(error) => tracing::error!("GRAPHMEM_TRACE: cannot write {}: {error}", path.display()),
    }
}

/// Each alloc and free is a step, in one order that the graph may run in.
fn csv(plan: &Plan) -> String {
    let order = plan.topological_order().into_iter().filter(|&node| plan.buffer(node).is_some());
    let steps: HashMap<_, _> = order.zip(0..).collect();
    let mut text = String::from("id,lower,upper,size\n");
    for (id, buffer) in plan.buffers().enumerate() {
        let upper = plan.free_of(buffer.node).map_or(steps.len(), |free| steps[&free]);
        let _ = writeln!(text, "{id},{},{upper},{}", steps[&buffer.node], buffer.size);
    }
    text
}

/// Every node and edge, with the labels of CUDA's verbose dump. The graph's name tells a reader that
/// its addresses are graphmem's, and so say nothing of the memory that was taken.
fn dot(plan: &Plan) -> String {
    let mut text = String::from("digraph graphmem {\n");
    for node in plan.nodes() {
        let fields = match plan.buffer(node) {
            Some(Buffer { node: alloc, address, size }) if alloc == node => {
                format!("MEM_ALLOC | {{{{bytesize | dptr}} | {{{size} | {address:#x}}}}}")
            }
            Some(buffer) => format!("MEM_FREE | {{{{dptr}} | {{{:#x}}}}}", buffer.address),
            None => "WORK".to_owned(),
        };
        let index = node.index();
        let _ = writeln!(text, "node_{index} [shape=record label=\"{{{fields}}}\"];");
        for earlier in plan.dependencies(node).into_iter().flatten() {
            let _ = writeln!(text, "node_{} -> node_{index};", earlier.index());
        }
    }
    text + "}\n"
}
