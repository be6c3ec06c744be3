"""What follows an order in NumPy runs on many threads, and still has NumPy's bits."""

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Map
from loopfold.translators.analyses.sites import top_level, walk
from loopfold.translators.analyses.trip_counts import trip_count
from tests.backends.cuda.harness import assert_as_numpy, on_one_thread

RANDOM = np.random.default_rng(0)
COUNT = 3000


def rough(*shape):
    """Floats whose sum shows the order of its terms."""
    return (RANDOM.standard_normal(shape) * 10.0 ** RANDOM.integers(-3, 4, shape)).astype("f4")


def below(limit, *shape):
    return RANDOM.integers(-limit, limit, shape)


def put(a, at, values):
    a[at] = values


def put_columns(a, at, values):
    a[:, at] = values


def add_at(a, at, values):
    np.add.at(a, at, values)


def add_at_pairs(a, rows, columns, values):
    np.add.at(a, (rows, columns), values)


def add_in_a_loop(a, at, values):
    for k in range(len(at)):
        if values[k] > 0:
            a[at[k]] += values[k]


def count_in_bins(counts, x):
    for k in range(len(x)):
        place = int(abs(x[k]) * 3)
        if place < len(counts):
            counts[place] += 1


SCATTERS = {
    "the last store wins": (put, rough(700), below(700, COUNT), rough(COUNT)),
    "columns": (put_columns, rough(5, 90), below(90, 600), rough(5, 600)),
    "a float sum": (add_at, rough(40), below(40, COUNT), rough(COUNT)),
    "rows": (add_at, rough(50, 36), below(50, 30, 20), rough(30, 20, 36)),
    "two axes": (add_at_pairs, rough(9, 11), below(9, COUNT), below(11, COUNT), rough(COUNT)),
    "a loop": (add_in_a_loop, rough(40), below(40, COUNT), rough(COUNT)),
    "many counts": (add_at, below(9, 900), below(900, COUNT), below(9, COUNT)),
    "a place that is worked out": (count_in_bins, below(9, 40), rough(COUNT)),
    "a histogram": (lambda x: np.histogram(x, 2), RANDOM.normal(size=5000)),
}


@pytest.mark.parametrize("name", SCATTERS)
@pytest.mark.slow
def test_a_scatter(gpu, name):
    function, *args = SCATTERS[name]
    jitted = lf.jit(function, strict=True)
    assert_as_numpy(gpu, jitted, *args)
    assert not on_one_thread(jitted, *args)


@pytest.mark.parametrize("function", [put, add_in_a_loop])
def test_an_index_out_of_range_raises_before_anything_else_is_lost(gpu, function):
    at = below(40, COUNT)
    at[0] = 40
    table, values = gpu.asarray(np.zeros(40, "f4")), gpu.asarray(np.ones(COUNT, "f4"))
    with pytest.raises(IndexError):
        lf.jit(function, strict=True)(table, gpu.asarray(at), values)
    assert not table.get().any()


def running_sum(x):
    totals, total = np.empty_like(x), 0
    for k in range(len(x)):
        total += x[k]
        totals[k] = total
    return totals


def two_running_values(x):
    both, total, parity = np.empty_like(x), 0, 0
    for k in range(len(x)):
        total, parity = total + x[k], parity ^ x[k]
        both[k] = total * parity
    return both


SCANS = {
    "integers": (lambda x: np.cumsum(2 * x), below(9, 20_001)),
    "a loop": (running_sum, below(9, 20_001)),
    "two running values": (two_running_values, below(9, 1500)),
    "flattened": (lambda x: np.cumsum(x.T), below(9, 37, 51)),
    "flattened products": (lambda x: np.cumprod(x | 1), below(9, 37, 51)),
    "a peak": (lambda x: np.maximum.accumulate(x), rough(9_000)),
    "a few columns": (lambda x: np.bitwise_xor.accumulate(x), below(99, 3000, 3)),
    "along rows": (lambda x: np.cumsum(x * x, axis=1), rough(70, 301)),
    "down columns": (lambda x: np.cumsum(x, axis=0), rough(70, 301)),
}


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.slow
def test_a_scan(gpu, name):
    function, x = SCANS[name]
    jitted = lf.jit(function, strict=True)
    assert_as_numpy(gpu, jitted, x)
    for loop in on_one_thread(jitted, x):  # Only the shortest level, which has no stretches.
        assert "_before" in str(loop)
        assert "_own" not in str(loop)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "axis"), [((20_000, 3), 0), ((3, 20_000), 1), ((2, 9000, 3), 1)])
def test_the_stretches_of_a_few_long_scans_have_threads_of_their_own(gpu, shape, axis):
    program = lf.trace(lambda x: np.cumsum(x, axis), x := below(9, *shape)).unwrap()
    sizes = {"N": shape[0]}
    program = lf.auto_schedule("cuda", sizes)(program).unwrap()
    last = [site for site in walk(top_level(program)[-1]) if isinstance(site.statement, Map)]
    assert all(trip_count(s.loop) == 15 for s in last if "Idx" not in str(s.statement))
    got = lf.run(program, {"x": gpu.asarray(x)}, "cuda").unwrap()["out"]
    np.testing.assert_array_equal(got.get(), np.cumsum(x, axis))


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
@pytest.mark.parametrize("function", [np.cumsum, lambda x: np.minimum.accumulate(x), np.nancumsum])
def test_a_float_scan_keeps_its_order_and_its_subnormals(gpu, function, backend):
    jitted = lf.jit(lambda x: function(x), backend=backend, strict=True)
    assert_as_numpy(gpu, jitted, np.concatenate([np.float32([1e-42, 2e-42]), rough(500)]))
