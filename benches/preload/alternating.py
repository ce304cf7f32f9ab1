"""Alternates eager steps and graph replays of real models, with and without graphmem.

    python3 alternating.py [--graphmem COMMAND] [--pairs N] [--turns N] MODEL ...

It prints a Markdown table, and exits 1 if a replay differs from the eager step. A model's speed on
the host differs between processes and drifts with time, so several processes of each kind take
turns on the card. Memory is the fall in the device's free memory from when the weights are loaded.
"""

import argparse
import os
import pathlib
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

WORKER = [sys.executable, str(pathlib.Path(__file__).with_name("alternating_worker.py"))]


class Worker:
    def __init__(self, command: list[str]) -> None:
        settings = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
        self.process = subprocess.Popen(
            command, env=settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send(self, request: str) -> None:
        print(request, file=self.process.stdin, flush=True)

    def receive(self) -> list[float]:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"a worker has ended with status {self.process.wait()}")
        return [float(word) for word in line.split()]

    def ask(self, request: str) -> list[float]:
        self.send(request)
        return self.receive()


def time_in_turn(workers: list[Worker], turns: int) -> list[list[float]]:
    """Each worker's times. A turn's first round finds the caches cold, so it is left out."""
    times: dict[Worker, list[float]] = {worker: [] for worker in workers}
    for turn in range(turns):
        for worker in workers if turn % 2 else reversed(workers):
            times[worker].append(worker.ask("time 2")[1])
    return list(times.values())


def percent_slower(ours: list[float], theirs: list[float]) -> float:
    """It compares rounds that ran one after the other."""
    return statistics.median(100 * (a / b - 1) for a, b in zip(ours, theirs, strict=True))


def measure(name: str, workers: list[Worker], turns: int) -> None:
    """Every other worker has graphmem, from the first on."""
    for worker in workers:
        worker.send(name)
    for worker in workers:
        worker.receive()
    memory = [worker.ask("capture")[0] for worker in workers]
    times = time_in_turn(workers, turns)
    ours, theirs = times[::2], times[1::2]
    changes = list(map(percent_slower, ours, theirs))
    error = statistics.stdev(changes) / len(changes) ** 0.5
    print(
        f"| {name} | {max(memory[::2]):,.0f} | {min(memory[1::2]):,.0f} "
        f"| {statistics.median(chain(*ours)):.2f} | {statistics.median(chain(*theirs)):.2f} "
        f"| {statistics.mean(changes):+.1f}% ± {error:.1f} |",
        flush=True,
    )
    for worker in workers:
        worker.ask("end")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--graphmem", default="graphmem", help="the command's path")
    parser.add_argument("--pairs", type=int, default=4, choices=range(2, 17), metavar="N")
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("models", nargs="+", help="those of models.py")
    arguments = parser.parse_args()
    commands = [[arguments.graphmem, "run", "--eager", "--", *WORKER], WORKER]
    workers = [Worker(command) for command in commands * arguments.pairs]
    print("| Model | With, MiB | Without, MiB | A round with, ms | Without, ms | Change |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.models:
        measure(name, workers, arguments.turns)
    with ThreadPoolExecutor(len(workers)) as threads:
        threads.map(lambda worker: worker.process.communicate(), workers)


if __name__ == "__main__":
    main()
