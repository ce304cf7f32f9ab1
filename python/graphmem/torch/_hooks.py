"""What we add to PyTorch's Python classes, where its allocator hears nothing or hears too late."""

import functools
import inspect
import sys
from typing import Any

from ._proxy import Proxy


def hook_graphs(proxy: Proxy, check: bool) -> None:
    import torch

    graph_class, context_class = torch.cuda.CUDAGraph, torch.cuda.graph
    stock_replay, stock_begin, stock_enter = graph_class.replay, graph_class.capture_begin, context_class.__enter__

    @functools.wraps(stock_replay)
    def replay(self: torch.cuda.CUDAGraph) -> None:
        proxy.launch(self.pool, lambda: stock_replay(self))
        if check:
            torch.cuda.synchronize()
            proxy.call("check")

    @functools.wraps(stock_begin)
    def capture_begin(
        self: torch.cuda.CUDAGraph, pool: tuple[int, int] | None = None, capture_error_mode: str = "global"
    ) -> None:
        proxy.call("prepare", torch.cuda.current_device())
        stock_begin(self, pool, capture_error_mode)
        if pool is not None and _is_making_graphed_callables():
            proxy.call("protect", *pool)

    @functools.wraps(stock_enter)
    def enter(self: torch.cuda.graph) -> None:
        # If `capture_begin` raised, the thread would stay on the capture's stream.
        proxy.call("prepare", self.capture_stream.device_index)
        stock_enter(self)

    graph_class.replay, graph_class.capture_begin, context_class.__enter__ = replay, capture_begin, enter


def _is_making_graphed_callables() -> bool:
    """Their backward reads what their forward left in freed memory, with the user's code in between.

    The function itself is not wrapped, since programs may have imported it already, and libraries have copies.
    """
    frame = inspect.currentframe()
    while frame is not None and not frame.f_code.co_name.endswith("make_graphed_callables"):
        frame = frame.f_back
    return frame is not None


def hook_graph_trees(proxy: Proxy) -> None:
    """They write a model's inputs into their pool before they replay, which a pause must refuse too."""
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    if trees is None or hasattr(trees.CUDAGraphTreeManager, "_has_graphmem_hook"):
        return
    stock_run = trees.CUDAGraphTreeManager.run

    @functools.wraps(stock_run)
    def run(self: Any, new_inputs: object, function_id: object) -> object:  # noqa: ANN401
        proxy.reclaim(lambda: self.cuda_graphs_thread_pool)
        return stock_run(self, new_inputs, function_id)

    trees.CUDAGraphTreeManager.run = run
    trees.CUDAGraphTreeManager._has_graphmem_hook = True
