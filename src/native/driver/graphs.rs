//! Reading and editing the vendor's graphs.

use std::ffi::{c_uint, c_void};
use std::ptr::null_mut;

use smallvec::SmallVec;

use super::table::{CopyWords, CudaFill, EdgeData, HipFill, Vendor};
use super::{Calls, output};
use crate::Result;
use crate::native::{RawGraph, RawNode};

const NO_DESTRUCTOR_SYNC: c_uint = 1;

/// What a node does, as far as memory cares.
pub(in crate::native) enum NodeKind {
    Fill {
        address: u64,
        value: u32,
    },
    /// Its two ends. One that the driver does not tell is zero.
    Copy([u64; 2]),
    Child(RawGraph),
    /// One of the vendor's own alloc nodes.
    VendorAlloc,
    Conditional,
    Other,
}

impl NodeKind {
    /// The addresses at which a memset or a copy starts.
    pub(in crate::native) fn ends(&self) -> Option<[u64; 2]> {
        match *self {
            Self::Fill { address, .. } => Some([address; 2]),
            Self::Copy(ends) => Some(ends),
            _ => None,
        }
    }
}

/// An edge into some node.
pub(in crate::native) struct Edge {
    pub(in crate::native) from: RawNode,
    /// False if the node may start as soon as `from` has, as on a programmatic edge.
    pub(in crate::native) completes: bool,
}

type Edges = SmallVec<[Edge; 2]>;

/// An empty list as both vendors want it: a null pointer.
fn pointer(nodes: &[RawNode]) -> *const RawNode {
    if nodes.is_empty() { std::ptr::null() } else { nodes.as_ptr() }
}

type Notice = Box<dyn FnOnce() + Send>;

unsafe extern "C" fn notify(notice: *mut c_void) {
    // SAFETY: the driver calls this once, with the box that `when_gone` gave it.
    (unsafe { Box::from_raw(notice.cast::<Notice>()) })();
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
        let list = self.table.common.nodes;
        // SAFETY: the graph is live, and the output is valid.
        let count = output(|out| unsafe { call!(self.table, list, graph, null_mut(), out) })?;
        let mut count = limit.min(count);
        let mut nodes = vec![RawNode(0); count];
        if count > 0 {
            // SAFETY: the list has room for `count` nodes.
            unsafe { call!(self.table, list, graph, nodes.as_mut_ptr(), &mut count) }?;
        }
        nodes.truncate(count);
        Ok(nodes)
    }

    /// The edges into a node. Asking node by node is linear, where CUDA's list of all edges is not.
    pub(in crate::native) fn dependencies(&self, node: RawNode) -> Result<Edges> {
        let list = |nodes, data, count: *mut usize| match &self.table.vendor {
            // SAFETY: the node is live, and the lists are both null or have room for `count` edges.
            Vendor::Cuda(cuda) => unsafe {
                call!(self.table, cuda.dependencies, node, nodes, data, count)
            },
            // SAFETY: as above.
            Vendor::Hip(hip, _) => unsafe {
                call!(self.table, hip.dependencies, node, nodes, count)
            },
        };
        let mut count = output(|out| list(null_mut(), null_mut(), out))?;
        let mut nodes = SmallVec::<[RawNode; 4]>::from_elem(RawNode(0), count);
        let mut data = SmallVec::<[EdgeData; 4]>::from_elem(0, count);
        if count > 0 {
            list(nodes.as_mut_ptr(), data.as_mut_ptr(), &mut count)?;
        }
        let edges = nodes.into_iter().zip(data).take(count);
        Ok(edges.map(|(from, data)| Edge { from, completes: data == 0 }).collect())
    }

    pub(in crate::native) fn kind(&self, node: RawNode) -> Result<NodeKind> {
        let (table, common) = (self.table, &self.table.common);
        // SAFETY: the node is live, and the output is valid.
        let number = output(|out| unsafe { call!(table, common.node_type, node, out) })?;
        Ok(match (number, &table.vendor) {
            (1, vendor) => {
                // SAFETY: the output has room for either vendor's parameters.
                let words = output(|out| unsafe { call!(table, common.copy_params, node, out) });
                // HIP cannot describe every kind of copy node.
                let words: CopyWords = words.unwrap_or_default();
                NodeKind::Copy(match vendor {
                    // `srcDevice` and `dstDevice`.
                    Vendor::Cuda(_) => [words[6], words[17]],
                    // `srcPtr.ptr` and `dstPtr.ptr`.
                    Vendor::Hip(..) => [words[4], words[12]],
                })
            }
            (2, Vendor::Cuda(cuda)) => {
                // SAFETY: it is a memset node, and the output is valid.
                let fill = output(|out| unsafe { call!(table, cuda.fill_params, node, out) })?;
                NodeKind::Fill { address: fill.address, value: fill.value }
            }
            (2, Vendor::Hip(hip, _)) => {
                // SAFETY: as above.
                let fill = output(|out| unsafe { call!(table, hip.fill_params, node, out) })?;
                NodeKind::Fill { address: fill.address, value: fill.value }
            }
            (4, _) => {
                // SAFETY: it is a child node, and the output is valid.
                NodeKind::Child(output(|out| unsafe { call!(table, common.child, node, out) })?)
            }
            (10, _) => NodeKind::VendorAlloc,
            (13, Vendor::Cuda(_)) => NodeKind::Conditional,
            _ => NodeKind::Other,
        })
    }

    /// Adds a node that sets `words` 32-bit words.
    pub(in crate::native) fn add_fill(
        &self,
        graph: RawGraph,
        dependencies: &[RawNode],
        (address, words): (u64, u64),
        value: u32,
    ) -> Result<RawNode> {
        let (before, count) = (pointer(dependencies), dependencies.len());
        let (pitch, element_size, width, height) = (4 * words, 4, words, 1);
        output(|out| match &self.table.vendor {
            Vendor::Cuda(cuda) => {
                let fill = CudaFill { address, pitch, value, element_size, width, height };
                let context = self.driver.context;
                // SAFETY: the handles are live, and the pointers are valid for the call.
                unsafe {
                    call!(self.table, cuda.add_fill, out, graph, before, count, &fill, context)
                }
            }
            Vendor::Hip(hip, _) => {
                let fill = HipFill { address, pitch, value, element_size, width, height };
                // SAFETY: as above.
                unsafe { call!(self.table, hip.add_fill, out, graph, before, count, &fill) }
            }
        })
    }

    pub(in crate::native) fn add_empty(&self, graph: RawGraph) -> Result<RawNode> {
        let add = self.table.common.add_empty;
        // SAFETY: the graph is live, and the output is valid.
        output(|out| unsafe { call!(self.table, add, out, graph, pointer(&[]), 0) })
    }

    /// Adds edges that wait for completion.
    pub(in crate::native) fn add_edges(
        &self,
        graph: RawGraph,
        edges: &[(RawNode, RawNode)],
    ) -> Result<()> {
        if edges.is_empty() {
            return Ok(());
        }
        let (from, to): (Vec<_>, Vec<_>) = edges.iter().copied().unzip();
        let add = self.table.common.add_edges;
        // SAFETY: the handles are live, and each list has one for every edge.
        unsafe { call!(self.table, add, graph, from.as_ptr(), to.as_ptr(), edges.len()) }
    }

    pub(in crate::native) fn destroy_node(&self, node: RawNode) -> Result<()> {
        // SAFETY: the node is live.
        unsafe { call!(self.table, self.table.common.destroy_node, node) }
    }

    pub(in crate::native) fn clone_graph(&self, graph: RawGraph) -> Result<RawGraph> {
        // SAFETY: the graph is live, and the output is valid.
        output(|out| unsafe { call!(self.table, self.table.common.clone, out, graph) })
    }

    pub(in crate::native) fn find_in_clone(
        &self,
        node: RawNode,
        clone: RawGraph,
    ) -> Result<RawNode> {
        // SAFETY: both handles are live, and the output is valid.
        output(|out| unsafe {
            call!(self.table, self.table.common.find_in_clone, out, node, clone)
        })
    }

    pub(in crate::native) fn destroy_graph(&self, graph: RawGraph) -> Result<()> {
        // SAFETY: the graph is live.
        unsafe { call!(self.table, self.table.common.destroy_graph, graph) }
    }

    /// Has the driver run `notice`, on any thread, once the graph and all its clones and execs are
    /// gone. It may also run after a failure. It must not call the driver, block or panic.
    pub(in crate::native) fn when_gone(&self, graph: RawGraph, notice: Notice) -> Result<()> {
        let (table, common) = (self.table, &self.table.common);
        let notice = Box::into_raw(Box::new(notice));
        // SAFETY: `notify` takes this box, and the output is valid.
        let object = output(|out| unsafe {
            call!(table, common.create_object, out, notice.cast(), notify, 1, NO_DESTRUCTOR_SYNC)
        });
        // SAFETY: the driver did not take the box.
        let object = object.inspect_err(|_| drop(unsafe { Box::from_raw(notice) }))?;
        // SAFETY: both handles are live.
        let given = unsafe { call!(table, common.give_object, graph, object, 1, 0) };
        // SAFETY: this is the reference that the object was created with.
        unsafe { call!(table, common.release_object, object, 1) }.and(given)
    }
}
