"""One process of alternating.py. It answers each line that it reads with a line of numbers."""

import contextlib
import gc
import os
import sys
import time

import models
import torch
from cuda.bindings import driver

SETTLING_ROUNDS = 4


class Alternation:
    """A model that has warmed up on the current stream, and holds only its weights."""

    def __init__(self, name: str) -> None:
        self.step, self.result = models.make_step(name)
        self.step()
        self.step()
        self.expected = self.result.cpu()
        self.graph = torch.cuda.CUDAGraph()
        gc.collect()
        torch.cuda.empty_cache()

    def capture(self) -> float:
        """Returns the most MiB that the device has lost in the first rounds."""
        free_before = least_free = torch.cuda.mem_get_info()[0]
        with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()):
            self.step()
        for _ in range(SETTLING_ROUNDS):
            self.round()
            least_free = min(least_free, torch.cuda.mem_get_info()[0])
        return float((free_before - least_free) / models.MIB)

    def round(self) -> float:
        """Returns the milliseconds that an eager step and a replay take."""
        start = time.perf_counter()
        self.step()
        self.result.fill_(float("nan"))
        self.graph.replay()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e3

    def check(self) -> None:
        error = models.relative_error(self.result, self.expected)
        if not error < models.TOLERANCE:
            sys.exit(f"a replay differs from the eager step: relative error {error:.1e}")


def run_on(processors: set[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), processors)


def answer(*numbers: float) -> None:
    print(*numbers, flush=True)


def serve(name: str) -> None:
    model = Alternation(name)
    # Processors differ in speed, so all workers take their turns on the same one.
    processors = os.sched_getaffinity(0)
    run_on({max(processors)})
    answer()
    for line in sys.stdin:
        match line.split():
            case ["capture"]:
                answer(model.capture())
            case ["time", rounds]:
                answer(*[model.round() for _ in range(int(rounds))])
            case ["end"]:
                run_on(processors)
                model.check()
                answer()
                return


if __name__ == "__main__":
    with torch.cuda.stream(torch.cuda.Stream()):
        for request in sys.stdin:
            serve(request.strip())
            gc.collect()
            torch.cuda.empty_cache()
            driver.cuDeviceGraphMemTrim(0)
