//! From DOT's statements to graphs. The vendors write each graph, and each child, as a cluster.

use std::collections::HashMap;

use layout::gv::parser::ast::{self, Stmt};
use layout::gv::{DotParser, Lexer, Token};

use super::label::Role;
use crate::input::{Parsed, quote};

/// The parser recurses on braces, and keeps every word. A node with its edge has about a dozen.
const MOST_NESTING: usize = 100;
const MOST_WORDS: usize = 1 << 23;

pub(super) struct Node {
    pub(super) name: String,
    pub(super) role: Role,
    /// Positions in the same graph.
    pub(super) before: Vec<usize>,
}

pub(super) struct Dump {
    /// The nodes of each graph.
    pub(super) graphs: Vec<Vec<Node>>,
    /// The preload library wrote it.
    pub(super) is_graphmems: bool,
}

impl Dump {
    pub(super) fn parse(text: &str) -> Parsed<Self> {
        check_limits(text)?;
        let root = DotParser::new(text).process().map_err(|cause| {
            format!("this DOT file is cut short or damaged ({cause}); dump the graph again with cudaGraphDebugDotPrint")
        })?;
        let mut clusters = vec![&root];
        let mut next = 0;
        while let Some(&cluster) = clusters.get(next) {
            clusters.extend(cluster.list.list.iter().filter_map(|statement| match statement {
                Stmt::SubGraph(inner) => Some(inner),
                _ => None,
            }));
            next += 1;
        }
        let titled = clusters.iter().zip(0..).filter_map(|(it, at)| Some((title(it)?, at)));
        let titles: HashMap<&str, usize> = titled.collect();
        let graphs = clusters.iter().map(|cluster| nodes(cluster, &titles));
        Ok(Self { graphs: graphs.collect::<Parsed<_>>()?, is_graphmems: root.name == "graphmem" })
    }

    pub(super) fn roles(&self) -> impl Iterator<Item = &Role> {
        self.graphs.iter().flatten().map(|node| &node.role)
    }
}

fn check_limits(text: &str) -> Parsed<()> {
    let (mut lexer, mut depth, mut words) = (Lexer::from_string(text), 0usize, 0);
    loop {
        match lexer.next_token() {
            Token::EOF | Token::Error(_) => return Ok(()),
            Token::OpenBrace => (depth, words) = (depth + 1, words + 1),
            Token::CloseBrace => depth = depth.saturating_sub(1),
            Token::Identifier(_) | Token::OpenBracket => words += 1,
            _ => {}
        }
        if depth > MOST_NESTING {
            return Err(format!("it is nested over {MOST_NESTING} deep, which no graph's dump is"));
        }
        if words > MOST_WORDS {
            return Err(format!("it has over {MOST_WORDS} words; dump a smaller graph"));
        }
    }
}

fn label(attributes: &ast::AttributeList) -> Option<&str> {
    attributes.iter().find(|(name, _)| name == "label").map(|(_, value)| value.as_str())
}

fn title(cluster: &ast::Graph) -> Option<&str> {
    cluster.list.list.iter().find_map(|statement| match statement {
        Stmt::Attribute(it) if matches!(it.target, ast::AttrStmtTarget::Graph) => label(&it.list),
        _ => None,
    })
}

fn nodes(cluster: &ast::Graph, titles: &HashMap<&str, usize>) -> Parsed<Vec<Node>> {
    let (mut nodes, mut positions) = (Vec::new(), HashMap::new());
    for statement in &cluster.list.list {
        let Stmt::Node(node) = statement else { continue };
        let name = &node.id.name;
        if positions.insert(name, nodes.len()).is_some() {
            return Err(format!("the node {} is described twice", quote(name)));
        }
        let role = Role::of(label(&node.list).unwrap_or_default(), titles);
        nodes.push(Node { name: name.clone(), role, before: Vec::new() });
    }
    let position = |id: &ast::NodeId| {
        positions.get(&id.name).copied().ok_or_else(|| {
            format!(
                "an edge names {}, which its graph lacks; give the dump as the vendor wrote it",
                quote(&id.name)
            )
        })
    };
    for statement in &cluster.list.list {
        let Stmt::Edge(edges) = statement else { continue };
        let mut from = position(&edges.from)?;
        for (to, _) in &edges.to {
            let to = position(to)?;
            nodes[to].before.push(from);
            from = to;
        }
    }
    Ok(nodes)
}
