//! The shape of the vendor's graphs: their lists of nodes, their edges and their copies.

use std::ffi::c_void;
use std::ptr::null_mut;

use smallvec::SmallVec;

use super::Calls;
use crate::Result;
use crate::driver::{CudaEdgeData, Handle, NO_DESTRUCTOR_SYNC, Status, output};
use crate::native::{RawGraph, RawNode};

/// An edge into some node.
pub(in crate::native) struct IncomingEdge {
    pub(in crate::native) from: RawNode,
    /// False if the node may start as soon as `from` has, as on a programmatic edge.
    pub(in crate::native) completes: bool,
}

/// Most nodes have fewer edges into them than this.
const USUAL_EDGES: usize = 4;

type Notice = Box<dyn FnOnce() + Send>;

unsafe extern "C" fn notify(notice: *mut c_void) {
    // SAFETY: the driver calls this once, with the box that `when_gone` gave it.
    (unsafe { Box::from_raw(notice.cast::<Notice>()) })();
}

/// Makes a call that adds or removes edges, which takes their starts and their ends as two lists.
pub(super) fn change_edges(
    edges: &[(RawNode, RawNode)],
    change: impl FnOnce(*const Handle, *const Handle, usize) -> Status,
) -> Result<()> {
    if edges.is_empty() {
        return Ok(());
    }
    let (from, to): (Vec<_>, Vec<_>) = edges.iter().map(|(from, to)| (from.0, to.0)).unzip();
    change(from.as_ptr(), to.as_ptr(), edges.len()).check()
}

impl Calls {
    pub(in crate::native) fn nodes(&self, graph: RawGraph) -> Result<Vec<RawNode>> {
        self.first_nodes(graph, usize::MAX)
    }

    /// The first `limit` of the nodes that the driver lists.
    pub(in crate::native) fn first_nodes(
        &self,
        graph: RawGraph,
        limit: usize,
    ) -> Result<Vec<RawNode>> {
        // SAFETY: the graph is live, and the output is valid.
        let count = output(|out| unsafe { self.driver.nodes(graph.0, null_mut(), out) })?;
        let mut count = limit.min(count);
        let mut nodes = vec![0; count];
        if count > 0 {
            // SAFETY: the list has room for `count` nodes.
            unsafe { self.driver.nodes(graph.0, nodes.as_mut_ptr(), &mut count) }.check()?;
        }
        Ok(nodes.into_iter().take(count).map(RawNode).collect())
    }

    /// The edges into a node. Asking node by node is linear, where CUDA's list of all edges is not.
    pub(in crate::native) fn dependencies(
        &self,
        node: RawNode,
    ) -> Result<SmallVec<[IncomingEdge; 2]>> {
        let list = |nodes, data, count: *mut usize| {
            if self.is_cuda() {
                // SAFETY: the node is live, and the lists are both null or have room for `count`.
                unsafe { self.driver.cuda_dependencies(node.0, nodes, data, count) }
            } else {
                // SAFETY: as above.
                unsafe { self.driver.hip_dependencies(node.0, nodes, count) }
            }
        };
        let fetch = |nodes: &mut [Handle], data: &mut [CudaEdgeData]| {
            let (mut count, mut edges) = (nodes.len(), SmallVec::new());
            if count > 0 {
                list(nodes.as_mut_ptr(), data.as_mut_ptr(), &mut count).check()?;
            }
            for (&from, &data) in nodes.iter().zip(&*data).take(count) {
                edges.push(IncomingEdge { from: RawNode(from), completes: data == 0 });
            }
            Ok(edges)
        };
        // CUDA fills a list as far as it can and says how far, so one call serves most nodes.
        if self.is_cuda() {
            let edges: SmallVec<_> = fetch(&mut [0; USUAL_EDGES], &mut [0; USUAL_EDGES])?;
            if edges.len() < USUAL_EDGES {
                return Ok(edges);
            }
        }
        let count = output(|out| list(null_mut(), null_mut(), out))?;
        fetch(&mut vec![0; count], &mut vec![0; count])
    }

    /// Adds edges that wait for completion.
    pub(in crate::native) fn add_edges(
        &self,
        graph: RawGraph,
        edges: &[(RawNode, RawNode)],
    ) -> Result<()> {
        // SAFETY: the handles are live, and each list has one for every edge.
        change_edges(edges, |from, to, count| unsafe {
            self.driver.add_edges(graph.0, from, to, count)
        })
    }

    pub(in crate::native) fn destroy_node(&self, node: RawNode) -> Result<()> {
        // SAFETY: the node is live.
        unsafe { self.driver.destroy_node(node.0) }.check()
    }

    pub(in crate::native) fn clone_graph(&self, graph: RawGraph) -> Result<RawGraph> {
        // SAFETY: the graph is live, and the output is valid.
        output(|out| unsafe { self.driver.clone_graph(out, graph.0) }).map(RawGraph)
    }

    pub(in crate::native) fn find_in_clone(
        &self,
        node: RawNode,
        clone: RawGraph,
    ) -> Result<RawNode> {
        // SAFETY: both handles are live, and the output is valid.
        output(|out| unsafe { self.driver.find_in_clone(out, node.0, clone.0) }).map(RawNode)
    }

    pub(in crate::native) fn destroy_graph(&self, graph: RawGraph) -> Result<()> {
        // SAFETY: the graph is live.
        unsafe { self.driver.destroy_graph(graph.0) }.check()
    }

    /// Has the driver run `notice`, on any thread, once the graph and all its clones and execs are
    /// gone. It may also run after a failure. It must not call the driver, block or panic.
    pub(in crate::native) fn when_gone(&self, graph: RawGraph, notice: Notice) -> Result<()> {
        let notice = Box::into_raw(Box::new(notice));
        // SAFETY: `notify` takes this box, and the output is valid.
        let object = output(|out| unsafe {
            self.driver.create_object(out, notice.cast(), notify, 1, NO_DESTRUCTOR_SYNC)
        });
        // SAFETY: the driver did not take the box.
        let object = object.inspect_err(|_| drop(unsafe { Box::from_raw(notice) }))?;
        // SAFETY: both handles are live.
        let given = unsafe { self.driver.give_object(graph.0, object, 1, 0) }.check();
        // SAFETY: this is the reference that the object was created with.
        unsafe { self.driver.release_object(object, 1) }.check().and(given)
    }
}
