"""Large arrays: loopfold beside NumPy, its peers and the memory floor."""

import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np

import loopfold as lf
from benchmarks import peers
from benchmarks.timing import interleaved

PEERS = ("NumPy", "torch.compile", "jax.jit", "numexpr")
COLUMNS = (*PEERS, "loopfold", "floor")
Times = Mapping[str, Mapping[str, float]]


def _arrays(result: Any) -> list[Any]:
    return [np.asarray(each) for each in (result if isinstance(result, tuple) else (result,))]


def measure(name: str, function: Any, args: tuple[Any, ...], **timing: float) -> dict[str, float]:
    """Seconds a call for each contender, after checking that they all give NumPy's values."""
    jitted = lf.jit(function, strict=True)
    calls = {"NumPy": lambda: function(*args), "loopfold": lambda: jitted(*args)}
    calls |= peers.contenders(name, function, args)
    expected = _arrays(function(*args))
    for contender, call in calls.items():
        for got, wanted in zip(_arrays(call()), expected, strict=True):
            assert got.dtype == wanted.dtype, f"{contender} gives {got.dtype} on {name}"
            tolerance = 1e-4 if wanted.dtype == np.float32 else 1e-9
            atol = tolerance * np.abs(wanted).max()
            np.testing.assert_allclose(got, wanted, tolerance, atol, err_msg=f"{contender}, {name}")
    calls["floor"] = peers.memory_floor(
        *(sum(a.nbytes for a in group) for group in (args, expected))
    )
    return interleaved(calls, **timing)


def lead(times: Mapping[str, float], over: tuple[str, ...] = PEERS) -> float:
    """How many times as fast loopfold is as the fastest of some others."""
    return min(times[other] for other in over if other in times) / times["loopfold"]


def report(workloads: Mapping[str, Any], scale: float, **timing: float) -> Times:
    """Print a Markdown table of milliseconds and ratios, a row as soon as it is measured."""
    print(f"| ms a call | {' | '.join(COLUMNS)} | vs NumPy | vs best peer | vs floor |")
    print("|---" + "|--:" * (len(COLUMNS) + 3) + "|")
    table = {}
    for name, (function, make_args) in workloads.items():
        args = make_args(np.random.default_rng(0), scale)
        times = table[name] = measure(name, function, args, **timing)
        cells = [f"{times[c] * 1e3:.2f}" if c in times else "" for c in COLUMNS]
        cells += [
            f"{lead(times, ('NumPy',)):.1f}",
            f"{lead(times):.2f}",
            f"{lead(times, ('floor',)):.2f}",
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    numpy, best = (
        statistics.geometric_mean(lead(times, over) for times in table.values())
        for over in (("NumPy",), PEERS)
    )
    print(f"| geometric mean {'| ' * len(COLUMNS)}| {numpy:.1f} | {best:.2f} | |")
    return table
