//! From allocs and frees that name addresses to buffers with lifetimes.

use std::collections::HashMap;
use std::sync::Arc;

use graphmem::Alloc;
use graphmem::plan::{MAX_BUFFER_BYTES, MAX_NODES};
use graphmem::trace::Event;

use super::Parsed;
use crate::recording::{Dependencies, Lifetime, Node, Recording};

/// A recording that is being built. Each call that adds a node returns what its successors follow.
#[derive(Default)]
pub(super) struct History {
    recording: Recording,
    /// By address.
    live: HashMap<u64, usize>,
    steps: u64,
    total_bytes: u64,
    /// Frees of buffers that have no alloc here.
    earlier_buffers: usize,
}

pub(super) struct NewBuffer {
    pub(super) address: u64,
    pub(super) size: u64,
    /// Without one, buffers are numbered from 0.
    pub(super) id: Option<String>,
    pub(super) label: Option<Arc<str>>,
}

impl History {
    /// What the next node of a chain follows.
    pub(super) fn end(&self) -> Dependencies {
        self.recording.nodes.len().checked_sub(1).into_iter().collect()
    }

    pub(super) fn alloc(&mut self, after: Dependencies, new: NewBuffer) -> Parsed<Option<usize>> {
        let NewBuffer { address, size, id, label } = new;
        if size == 0 {
            return self.join(after);
        }
        let total = self.total_bytes.checked_add(size).filter(|_| size <= MAX_BUFFER_BYTES);
        self.total_bytes = total.ok_or_else(|| format!("no device holds {size} more bytes"))?;
        let row = self.recording.buffers.len();
        if self.live.insert(address, row).is_some() {
            return Err(format!(
                "{address:#x} is allocated again with no free in between, so part of the history is missing"
            ));
        }
        self.recording.buffers.push(Lifetime {
            id: id.unwrap_or_else(|| row.to_string()),
            lower: self.steps,
            upper: 0,
            size,
            alignment: Alloc::new(size).alignment,
            label,
            is_freed: false,
            free_id: None,
        });
        self.push(Some(Event::Alloc(row)), after)
    }

    pub(super) fn free(
        &mut self,
        after: Dependencies,
        address: u64,
        id: Option<&str>,
    ) -> Parsed<Option<usize>> {
        let Some(row) = self.live.remove(&address) else {
            self.earlier_buffers += 1;
            return self.join(after);
        };
        let buffer = &mut self.recording.buffers[row];
        (buffer.upper, buffer.is_freed, buffer.free_id) = (self.steps, true, id.map(Box::from));
        self.push(Some(Event::Free(row)), after)
    }

    /// For work, which needs a node only where branches meet.
    pub(super) fn join(&mut self, after: Dependencies) -> Parsed<Option<usize>> {
        if after.len() > 1 { self.push(None, after) } else { Ok(after.first().copied()) }
    }

    fn push(&mut self, event: Option<Event>, after: Dependencies) -> Parsed<Option<usize>> {
        let nodes = &mut self.recording.nodes;
        if nodes.len() == MAX_NODES {
            return Err(format!("it has over {MAX_NODES} allocs and frees; record a shorter run"));
        }
        self.steps += u64::from(event.is_some());
        nodes.push(Node { event, after });
        Ok(Some(nodes.len() - 1))
    }

    /// For a file that has only the order of the host's calls.
    pub(super) fn note_streams(&mut self, count: usize) {
        if count > 1 {
            self.recording.notes.push(format!(
                "its {count} streams are taken as one, in the order of the host's calls; a graph that runs them at once needs more"
            ));
        }
    }

    /// Frees what is still live, after everything else.
    pub(super) fn finish(mut self) -> Parsed<Recording> {
        let mut left = Vec::from_iter(std::mem::take(&mut self.live).into_values());
        left.sort_unstable();
        let mut after = self.last_nodes();
        for row in left {
            self.recording.buffers[row].upper = self.steps;
            after = self.push(Some(Event::Free(row)), after)?.into_iter().collect();
        }
        if self.earlier_buffers > 0 {
            self.recording.notes.push(format!(
                "buffers that were allocated before it begins are left out; it frees {} of those",
                self.earlier_buffers
            ));
        }
        Ok(self.recording)
    }

    /// Those that nothing follows.
    fn last_nodes(&self) -> Dependencies {
        let nodes = &self.recording.nodes;
        let mut is_followed = vec![false; nodes.len()];
        for &earlier in nodes.iter().flat_map(|node| &node.after) {
            is_followed[earlier] = true;
        }
        (0..nodes.len()).filter(|&node| !is_followed[node]).collect()
    }
}
