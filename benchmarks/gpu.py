"""The workloads on a GPU: loopfold beside CuPy, its peers and a device copy.

The peers need their CUDA builds. One that cannot run a workload leaves its cell empty.
"""

import os
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import loopfold as lf
from benchmarks.namespaces import over, torch_as_numpy
from loopfold.backends.devices import require_cupy

# Otherwise JAX takes most of the device's memory for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

COLUMNS = ("CuPy", "cupy.fuse", "torch.compile", "jax.jit", "loopfold", "copy")
Call = Callable[[], Any]


def _by_fuse(function: Any, args: Sequence[Any]) -> Call:
    cupy = require_cupy()
    return partial(cupy.fuse(over(cupy, function)), *map(cupy.asarray, args))


def _by_torch(function: Any, args: Sequence[Any]) -> Call:
    import torch

    torch.compiler.reset()
    compiled = torch.compile(over(torch_as_numpy(), function), dynamic=False, fullgraph=True)
    return partial(compiled, *(torch.from_numpy(arg).cuda() for arg in args))


def _by_jax(function: Any, args: Sequence[Any]) -> Call:
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled, device = jax.jit(over(jax.numpy, function)), jax.devices("gpu")[0]
    return partial(compiled, *(jax.device_put(arg, device) for arg in args))


PEERS = {"cupy.fuse": _by_fuse, "torch.compile": _by_torch, "jax.jit": _by_jax}


def _each(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _check(result: Any, expected: Sequence[Any]) -> None:
    for got, wanted in zip(_each(result), expected, strict=True):
        got = got.cpu() if hasattr(got, "cpu") else got.get() if hasattr(got, "get") else got
        tolerance = 1e-3 if wanted.dtype == np.float32 else 1e-9
        np.testing.assert_allclose(got, wanted, tolerance, tolerance * np.abs(wanted).max())


def seconds(call: Call, repeats: int) -> float:
    """The time of one call in a row of them, between two CUDA events."""
    cuda = require_cupy().cuda
    start, stop = cuda.Event(), cuda.Event()
    start.record()
    for _ in range(repeats):
        result = call()
    for array in _each(result):
        if hasattr(array, "block_until_ready"):  # JAX works on a stream of its own.
            array.block_until_ready()
    stop.record()
    stop.synchronize()
    return cuda.get_elapsed_time(start, stop) / 1e3 / repeats


def measure(
    function: Any, args: Sequence[Any], rounds: int = 7, repeats: int = 20
) -> dict[str, float]:
    """Median seconds a call for each contender that gives NumPy's values."""
    cupy = require_cupy()
    arrays, expected = [cupy.asarray(arg) for arg in args], _each(function(*args))
    calls: dict[str, Call] = {
        "CuPy": partial(over(cupy, function), *arrays),
        "loopfold": partial(lf.jit(function, strict=True), *arrays),
    }
    for call in calls.values():
        _check(call(), expected)
    for peer, prepare in PEERS.items():
        try:
            call = prepare(function, args)
            _check(call(), expected)
            calls[peer] = call
        except Exception as error:
            print(f"{peer} on {function.__name__}: {error!r:.200}", file=sys.stderr)
    # A copy of half the bytes reads and writes as many in all as the workload must.
    half = sum(array.nbytes for array in (*args, *expected)) // 2
    calls["copy"] = partial(cupy.copyto, cupy.empty(half, np.uint8), cupy.zeros(half, np.uint8))
    samples = [
        {name: seconds(call, repeats) for name, call in calls.items()} for _ in range(rounds)
    ]
    return {name: statistics.median(sample[name] for sample in samples) for name in calls}


def report(workloads: Mapping[str, Any], scale: float) -> None:
    """Print a Markdown table of microseconds and ratios, a row as soon as it is measured."""
    print(f"| µs a call | {' | '.join(COLUMNS)} | vs CuPy | vs torch.compile | of copy's speed |")
    print("|---" + "|--:" * (len(COLUMNS) + 3) + "|")
    for name, (function, make_args) in workloads.items():
        times = measure(function, make_args(np.random.default_rng(0), scale))
        cells = [f"{times[c] * 1e6:.0f}" if c in times else "" for c in COLUMNS]
        for other, form in (("CuPy", ".1f"), ("torch.compile", ".2f"), ("copy", ".0%")):
            cells.append(format(times[other] / times["loopfold"], form) if other in times else "")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def device_name() -> str:
    """The current device's."""
    cuda = require_cupy().cuda
    return str(cuda.runtime.getDeviceProperties(cuda.Device().id)["name"].decode())
