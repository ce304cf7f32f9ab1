//! The checking mode for native graphs: refusing nodes outside a buffer's life, and poisoning frees.

use std::collections::BTreeMap;

use super::RawGraph;
use super::allocator::AllocatorState;
use super::driver::{Calls, NewNode};
use super::flatten::flatten;
use super::placeholders::{Fit, Want};
use super::reader::Reader;
use super::records::Meaning;
use super::sketch::{Role, Sketch};
use crate::memory::{Bounds, POISON};
use crate::plan::{self, Labelled, Plan};
use crate::{Error, Result};

impl AllocatorState {
    /// Fails if a node names a buffer, and is not ordered between its alloc and its free.
    pub(super) fn refuse_stray_uses(&self, calls: &Calls, graph: RawGraph) -> Result<()> {
        let sketch = Reader::new(self, calls, &self.records()).read_all(graph)?;
        let (flat, _) = flatten(&self.memory, &sketch)?;
        for (id, from) in flat.nodes() {
            let node = &from.graph.nodes[from.node];
            let (user, addresses) = match node.role {
                Role::Memset(address) => ("a memset".to_owned(), vec![address]),
                Role::Copy(ends) => ("a copy".to_owned(), ends.to_vec()),
                Role::Work => match calls.kernel_words(node.handle)? {
                    Some((name, words)) => (format!("the kernel {name:?}"), words),
                    None => continue,
                },
                _ => continue,
            };
            for address in addresses {
                let fault = match flat.plan().check_use(id, address, 1) {
                    Ok(Some(_)) => None,
                    Ok(None) => flat.fault_in_foreign_use(id, address),
                    Err(error) => Some(fault_in_own_use(flat.plan(), error)?),
                };
                if let Some(fault) = fault {
                    let reason = format!("{user} (handle {:#x}) {fault}", node.handle.0);
                    return Err(Error::invalid("graph", reason));
                }
            }
        }
        Ok(())
    }

    /// Adds a memset of poison after each free of the graph's own buffers, and returns their addresses.
    pub(super) fn poison_frees(&self, calls: &Calls, copy: RawGraph) -> Result<Vec<u64>> {
        let sketch = Reader::new(self, calls, &self.records()).read(copy)?;
        let sizes = sketch.markers().into_iter().filter_map(|(_, marker)| {
            Some((marker.address, marker.alloc().filter(|it| it.size >= 4)?.size))
        });
        let (sizes, mut poisoned) = (sizes.collect(), Vec::new());
        let _loan = self.placeholders.lend(self.wants_for_poison(&sketch))?;
        add_poison(calls, &sketch, &sizes, &mut poisoned)?;
        Ok(poisoned)
    }

    /// What must be mapped while the driver takes those memsets.
    pub(super) fn wants_for_poison(&self, sketch: &Sketch) -> Vec<Want> {
        let mut ends = BTreeMap::new();
        for (_, marker) in sketch.markers() {
            if let Meaning::Alloc(alloc, reservation) = &marker.meaning {
                let bounds = Bounds { start: marker.address, size: alloc.size };
                let end = ends.entry(reservation.addresses().start).or_insert(0);
                *end = bounds.pages(self.pool().page_size()).end.max(*end);
            }
        }
        let mut wants = Vec::from_iter(ends.keys().map(|&base| Want::Region(base)));
        if self.memory.facts().needs_whole_escapes {
            wants.extend(ends.into_iter().map(|(base, end)| Want::Pages(base..end, Fit::Whole)));
        }
        wants
    }
}

fn fault_in_own_use(plan: &Plan, error: plan::Error) -> Result<String> {
    let (buffer, fault) = match error {
        plan::Error::UseAfterFree { buffer, .. } => (buffer, "after the free"),
        plan::Error::UseBeforeAlloc { buffer, .. } => (buffer, "before the alloc"),
        other => return Err(other.into()),
    };
    let buffer = Labelled { buffer, label: plan.label(buffer.node).map(Into::into) };
    Ok(format!(
        "may run {fault} of {buffer}, which it names; order it between the alloc and the free"
    ))
}

/// `sizes` has each of the graph's own buffers, by address.
fn add_poison(
    calls: &Calls,
    sketch: &Sketch,
    sizes: &BTreeMap<u64, u64>,
    poisoned: &mut Vec<u64>,
) -> Result<()> {
    // By the position of each free.
    let mut memsets = BTreeMap::new();
    for (position, node) in sketch.nodes.iter().enumerate() {
        let earlier = node.before.iter().filter_map(|it| memsets.get(&it.node));
        let edges = Vec::from_iter(earlier.map(|&memset| (memset, node.handle)));
        calls.add_edges(sketch.graph, &edges)?;
        if let Role::Child(child) = &node.role {
            add_poison(calls, child, sizes, poisoned)?;
        }
        let free = node.marker().filter(|marker| marker.alloc().is_none());
        if let Some((&address, size)) = free.and_then(|it| sizes.get_key_value(&it.address)) {
            let fill = NewNode::Fill { address, words: size / 4, value: POISON };
            memsets.insert(position, calls.add_node(sketch.graph, &[node.handle], fill)?);
            poisoned.push(address);
        }
    }
    Ok(())
}
