//! Captures, memory nodes and execs.

use std::ffi::c_int;

use graphmem::driver::{AllocParams, CudaUpdateResult};
use graphmem::native::{RawExec, RawGraph, RawNode, RawStream};

use crate::arguments::{Given, In, Out, Site, Unread};
use crate::layouts::{CudaInstantiateParams, HipInstantiateParams, NodeHeader};
use crate::{captures, execs, instantiation, nodes, updates};

exports! { |call, real|
    [cuStreamBeginCapture cuStreamBeginCapture_ptsz] [] (stream: Unread) => captures::begin(call, RawGraph(0));
    [cuStreamBeginCapture_v2 cuStreamBeginCapture_v2_ptsz] [hipStreamBeginCapture hipStreamBeginCapture_spt]
        (stream: Unread, mode: c_int) => captures::begin(call, RawGraph(0));
    [cuStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph_ptsz] [hipStreamBeginCaptureToGraph]
        (stream: Unread, graph: RawGraph, before: Unread, edge_data: Unread, count: u64, mode: c_int)
        => captures::begin(call, graph);
    [cuStreamEndCapture cuStreamEndCapture_ptsz] [hipStreamEndCapture hipStreamEndCapture_spt]
        (stream: Given<RawStream>, out: Out<RawGraph>) => captures::end(call, stream, out);

    [cuGraphAddMemAllocNode] [hipGraphAddMemAllocNode]
        (out: Out<RawNode>, graph: Given<RawGraph>, before: In<RawNode>, count: u64, params: Out<AllocParams>)
        // SAFETY: `count` is the length of `before`.
        => nodes::add_alloc(call, unsafe { Site::new(out, graph, before, count) }, params);
    [cuGraphAddMemFreeNode] [hipGraphAddMemFreeNode hipDrvGraphAddMemFreeNode]
        (out: Out<RawNode>, graph: Given<RawGraph>, before: In<RawNode>, count: u64, address: u64)
        // SAFETY: as above.
        => nodes::add_free(call, unsafe { Site::new(out, graph, before, count) }, address);
    [cuGraphAddNode] [hipGraphAddNode]
        (out: Out<RawNode>, graph: Given<RawGraph>, before: In<RawNode>, count: u64, params: Out<NodeHeader>)
        // SAFETY: as above.
        => nodes::add_any(call, unsafe { Site::new(out, graph, before, count) }, params);
    // An alloc or a free waits for its dependencies to complete, whatever the edge data says.
    [cuGraphAddNode_v2] []
        (out: Out<RawNode>, graph: Given<RawGraph>, before: In<RawNode>, edge_data: Unread, count: u64,
            params: Out<NodeHeader>)
        // SAFETY: as above.
        => nodes::add_any(call, unsafe { Site::new(out, graph, before, count) }, params);
    [cuGraphNodeGetType] [hipGraphNodeGetType] (node: Given<RawNode>, out: Out<c_int>)
        if call.runtime.is_serving() => nodes::get_type(call, node, out);
    [cuGraphMemAllocNodeGetParams] [hipGraphMemAllocNodeGetParams] (node: Given<RawNode>, out: Out<AllocParams>)
        if call.runtime.is_serving() => nodes::get_alloc(call, node, out);
    [cuGraphMemFreeNodeGetParams] [hipGraphMemFreeNodeGetParams] (node: Given<RawNode>, out: Out<u64>)
        if call.runtime.is_serving() => nodes::get_free(call, node, out);

    [cuGraphInstantiate cuGraphInstantiate_v2] [hipGraphInstantiate]
        (out: Out<RawExec>, graph: Given<RawGraph>, node: Unread, log: Unread, log_size: u64)
        if call.runtime.is_serving() => instantiation::with_flags(call, out, graph, 0);
    [cuGraphInstantiateWithFlags] [hipGraphInstantiateWithFlags]
        (out: Out<RawExec>, graph: Given<RawGraph>, flags: u64)
        if call.runtime.is_serving() => instantiation::with_flags(call, out, graph, flags);
    [cuGraphInstantiateWithParams cuGraphInstantiateWithParams_ptsz] []
        (out: Out<RawExec>, graph: Given<RawGraph>, params: Out<CudaInstantiateParams>)
        if call.runtime.is_serving() => instantiation::with_cuda_params(call, out, graph, params);
    [] [hipGraphInstantiateWithParams]
        (out: Out<RawExec>, graph: Given<RawGraph>, params: Out<HipInstantiateParams>)
        if call.runtime.is_serving() => instantiation::with_hip_params(call, out, graph, params);

    [cuGraphExecUpdate_v2] [] (exec: RawExec, graph: Given<RawGraph>, out: Out<CudaUpdateResult>)
        if call.runtime.is_serving() => updates::with_info(call, exec, graph, out);
    [cuGraphExecUpdate] [hipGraphExecUpdate]
        (exec: RawExec, graph: Given<RawGraph>, node: Out<RawNode>, result: Out<c_int>)
        if call.runtime.is_serving() => updates::with_node(call, exec, graph, node, result);

    [cuGraphUpload cuGraphUpload_ptsz] [hipGraphUpload] (exec: RawExec, stream: Given<RawStream>)
        if call.runtime.is_serving() => execs::upload(call, exec, stream);
    [cuGraphExecGetFlags] [hipGraphExecGetFlags] (exec: RawExec, out: Out<u64>)
        if call.runtime.is_serving() => execs::get_flags(call, exec, out);
    [cuGraphExecDestroy] [hipGraphExecDestroy] (exec: RawExec)
        if call.runtime.is_serving() => execs::destroy(call, exec);
}
