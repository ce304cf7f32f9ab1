"""graphmem's memory under PyTorch's CUDA graphs. Importing this module does not import PyTorch."""

import contextlib
import threading
from collections.abc import Iterator

from . import _build, _hooks, _support
from ._proxy import Proxy

__all__ = ["enable", "lend", "pause", "resume", "trim"]

_enabling = threading.Lock()
_proxy: Proxy | None = None


def enable(*, check: bool = False) -> None:
    """Serves all graphs that are captured from now on. A second call does nothing.

    The first call with a given PyTorch compiles a small library, and caches it.

    Args:
        check: guards each tensor that a capture makes, and has each replay wait, and raise RuntimeError if
            a kernel wrote past one. It is slow, and no two such tensors share memory.

    Raises:
        RuntimeError: this PyTorch cannot be served, or there is no compiler. PyTorch is left as it was.
    """
    global _proxy
    with _enabling:
        if _proxy is None:
            proxy = Proxy(_build.cached_library(_support.find_pytorch()))
            proxy.call("enable", check)
            _hooks.hook_graphs(proxy, check)
            _proxy = proxy


@contextlib.contextmanager
def lend() -> Iterator[None]:
    """Lets the eager work in this block, on the current device, use the graphs' idle memory.

    Whatever your graphs have left in freed memory is lost, so use it between whole steps. It waits for
    the device at both ends.
    """
    proxy = _enabled()
    import torch

    device = torch.cuda.current_device()
    proxy.call_between_launches("begin_loan", device)
    try:
        yield
    finally:
        proxy.call("end_loan", device)


def trim() -> None:
    """Gives the graphs' idle memory to the driver. The next replay takes it back.

    Whatever your graphs have left in freed memory is lost, so use it between whole steps.
    """
    _enabled().call_between_launches("trim")


def pause() -> None:
    """As `trim`, and also moves the tensors made in captures to the host until `resume`."""
    _hooks.hook_graph_trees(_enabled())
    _enabled().call_between_launches("pause")


def resume() -> None:
    """Puts back all memory that `pause` or `trim` gave away, at the same addresses."""
    _enabled().call("resume")


def _enabled() -> Proxy:
    if _proxy is None:
        raise RuntimeError("call graphmem.torch.enable() first")
    return _proxy
