"""The automatic schedule, judged by the emulator's counts and NVRTC's."""

import numpy as np
import pytest

import loopfold as lf
from benchmarks.gpu_counts import counts_of
from benchmarks.loop_workloads import eccentric_anomaly, heat_implicit
from benchmarks.model_workloads import rotate_tensors
from benchmarks.workloads import WORKLOADS
from tests.backends.cuda.emulation import stand_in
from tests.backends.cuda.harness import assert_as_numpy, whole


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_neither_spills_nor_scatters_its_accesses(emulated, name):
    function, make = WORKLOADS[name]
    counts = counts_of(function, make, scale=1 / 128)
    assert counts.spilled_bytes == 0 and counts.run.bank_conflicts == 0
    assert all(array.endswith("_parts") for array in counts.run.uncoalesced)  # Partial results.


def turned_in_place(x, y):
    x[...] += y.T


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, y: x + y.T, [(70, 45), (45, 70)]),
        (turned_in_place, [(33, 64), (64, 33)]),
        (lambda x: np.ascontiguousarray(x.transpose(2, 0, 1)), [(3, 40, 50)]),
        (lambda x: x / np.abs(x).max(axis=1, keepdims=True, initial=1), [(500, 3)]),
        (lambda x: np.cumsum(x, axis=1), [(70, 301)]),
        (lambda x: x[1:-1, 1:-1] * 2, [(40, 98)]),
        (rotate_tensors, [(300, 3, 3)] * 2),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.slow
def test_it_is_one_coalesced_kernel(emulated, traffic, function, shapes, dtype):
    args = [whole(*shape, dtype=dtype, seed=n) for n, shape in enumerate(shapes)]
    assert_as_numpy(emulated, lf.jit(function, strict=True), *args)
    assert (stand_in.events["launches"], traffic.uncoalesced, traffic.bank_conflicts) == (1, {}, 0)


def events_of(emulated, function, *args):
    moved = [emulated.asarray(x) if isinstance(x, np.ndarray) else x for x in args]
    stand_in.events.clear()
    result = lf.jit(function, strict=True)(*moved)
    return result, stand_in.events["launches"], stand_in.events["to host"]


def test_small_steps_stay_in_one_kernel(emulated):
    _, launches, _ = events_of(emulated, heat_implicit, *np.ones((2, 20, 20)), 0.0, 0.01, 30, 10)
    assert launches == 1


def test_large_steps_are_launched_without_a_wait(emulated):
    def decay(u, steps):
        for _ in range(steps):
            u[1:] = np.tanh(u[:-1])

    _, launches, waits = events_of(emulated, decay, np.ones(30_000), 10)
    assert launches >= 10 and waits == 0


def test_a_while_waits_only_for_its_condition(emulated):
    mean = np.linspace(0, 6, 20_000)
    (_, steps), _, waits = events_of(emulated, eccentric_anomaly, mean, mean / 20, 1e-6)
    assert 0 < steps < waits <= steps + 3  # The last test, the count of steps, and the alarm.
