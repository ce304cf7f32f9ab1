//! Stream capture: calls on a stream become the nodes of a graph.
//!
//! The driver is not involved, so a capture restricts no other stream or thread.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::ReentrantMutex;

use super::params::forbid_in_host_fn;
use super::{Graph, NodeParams, Stream};
use crate::plan::NodeId;
use crate::{CaptureError, Result};

pub(super) struct Recording {
    pub(super) graph: Graph,
    origin: u64,
    /// For each stream in the capture, the nodes that its next node depends on.
    tails: HashMap<u64, Vec<NodeId>>,
}

/// One capture, shared by the streams in it. None once it has ended.
pub(super) struct Capture(ReentrantMutex<RefCell<Option<Recording>>>);

impl Capture {
    /// Other threads wait their turn. One that is inside [`Stream::edit_capture`] is refused.
    pub(super) fn with<T>(&self, access: impl FnOnce(&mut Option<Recording>) -> T) -> Result<T> {
        let turn = self.0.lock();
        let mut slot = turn.try_borrow_mut().map_err(|_| CaptureError::Editing)?;
        Ok(access(&mut slot))
    }

    pub(super) fn is_open(&self) -> bool {
        self.with(|slot| slot.is_some()).unwrap_or(true)
    }

    pub(super) fn abandon_if_begun_on(&self, stream: u64) {
        let abandoned = self.with(|slot| slot.take_if(|recording| recording.origin == stream));
        drop(abandoned);
    }
}

/// Abandons a capture when dropped, unless it has ended.
struct Cancel(Arc<Capture>, u64);

impl Drop for Cancel {
    fn drop(&mut self) {
        self.0.abandon_if_begun_on(self.1);
    }
}

impl Recording {
    /// The stream's tail, with no node twice.
    pub(super) fn tail(&mut self, stream: u64) -> &mut Vec<NodeId> {
        self.graph_and_tail(stream).1
    }

    fn graph_and_tail(&mut self, stream: u64) -> (&mut Graph, &mut Vec<NodeId>) {
        let tail = self.tails.entry(stream).or_default();
        tail.sort_unstable();
        tail.dedup();
        (&mut self.graph, tail)
    }

    /// Makes the stream's next node depend on `nodes` as well.
    pub(super) fn join(&mut self, stream: u64, nodes: &[NodeId]) {
        self.tails.entry(stream).or_default().extend(nodes);
    }

    pub(super) fn add(&mut self, stream: u64, params: NodeParams) -> Result<NodeId> {
        let (graph, tail) = self.graph_and_tail(stream);
        let node = graph.add_node(tail, params)?;
        tail.clear();
        tail.push(node);
        Ok(node)
    }

    /// A forked stream's last node that the origin has not waited for.
    fn unjoined(&self) -> Option<NodeId> {
        if self.tails.len() < 2 {
            return None;
        }
        let mut reached = vec![false; self.graph.nodes.len()];
        let mut open = self.tails.get(&self.origin).cloned().unwrap_or_default();
        while let Some(node) = open.pop() {
            if let Ok(dependencies) = self.graph.dependencies(node)
                && !std::mem::replace(&mut reached[node.index()], true)
            {
                open.extend(dependencies);
            }
        }
        let last = self.tails.values().flatten().copied();
        last.filter(|&node| self.graph.plan.contains(node) && !reached[node.index()]).min()
    }
}

impl Stream {
    /// Starts to record this stream's calls as a graph, in place of running them. Another stream
    /// joins by waiting for an [`Event`](super::Event) recorded in the capture.
    pub fn begin_capture(&self) -> Result<()> {
        let mut slot = self.lane.capture.lock();
        if slot.as_ref().is_some_and(|capture| capture.is_open()) {
            return Err(CaptureError::AlreadyCapturing.into());
        }
        let (origin, graph) = (self.lane.id, Graph::new(&self.device));
        let recording = Recording { graph, origin, tails: HashMap::from([(origin, Vec::new())]) };
        *slot = Some(Arc::new(Capture(ReentrantMutex::new(RefCell::new(Some(recording))))));
        Ok(())
    }

    /// Ends the capture that this stream began, and returns its graph. Every stream that joined must
    /// have been waited for; if not, the capture goes on.
    pub fn end_capture(&self) -> Result<Graph> {
        self.finish_capture(|recording| recording.unjoined())
    }

    /// Ends the capture that this stream began, and throws its graph away.
    pub fn cancel_capture(&self) -> Result<()> {
        self.finish_capture(|_| None).map(drop)
    }

    /// Captures what `record` does on this stream. If it fails or panics, the capture is cancelled.
    pub fn capture<T>(&self, record: impl FnOnce() -> Result<T>) -> Result<(Graph, T)> {
        self.begin_capture()?;
        let _cancel = self.lane.capture.lock().clone().map(|it| Cancel(it, self.lane.id));
        let value = record()?;
        Ok((self.end_capture()?, value))
    }

    /// Whether calls on this stream are being recorded.
    pub fn is_capturing(&self) -> bool {
        self.captured(|_| Ok(())).is_some()
    }

    /// Lets `edit` change the graph being captured, and the nodes that this stream's next node will
    /// depend on. Inside `edit`, calls on the capture's streams are refused.
    pub fn edit_capture<T>(
        &self,
        edit: impl FnOnce(&mut Graph, &mut Vec<NodeId>) -> Result<T>,
    ) -> Result<T> {
        let edited = self.captured(|recording| {
            let (graph, tail) = recording.graph_and_tail(self.lane.id);
            edit(graph, tail)
        });
        edited.ok_or(CaptureError::NotCapturing)?
    }

    fn finish_capture(
        &self,
        objection: impl FnOnce(&Recording) -> Option<NodeId>,
    ) -> Result<Graph> {
        let capture = self.lane.capture.lock().clone().ok_or(CaptureError::NotCapturing)?;
        capture.with(|slot| {
            let recording = slot.as_ref().ok_or(CaptureError::NotCapturing)?;
            if recording.origin != self.lane.id {
                return Err(CaptureError::Unmatched.into());
            }
            match objection(recording) {
                Some(node) => Err(CaptureError::Unjoined { node }.into()),
                None => Ok(slot.take().expect("it was just seen").graph),
            }
        })?
    }

    /// Runs `record` on this stream's capture, if it is in one.
    pub(super) fn captured<T>(
        &self,
        record: impl FnOnce(&mut Recording) -> Result<T>,
    ) -> Option<Result<T>> {
        let capture = self.lane.capture.lock().clone()?;
        capture.with(|slot| slot.as_mut().map(record)).unwrap_or_else(|error| Some(Err(error)))
    }

    /// Refuses a call that needs the stream to be running its work.
    pub(super) fn require_running(&self, call: &'static str) -> Result<()> {
        forbid_in_host_fn(call)?;
        if self.is_capturing() { Err(CaptureError::Unsupported { call }.into()) } else { Ok(()) }
    }
}
