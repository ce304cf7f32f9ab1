"""Alternates eager steps and graph replays of real models, and reports memory and time.

    PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync python3 alternating.py [MODEL ...]

Run it plainly, and under `graphmem run --eager`. Memory is the fall in the device's free memory
from when the weights and the libraries are loaded. Exits 1 if a replay differs from the eager step.
"""

import gc
import statistics
import sys
import time

import models
import torch
from cuda.bindings import driver

ROUNDS = 40


def measure(name: str) -> bool:
    step, result = models.make_step(name)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step()
        step()
        torch.cuda.synchronize()
        expected = result.cpu()
        gc.collect()
        torch.cuda.empty_cache()
        free_before = torch.cuda.mem_get_info()[0]

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            step()
        times, least_free = [], free_before
        for _ in range(ROUNDS):
            start = time.perf_counter()
            step()
            result.fill_(float("nan"))
            graph.replay()
            torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
            least_free = min(least_free, torch.cuda.mem_get_info()[0])
    error = models.relative_error(result, expected)
    print(
        f"{name}: {(free_before - least_free) / models.MIB:.0f} MiB, "
        f"a step and a replay {statistics.median(times[3:]) * 1e3:.2f} ms "
        f"(at best {min(times) * 1e3:.2f}), "
        f"relative error {error:.1e}",
        flush=True,
    )
    return error < models.TOLERANCE


if __name__ == "__main__":
    agreed = []
    for model_name in sys.argv[1:] or list(models.MODELS):
        agreed.append(measure(model_name))
        gc.collect()
        torch.cuda.empty_cache()
        driver.cuDeviceGraphMemTrim(0)
    sys.exit(0 if all(agreed) else 1)
