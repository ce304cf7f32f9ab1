//! Changing an exec: one node's parameters, or all of them from another graph.

use std::sync::Arc;

use super::builder::Node;
use super::operation::Operation;
use super::params::{a_node, forbid_in_host_fn};
use super::{Exec, Graph, NodeParams};
use crate::plan::NodeId;
use crate::{Error, Result, UpdateFailure};

/// Why one graph cannot stand in for another.
struct Mismatch(UpdateFailure, String);

impl Exec {
    /// Takes every node's parameters from `graph`, for later launches. Nodes are paired in the order
    /// they were added, and must have the same kinds and edges, in child graphs too.
    ///
    /// Alloc nodes may differ in address and size, so a fresh capture will do. Buffers that escaped
    /// earlier launches stay live until they are freed, and AutoFreeOnLaunch no longer frees them.
    /// A refused update names the node of `graph` at fault, and leaves the exec as it was.
    pub fn update(&mut self, graph: &Graph) -> Result<()> {
        self.graph.device.check_owns(&graph.device, "graph")?;
        compare_graphs(&self.graph, graph)
            .map_err(|(node, Mismatch(result, reason))| Error::Update { result, node, reason })?;
        self.rebuild(Some(graph))
    }

    /// A node's parameters, as later launches will use them.
    pub fn params(&self, node: NodeId) -> Result<NodeParams> {
        self.graph.params(self.counterpart(node))
    }

    /// A node's parameters in their typed form.
    pub fn params_as<T: TryFrom<NodeParams, Error = Error>>(&self, node: NodeId) -> Result<T> {
        self.params(node)?.try_into()
    }

    /// Gives one node new parameters for later launches, under the rules of [`Self::update`].
    /// `node` is of the graph that was instantiated, or of the last update's.
    pub fn set_params(&mut self, node: NodeId, params: impl Into<NodeParams>) -> Result<()> {
        forbid_in_host_fn("set_params")?;
        let node = self.counterpart(node);
        let new = self.graph.replacement(node, params.into())?;
        compare_nodes(self.graph.node(node)?, &new).map_err(|Mismatch(_, reason)| {
            Error::invalid("parameters", format!("{node} {reason}"))
        })?;
        let old = self.graph.replace(node, new.clone());
        if let (Node::Work(old), Node::Work(new)) = (&old, &new)
            && self.patch(node, old, new)
        {
            return Ok(());
        }
        self.rebuild(None).inspect_err(|_| _ = self.graph.replace(node, old))
    }

    /// Changes one step alone, which is enough when no graph buffer is involved.
    fn patch(&mut self, node: NodeId, old: &Operation, new: &Arc<Operation>) -> bool {
        let memories = [&old.memory, &new.memory];
        let Some(step) = self.program.step_of[node.index()].map(|step| step as usize) else {
            return false;
        };
        if memories.iter().any(|memory| !memory.buffers.is_empty()) {
            return false;
        }
        let running = self.running();
        let (lowered, graveyard) =
            (&mut self.driven.get_mut().lowered, &self.graph.device.0.graveyard);
        // SAFETY: the operation touches no graph buffer.
        if !(lowered.current && unsafe { lowered.patch(step, new, graveyard, &running) }) {
            return false;
        }
        self.program.operations[step] = Some(new.clone());
        if memories.iter().flat_map(|memory| &memory.blocks).any(|block| block.tracks_launches()) {
            self.program.find_tracked();
        }
        graveyard.collect_if_grown();
        true
    }

    fn counterpart(&self, node: NodeId) -> NodeId {
        if self.graph.plan.contains(node) {
            return node;
        }
        let position = self.first_nodes.iter().position(|&first| first == node);
        position.and_then(|position| self.graph.nodes().nth(position)).unwrap_or(node)
    }
}

/// On a mismatch, also gives the node of `new` at fault.
fn compare_graphs(old: &Graph, new: &Graph) -> Result<(), (Option<NodeId>, Mismatch)> {
    let (was, is): (Vec<_>, Vec<_>) = (old.nodes().collect(), new.nodes().collect());
    if was.len() != is.len() {
        let reason = format!("the graph has {} nodes where the exec has {}", is.len(), was.len());
        return Err((None, Mismatch(UpdateFailure::TopologyChanged, reason)));
    }
    // Removed nodes leave gaps in the numbering, so dependencies are compared by position.
    let positions = |graph: &Graph, nodes: &[NodeId], node: NodeId| {
        let dependencies = graph.plan.dependencies(node).into_iter().flatten();
        let position =
            |earlier: &NodeId| nodes.partition_point(|other| other.index() < earlier.index());
        let mut positions: Vec<usize> = dependencies.map(position).collect();
        positions.sort_unstable();
        positions
    };
    for (&before, &after) in was.iter().zip(&is) {
        let compared = if positions(old, &was, before) == positions(new, &is, after) {
            compare_nodes(&old.nodes[before.index()], &new.nodes[after.index()])
        } else {
            Err(Mismatch(UpdateFailure::TopologyChanged, "has other dependencies".to_owned()))
        };
        compared.map_err(|Mismatch(result, reason)| {
            (Some(after), Mismatch(result, format!("{after} {reason}")))
        })?;
    }
    Ok(())
}

fn compare_nodes(old: &Node, new: &Node) -> Result<(), Mismatch> {
    if old.kind() != new.kind() {
        let reason = format!("is {} where the exec has {}", a_node(new.kind()), a_node(old.kind()));
        return Err(Mismatch(UpdateFailure::NodeTypeChanged, reason));
    }
    match (old, new) {
        (Node::Child(old), Node::Child(new)) => {
            compare_graphs(old, new).map_err(|(_, Mismatch(result, reason))| {
                Mismatch(result, format!("is a child in which {reason}"))
            })
        }
        (Node::Work(old), Node::Work(new)) => match forbidden_change(old, new) {
            Some(reason) => Err(Mismatch(UpdateFailure::ParametersChanged, reason.to_owned())),
            None => Ok(()),
        },
        _ => Ok(()),
    }
}

fn forbidden_change(old: &Operation, new: &Operation) -> Option<&'static str> {
    match (&old.params, &new.params) {
        (NodeParams::Memset(was), NodeParams::Memset(is)) if was.height > 1 || is.height > 1 => {
            // As in HIP, the element size may change if a row keeps its bytes.
            let [was, is] =
                [was, is].map(|memset| (memset.row_bytes(), memset.height, memset.pitch));
            (was != is).then_some("is a 2D memset, which may change only its address and value")
        }
        (NodeParams::Memcpy(_), NodeParams::Memcpy(_)) => (old.memory.on_host
            != new.memory.on_host)
            .then_some("is a copy, which may not change its direction"),
        _ => None,
    }
}
