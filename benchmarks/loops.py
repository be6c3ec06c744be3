"""Runs of calls to programs with loops: warm, cold, and the time to compile at ten times the work.

Each is measured in a forked process of its own, so a cold time includes the compiler's start-up.
"""

import copy
import statistics
import time
import warnings
from functools import partial

import numpy as np

import loopfold as lf
from benchmarks.loop_workloads import LOOP_WORKLOADS
from benchmarks.timing import Unfinished, in_a_child

_ROUNDS, _TIMEOUT = 5, 120


def _seconds(function, calls) -> float:
    calls = copy.deepcopy(calls)
    start = time.perf_counter()
    for args in calls:
        function(*args)
    return time.perf_counter() - start


def _numbers(results, args) -> list:
    """What a call gave and was given, with an object's attributes in place of the object."""
    parts = (vars(x).values() if hasattr(x, "__dict__") else [x] for x in (*results, *args))
    return [value for part in parts for value in part]


def _check(function, jitted, calls) -> None:
    for theirs, ours in zip(copy.deepcopy(calls), copy.deepcopy(calls), strict=True):
        results = [x if isinstance(x, tuple) else (x,) for x in (function(*theirs), jitted(*ours))]
        for wanted, got in zip(*map(_numbers, results, (theirs, ours)), strict=True):
            tolerance = 1e-5 if np.result_type(wanted) == np.float32 else 1e-9
            if not np.array_equal(got, wanted):
                np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)


def _runs(function, make_calls) -> tuple[float, float, float, bool]:
    """NumPy's time, our warm time, what a cold run adds to it, and whether a call fell back."""
    jitted, calls = lf.jit(function), make_calls(np.random.default_rng(0), 1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lf.FallbackWarning)
        cold = _seconds(jitted, calls)
        _check(function, jitted, calls)
        rounds = [(_seconds(function, calls), _seconds(jitted, calls)) for _ in range(_ROUNDS)]
    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
    return theirs, ours, cold - ours, any(each.category is lf.FallbackWarning for each in caught)


def _time_to_compile(function, make_calls, scale) -> float:
    """What the first call takes beyond a later one with the same arguments."""
    jitted, call = lf.jit(function, strict=True), make_calls(np.random.default_rng(0), scale)[:1]
    return _seconds(jitted, call) - min(_seconds(jitted, call) for _ in range(2))


def _compile_cell(workload, scale) -> str:
    try:
        return f"{in_a_child(partial(_time_to_compile, *workload, scale), _TIMEOUT):.2f}"
    except Unfinished as why:
        return str(why)


def report(workloads=LOOP_WORKLOADS, scales=(1, 10)) -> None:
    """Print a row for each program, and the geometric mean of the warm ratios."""
    columns = ["NumPy, ms", "loopfold, ms", "vs NumPy", "a cold run adds, s"]
    columns += ["to compile, s", "at ten times the steps and sizes, s"][: len(scales)]
    print(f"| a run of calls | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|", flush=True)
    ratios = []
    for name, workload in workloads.items():
        try:
            theirs, ours, added, fell_back = in_a_child(partial(_runs, *workload), _TIMEOUT)
        except Unfinished as why:
            print(f"| {name}: {why} {'| ' * len(columns)}|", flush=True)
            continue
        ratios.append(theirs / ours)
        cells = [f"{theirs * 1e3:.1f}", f"{ours * 1e3:.1f}", f"{ratios[-1]:.2f}", f"{added:.2f}"]
        cells += ["" if fell_back else _compile_cell(workload, scale) for scale in scales]
        print(f"| {name}{' (falls back)' * fell_back} | {' | '.join(cells)} |", flush=True)
    if len(ratios) == len(workloads):
        mean = statistics.geometric_mean(ratios)
        print(f"| geometric mean | | | {mean:.2f} | |{' |' * len(scales)}")
