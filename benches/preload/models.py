"""Captures one step of real models as a CUDA graph and reports the device memory it takes.

    python3 models.py [--record DIR] [MODEL ...]

PYTORCH_CUDA_ALLOC_CONF picks the allocator: unset, expandable_segments:True or
backend:cudaMallocAsync. --record (with it unset) writes each step's buffers as a trace.
Weights are random; nothing is downloaded. Exits 1 if a replay differs from the eager step.
"""

import argparse
import gc
import pathlib
import sys
import time
from collections.abc import Callable

import torch
import torchvision
import transformers
from cuda.bindings import driver

MIB = 1 << 20
TOLERANCE = 5e-2

Model = tuple[torch.nn.Module, Callable[[], torch.Tensor]]


def language_model(config: transformers.LlamaConfig, batch: int, length: int) -> Model:
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")
    ids = torch.randint(0, 1000, (batch, length))
    mask = torch.ones(length, length, dtype=torch.bool).tril().expand(batch, 1, -1, -1).contiguous()
    return model, lambda: model(input_ids=ids, attention_mask=mask, use_cache=False).logits


def llama(batch: int, length: int) -> Model:
    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=5632,
        num_hidden_layers=16,
        num_attention_heads=16,
        num_key_value_heads=4,
        vocab_size=32000,
    )
    return language_model(config, batch, length)


def vision(name: str, batch: int, side: int) -> Model:
    model = torchvision.models.get_model(name)
    if name.startswith("vit"):
        # It starts as zeros, which would check nothing.
        torch.nn.init.normal_(model.heads.head.weight, std=0.02)
    images = torch.randn(batch, 3, side, side, dtype=torch.bfloat16)
    return model, lambda: model(images)


MODELS: dict[str, Callable[[], Model]] = {
    "resnet50-infer": lambda: vision("resnet50", 64, 224),
    "resnet50-train": lambda: vision("resnet50", 64, 224),
    "vit-train": lambda: vision("vit_b_16", 32, 224),
    "densenet121-train": lambda: vision("densenet121", 32, 224),
    "efficientnet-infer": lambda: vision("efficientnet_b4", 32, 380),
    "llama-train": lambda: llama(4, 1024),
    "llama-prefill": lambda: llama(3, 1500),
    "llama-short": lambda: llama(8, 4),
}


def write_trace(path: pathlib.Path) -> None:
    actions = ("alloc", "free_completed")
    events = [
        e for e in torch.cuda.memory._snapshot()["device_traces"][0] if e["action"] in actions
    ]
    torch.cuda.memory._record_memory_history(None)
    rows: list[list[int]] = []
    live: dict[int, list[int]] = {}
    for tick, event in enumerate(events):
        if event["action"] == "alloc":
            live[event["addr"]] = [len(rows), tick, len(events), event["size"]]
            rows.append(live[event["addr"]])
        elif event["addr"] in live:
            live.pop(event["addr"])[2] = tick
    path.write_text(
        "id,lower,upper,size\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    )


def make_step(name: str) -> tuple[Callable[[], None], torch.Tensor]:
    """One step of the model, and the tensor in which it leaves part of its result."""
    training = name.endswith("train")
    with torch.device("cuda"):
        model, forward = MODELS[name]()
        result = torch.zeros(4096)
    model.to(torch.bfloat16).train(training)
    first_weight = next(
        m for m in model.modules() if isinstance(m, (torch.nn.Linear, torch.nn.Conv2d))
    ).weight

    def step() -> None:
        with torch.set_grad_enabled(training):
            if training:
                forward().float().square().mean().backward()
                result.copy_(first_weight.grad.flatten()[:4096])
                model.zero_grad(set_to_none=True)
            else:
                result.copy_(forward().flatten()[:4096])

    return step, result


def relative_error(result: torch.Tensor, expected: torch.Tensor) -> float:
    return float((result.cpu() - expected).double().norm() / expected.double().norm())


def measure(name: str, record: pathlib.Path | None) -> bool:
    step, result = make_step(name)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
        step()
    torch.cuda.synchronize()
    expected = result.cpu()
    result.fill_(float("nan"))
    gc.collect()
    torch.cuda.empty_cache()
    free_before = torch.cuda.mem_get_info()[0]
    if record:
        torch.cuda.memory._record_memory_history(context=None, max_entries=10**6)

    graph = torch.cuda.CUDAGraph()
    start = time.perf_counter()
    with torch.cuda.graph(graph, stream=stream):
        step()
    graph.replay()
    torch.cuda.synchronize()
    first = time.perf_counter() - start
    if record:
        write_trace(record / f"{name}.csv")
    times = []
    for _ in range(7):
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    taken = (free_before - torch.cuda.mem_get_info()[0]) / MIB
    error = relative_error(result, expected)
    print(
        f"{name}: {taken:.0f} MiB, capture and first replay {first * 1e3:.0f} ms, "
        f"replay {sorted(times)[3] * 1e3:.2f} ms, relative error {error:.1e}",
        flush=True,
    )
    return error < TOLERANCE


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--record", type=pathlib.Path)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    arguments = parser.parse_args()
    agreed = []
    for model_name in arguments.models:
        agreed.append(measure(model_name, arguments.record))
        gc.collect()
        driver.cuDeviceGraphMemTrim(0)
    sys.exit(0 if all(agreed) else 1)
