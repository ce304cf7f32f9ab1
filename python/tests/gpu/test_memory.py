"""PyTorch's figures and cache, loans, trims and pauses."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import graphmem
import pytest
import torch
from helpers import MIB, capture, ones, settled_mib


def test_figures_include_our_memory_and_empty_cache_frees_a_dead_graphs():
    before, allocated = settled_mib(), torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    graph, out = capture(lambda: ones(256)[: 1 << 20].clone())
    assert (torch.cuda.memory_allocated() - allocated) // MIB == 4
    eager = ones(100)
    del eager
    assert (torch.cuda.max_memory_allocated() - allocated) // MIB == 260
    assert 260 <= settled_mib() - before <= 270
    assert sum(it["total_size"] for it in torch.cuda.memory_snapshot()) == torch.cuda.memory_reserved()
    assert "Allocated memory" in torch.cuda.memory_summary()

    graph.replay()
    del graph
    assert settled_mib() - before <= 40 and out.unique().tolist() == [1]
    del out
    assert settled_mib() - before <= 2


def test_a_loan_costs_the_larger_of_the_two_and_its_results_outlive_it():
    before = settled_mib()
    graph, out = capture(lambda: (ones(256) * 2).max())
    torch.cuda.reset_peak_memory_stats()
    results = []
    for turn in range(3):
        with graphmem.torch.lend():
            results.append((ones(200) * turn).max())
        graph.replay()
        assert out.item() == 2
    assert [it.item() for it in results] == [0, 1, 2]
    assert torch.cuda.max_memory_reserved() // MIB - before <= 512 + 40


def test_a_replay_inside_a_loan_takes_its_memory_back():
    graph, out = capture(lambda: (ones(64) * 2).max())
    with graphmem.torch.lend():
        held = ones(128) * 5
        graph.replay()
        assert out.item() == 2 and held.unique().tolist() == [5]


def test_a_pause_gives_all_back_and_a_resume_restores_live_tensors():
    x, before = ones(64), settled_mib()
    graph, out = capture(lambda: (x * 2) + 1)
    graph.replay()
    free = torch.cuda.mem_get_info()[0]
    graphmem.torch.pause()
    assert settled_mib() - before <= 2 and torch.cuda.mem_get_info()[0] - free >= 120 * MIB
    for refused in (graph.replay, lambda: capture(lambda: x + 1), graphmem.torch.lend().__enter__):
        with pytest.raises(RuntimeError, match="paused"):
            refused()
    graphmem.torch.resume()
    assert out.unique().tolist() == [3]
    assert torch.rand(1, device="cuda").item() < 1 and torch.cuda.current_stream() == torch.cuda.default_stream()
    x.fill_(2)
    graph.replay()
    assert out.unique().tolist() == [5]


def test_a_pause_leaves_what_a_loan_made_and_a_small_loan_after_empty_cache_takes_little():
    x, before = torch.ones(512, 512, device="cuda"), settled_mib()
    with torch.cuda.stream(torch.cuda.Stream()):
        with graphmem.torch.lend():
            product = x @ x
            ones(1024)
        graphmem.torch.pause()
        assert (product @ x).unique().tolist() == [512 * 512]
    graphmem.torch.resume()
    settled_mib()
    with graphmem.torch.lend():
        ones(1)
        assert torch.cuda.memory_reserved() // MIB - before < 200


def test_replays_on_one_thread_survive_trims_on_another():
    graph, out = capture(lambda: (ones(64) * 2).max())
    with ThreadPoolExecutor() as workers:
        trims = workers.submit(lambda: [graphmem.torch.trim() for _ in range(200)])
        while not trims.done():
            graph.replay()
            assert out.item() == 2
        trims.result()


def test_on_a_full_device_each_side_gets_the_others_idle_memory():
    def big():
        return ones(4096)[:8].clone()

    settled_mib()
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - 6144 * MIB, dtype=torch.uint8, device="cuda")
    graph, out = capture(big)
    with pytest.raises(torch.OutOfMemoryError, match="graphmem holds 4"):
        big()
    failures = torch.cuda.memory_stats()["num_ooms"]
    with graphmem.torch.lend():
        big()
    graphmem.torch.trim()
    big()
    graph.replay()
    assert out.tolist() == [1] * 8
    del graph, out
    big()
    assert torch.cuda.memory_stats()["num_ooms"] == failures
    with graphmem.torch.lend(), pytest.raises(torch.OutOfMemoryError, match="graphmem"):
        ones(8192)
    del ballast


def test_two_ranks_train_with_graphs_pause_and_resume():
    script = Path(__file__).with_name("two_ranks.py")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--nproc-per-node=2"]
    result = subprocess.run([*torchrun, script], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0 and result.stdout.count("agrees") == 2, result.stderr


def test_the_checking_mode_reports_an_overrun():
    script = Path(__file__).with_name("overrun.py")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
