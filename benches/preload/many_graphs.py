"""Keeps twenty graphs of one model alive, at different batch sizes, and replays them at random.

    PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync python3 many_graphs.py

It prints the device memory that the largest takes alone, and that all take together.
It exits 1 if a replay differs from the eager step.
"""

import ctypes
import gc
import random
import sys
from collections.abc import Callable

import torch
import torchvision

MIB = 1 << 20
GRAPHS = 20

Step = Callable[[int], torch.Tensor]


def resnet() -> tuple[Step, range]:
    model = torchvision.models.resnet50().eval().to(torch.bfloat16)
    batches = range(8, 8 * GRAPHS + 1, 8)
    images = torch.randn(batches[-1], 3, 224, 224, dtype=torch.bfloat16)
    return lambda batch: model(images[:batch]), batches


def encoder() -> tuple[Step, range]:
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).eval().to(torch.bfloat16)
    batches = range(4, 4 * GRAPHS + 1, 4)
    tokens = torch.randn(batches[-1], 512, 1024, dtype=torch.bfloat16)
    return lambda batch: model(tokens[:batch]), batches


def free_bytes() -> int:
    torch.cuda.synchronize()
    gc.collect()
    torch.cuda.empty_cache()
    return int(torch.cuda.mem_get_info()[0])


def sample(output: torch.Tensor) -> torch.Tensor:
    """Some values of every item in the batch, on the host."""
    return output.flatten(1)[:, -1000:].cpu().double()


def replay(step: Step, expected: dict[int, torch.Tensor]) -> tuple[float, float, float]:
    """The MiB that the graphs take, the MiB of their outputs, and the worst relative error."""
    order = list(expected)
    random.shuffle(order)
    before = free_bytes()
    graphs, outputs = {}, {}
    for batch in order:
        graphs[batch] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graphs[batch], stream=torch.cuda.current_stream()):
            outputs[batch] = step(batch)
    worst = 0.0
    for _ in range(3):
        random.shuffle(order)
        for batch in order:
            graphs[batch].replay()
        # Read only after all have run, so that one graph overwriting another's output shows.
        for batch, output in outputs.items():
            error = (sample(output) - expected[batch]).norm() / expected[batch].norm()
            worst = max(worst, error.nan_to_num(1.0).item())
            output.fill_(float("nan"))
    taken = before - free_bytes()
    return taken / MIB, sum(output.nbytes for output in outputs.values()) / MIB, worst


def measure(build: Callable[[], tuple[Step, range]]) -> bool:
    with torch.device("cuda"):
        step, batches = build()
    expected = {batch: sample(step(batch)) for batch in batches}
    # A kernel takes device memory when it is first used, which is no graph's.
    step(batches[0]).fill_(0)
    largest, _, first = replay(step, {batches[-1]: expected[batches[-1]]})
    trim()
    together, outputs, second = replay(step, expected)
    trim()
    print(
        f"{build.__name__}, batches {batches[0]} to {batches[-1]}: largest {largest:.0f} MiB, "
        f"all {together:.0f} MiB, outputs {outputs:.0f} MiB, "
        f"(all - outputs) / largest {(together - outputs) / largest:.3f}, "
        f"relative error {max(first, second):.1e}",
        flush=True,
    )
    return max(first, second) < 5e-2


def trim() -> None:
    """Gives idle graph memory back, through the runtime so that the preload library sees it."""
    free_bytes()
    runtime = ctypes.CDLL(None)
    if not hasattr(runtime, "cudaDeviceGraphMemTrim"):
        runtime = ctypes.CDLL(f"libcudart.so.{str(torch.version.cuda).split('.')[0]}")
    if runtime.cudaDeviceGraphMemTrim(0) != 0:
        sys.exit("cudaDeviceGraphMemTrim failed")


if __name__ == "__main__":
    random.seed(0)
    with torch.no_grad(), torch.cuda.stream(torch.cuda.Stream()):
        agreed = [measure(build) for build in (resnet, encoder)]
    sys.exit(0 if all(agreed) else 1)
