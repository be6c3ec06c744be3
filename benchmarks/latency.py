"""What a user waits for besides the kernel: the first call, and the overhead of each later one."""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

import loopfold as lf
from benchmarks.model_workloads import MODEL_WORKLOADS
from benchmarks.timing import interleaved, seconds
from benchmarks.workloads import WORKLOADS, bias_gelu, softmax


def _warm_up(x):
    return np.cos(x) + np.sum(x)


def _print_first_calls(library: str) -> None:
    """Run in a new process. Another function is compiled first, so that start-up is not counted."""
    if library == "torch.compile":
        import torch

        from benchmarks.namespaces import over, torch_as_numpy

        namespace = torch_as_numpy()

        def first_call(function, args):
            compiled = torch.compile(over(namespace, function), dynamic=False)
            return seconds(partial(compiled, *map(torch.from_numpy, args)))
    else:

        def first_call(function, args):
            return seconds(partial(lf.jit(function, strict=True), *args))

    print(first_call(_warm_up, [np.ones(1 << 20, np.float32)]))
    for function, make_args in (WORKLOADS | MODEL_WORKLOADS).values():
        print(first_call(function, make_args(np.random.default_rng(0), 1)))


def _first_calls(library: str) -> list[float]:
    with tempfile.TemporaryDirectory() as empty_cache:
        printed = subprocess.check_output(
            [sys.executable, "-m", "benchmarks.latency", library],
            env={**os.environ, "TORCHINDUCTOR_CACHE_DIR": empty_cache, "LOOPFOLD_CACHE_DIR": ""},
        )
    return [float(line) for line in printed.split()]


def report_first_calls() -> None:
    """Print each workload's first call, trace and compile included: the median of 3 processes."""
    rounds = [(_first_calls("loopfold"), _first_calls("torch.compile")) for _ in range(3)]
    ours, theirs = np.median(rounds, axis=0)
    print("| first call, ms | torch.compile | loopfold | ratio |\n|---|--:|--:|--:|")
    names = ["the first in a process", *WORKLOADS, *MODEL_WORKLOADS]
    for name, a, b in zip(names, ours, theirs, strict=True):
        print(f"| {name} | {b * 1e3:.0f} | {a * 1e3:.0f} | {a / b:.2f} |")
    ratio = statistics.geometric_mean(a / b for a, b in zip(ours[1:], theirs[1:], strict=True))
    print(f"| geometric mean of the workloads | | | {ratio:.2f} |")


def _print_first_call(name: str) -> None:
    """Run in a new process. The arrays are small, so that the kernel's own time hides nothing."""
    function, make_args = WORKLOADS[name]
    args = make_args(np.random.default_rng(0), 1 / 64)
    print(seconds(partial(lf.jit(function, strict=True), *args)))


def _first_call(name: str, cache: str) -> float:
    command = [sys.executable, "-m", "benchmarks.latency", name]
    return float(subprocess.check_output(command, env={**os.environ, "LOOPFOLD_CACHE_DIR": cache}))


def report_second_processes(rounds: int = 3) -> None:
    """Print the time of a process's first call with no kernel cache, and with a filled one."""
    print("| first call, ms | cold | second process | second / cold |\n|---|--:|--:|--:|")
    ratios = []
    for name in WORKLOADS:
        with tempfile.TemporaryDirectory() as cache:
            _first_call(name, cache)
            pairs = [(_first_call(name, ""), _first_call(name, cache)) for _ in range(rounds)]
        cold, second = map(statistics.median, zip(*pairs, strict=True))
        ratios.append(second / cold)
        print(f"| {name} | {cold * 1e3:.0f} | {second * 1e3:.0f} | {ratios[-1]:.2f} |", flush=True)
    mean, worst = statistics.geometric_mean(ratios), max(ratios)
    print(f"\nSecond process's first call / cold first call: {mean:.2f}, at worst {worst:.2f}.")


def report_small_calls() -> None:
    """Print the time of a cached call on 1,000 elements."""
    x = np.random.default_rng(0).standard_normal((1, 1000), dtype=np.float32)
    print("| 1,000 elements, µs | NumPy | loopfold | ratio |\n|---|--:|--:|--:|")
    for function, args in ((bias_gelu, (x, x[0].copy())), (softmax, (x,))):
        jitted = lf.jit(function, strict=True)
        np.testing.assert_allclose(jitted(*args), function(*args), rtol=1e-4, atol=1e-6)
        times = interleaved({"NumPy": partial(function, *args), "ours": partial(jitted, *args)})
        theirs, ours = times["NumPy"] * 1e6, times["ours"] * 1e6
        print(f"| {function.__name__} | {theirs:.1f} | {ours:.1f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    (_print_first_call if sys.argv[1] in WORKLOADS else _print_first_calls)(sys.argv[1])
