//! A graph in Graphviz's DOT language.

use std::fmt::{self, Display, Formatter, Write};

use super::builder::Node;
use super::{Graph, NodeParams};
use crate::plan::NodeId;

/// Graphviz refuses a quoted string of over 16 KiB, and nobody reads that much in a box.
const MOST_LABEL_CHARS: usize = 1000;

impl Graph {
    /// The graph in Graphviz's DOT language, with each child in a box of its own.
    pub fn to_dot(&self) -> String {
        format!("digraph {{\n  node [shape=box];\n{}}}\n", Body { graph: self, prefix: "n" })
    }

    /// The lines of a node's box, after its name.
    fn details(&self, node: NodeId) -> Vec<String> {
        match (&self.nodes[node.index()], self.plan.buffer(node)) {
            (_, Some(buffer)) => {
                let label = self.plan.label(buffer.node).map(str::to_owned);
                let extent = format!("{} bytes at {:#x}", buffer.size, buffer.address);
                label.into_iter().chain([extent]).collect()
            }
            (Node::ForeignFree { address, size }, _) => vec![format!("{size} bytes at {address}")],
            (Node::Work(operation), _) => match &operation.params {
                NodeParams::Kernel(call) => vec![call.kernel().name().to_owned()],
                NodeParams::Memset(it) => {
                    vec![format!("{} bytes at {}", it.row_bytes() * it.height, it.dst)]
                }
                NodeParams::Memcpy(it) => vec![
                    format!("{} bytes", it.width * it.height * it.depth),
                    format!("{} to {}", it.src.address, it.dst.address),
                ],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }
}

/// The nodes and edges of one graph, with names that start with `prefix`.
struct Body<'a> {
    graph: &'a Graph,
    prefix: &'a str,
}

impl Display for Body<'_> {
    /// It recurses only on children, whose depth is limited.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { graph, prefix } = *self;
        for id in graph.nodes() {
            let (node, name) = (&graph.nodes[id.index()], format!("{prefix}{}", id.index()));
            write!(f, "  {name} [label=\"{id}: {}", node.kind())?;
            graph.details(id).iter().try_for_each(|line| write!(f, "\\n{}", Literal(line)))?;
            let is_memory = matches!(node, Node::Alloc(_) | Node::Free | Node::ForeignFree { .. });
            writeln!(f, "\"{}];", if is_memory { ", style=rounded" } else { "" })?;
            if let Node::Child(child) = node {
                let inside = Body { graph: child, prefix: &format!("{name}_") };
                writeln!(
                    f,
                    "  subgraph cluster_{name} {{\n  label=\"inside {id}\";\n{inside}  }}"
                )?;
            }
        }
        graph.edges().try_for_each(|(from, to)| {
            writeln!(f, "  {prefix}{} -> {prefix}{};", from.index(), to.index())
        })
    }
}

/// Text that Graphviz shows as it is, for use between quotes.
struct Literal<'a>(&'a str);

impl Display for Literal<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut chars = self.0.chars();
        chars.by_ref().take(MOST_LABEL_CHARS).try_for_each(|c| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            '&' => f.write_str("&amp;"),
            '\n' => f.write_str("\\n"),
            // Graphviz would copy these into an SVG, where XML forbids them.
            _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => {
                f.write_char(char::REPLACEMENT_CHARACTER)
            }
            _ => f.write_char(c),
        })?;
        chars.next().map_or(Ok(()), |_| f.write_char('…'))
    }
}
