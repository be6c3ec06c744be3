"""No stale answers, no effect lost or repeated, and no more compiling than is needed."""

import itertools
import pickle
import random
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Refused
from tests.loopfold.jitting.agreement import CountingSchedule, assert_same

X = np.arange(1.0, 5.0)
WEIGHTS = np.ones(4)
SETTINGS = {"gain": 2.0, "terms": [1, 2]}
OFFSET = 1
CALLS = 0
LOG = []


def helper(x):
    return x + OFFSET


def reads_globals(x):
    return helper(x) * (WEIGHTS * 2) * SETTINGS["gain"] + max(SETTINGS["terms"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OFFSET", 5),
        ("OFFSET", 1.5),
        ("WEIGHTS", np.arange(4)),
        ("WEIGHTS", np.ones((2, 4))),
        ("SETTINGS", {"gain": -3.0, "terms": [1, 2]}),
        ("SETTINGS", {"gain": 2.0, "terms": [1, 2, 7]}),
        ("helper", lambda x: -x),
        ("max", min),
    ],
)
def test_a_changed_global_is_seen(name, value, monkeypatch):
    jitted = lf.jit(reads_globals, backend="numpy", strict=True)
    before = jitted(X)
    monkeypatch.setitem(globals(), name, value)
    assert_same(jitted(X), reads_globals(X))
    assert not np.array_equal(jitted(X), before)


def test_cells_defaults_and_captured_arrays_are_read_on_each_call():
    table, scale, schedule = np.ones(4), 0.0, CountingSchedule()

    def function(x, shift=1.0):
        return 1 / (x * (table * scale)) + shift

    jitted = lf.jit(function, schedule=schedule, strict=True)
    with np.errstate(all="ignore"):
        for scale in (0.0, -0.0, *np.arange(20.0).tolist()):
            table[1] += 1
            function.__defaults__ = (scale + 1,)
            assert_same(jitted(X), function(X))
    assert schedule.count <= 4


class Layer:
    def __init__(self):
        self.weight, self.options = np.full(4, 2.0), types.SimpleNamespace(relu=True)

    @property
    def doubled(self):
        return self.weight * 2

    @lf.jit(strict=True)
    def activate(self, x):
        return np.maximum(x, 0) if self.options.relu else x

    @lf.jit(strict=True)
    def __call__(self, x):
        return self.activate(x * self.doubled) + getattr(self, "bias", 0)


def test_methods_see_changed_attributes():
    layer = Layer()
    assert_same(layer(-X), 0 * X)
    layer.options.relu = False
    assert_same(layer(-X), -4 * X)
    layer.weight, layer.bias = np.full(4, 3.0), 1
    assert_same(layer(-X), 1 - 6 * X)
    assert_same(Layer()(X), 4 * X)


def test_keywords_and_nested_arguments():
    def function(parameters, *, activation=np.abs, scale=1.0):
        return activation(parameters["w"][0] - parameters["w"][1]) * scale

    jitted = lf.jit(function, backend="numpy", strict=True)
    for keywords in ({}, {"scale": 2.0}, {"activation": np.negative}, {"activation": helper}):
        assert_same(jitted({"w": [X, X * X]}, **keywords), function({"w": [X, X * X]}, **keywords))


def test_new_leading_sizes_and_floats_reuse_the_kernel():
    def function(x, b, rate):
        return (x[1:] + b) * (1 - rate) / x.shape[1] / len(x)

    schedule = CountingSchedule()
    jitted = lf.jit(function, schedule=schedule, strict=True)
    for rows in (5, 1, 3, 1000):
        args = np.ones((rows, 3)), np.arange(3.0), rows / 7
        assert_same(jitted(*args), function(*args))
    assert schedule.count == 1


@pytest.mark.parametrize(("kind", "kernels"), [(float, 8), (np.float32, 8), (int, 32)])
def test_a_number_that_python_needs_specialises_a_few_times(kind, kernels):
    schedule = CountingSchedule()
    jitted = lf.jit(lambda x, t: x * len(str(t)), backend="numpy", schedule=schedule)
    with pytest.warns(lf.FallbackWarning, match="keeps changing") as caught:
        for t in [*range(40), 1, 3]:
            assert_same(jitted(X, kind(t)), X * len(str(kind(t))))
    assert (len(caught), schedule.count) == (1, kernels)


@pytest.mark.parametrize(("kind", "kernels"), [(float, 2), (np.float32, 1), (int, 3)])
def test_a_number_that_python_only_compares_has_a_kernel_for_each_answer(kind, kernels):
    schedule = CountingSchedule()
    jitted = lf.jit(lambda x, t: x * t if t > 2 else -x, schedule=schedule, strict=True)
    for t in [*range(40), 1, 3]:
        assert_same(jitted(X, kind(t)), X * t if t > 2 else -X)
    assert schedule.count == kernels


def test_the_cache_is_bounded():
    schedule = CountingSchedule()
    jitted = lf.jit(lambda x: x.ravel() + 1, backend="numpy", schedule=schedule, strict=True)
    for columns in [*range(2, 50), 49, 2]:
        assert jitted(np.zeros((2, columns))).sum() == 2 * columns
    assert schedule.count == 49


def counts_in_a_global(x):
    global CALLS
    CALLS += 1
    return x * CALLS


def changes_things_and_prints(x):
    LOG.append(1)
    WEIGHTS[0] += 1
    helper.calls += 1
    print("called")
    return x * len(LOG) * WEIGHTS * helper.calls


def prints(x):
    print("called")
    return x + 1


def catches_an_escape(x):
    try:
        return x * float(x[0] + 1)
    except Exception:
        return x


UNTRACEABLE = [
    counts_in_a_global,
    changes_things_and_prints,
    prints,
    catches_an_escape,
    lambda x: x + np.random.rand(4),
    lambda x: x + random.random(),
    lambda x: x + time.time(),
    lambda x: x * len(str(x.sum())),
    lambda x: x[x > 2],
    lambda x: x.tolist(),
    lambda x: x.astype(np.longdouble),
]


@pytest.mark.parametrize("function", UNTRACEABLE)
def test_effects_happen_once_and_there_is_at_most_one_warning(function, monkeypatch, capsys):
    def three_calls(function):
        for name, value in {"CALLS": 0, "LOG": [], "WEIGHTS": np.ones(4)}.items():
            monkeypatch.setitem(globals(), name, value)
        monkeypatch.setattr(time, "time", iter(range(100)).__next__)
        helper.calls = 0
        random.seed(0)
        np.random.seed(0)
        return [function(X) for _ in range(3)], capsys.readouterr().out

    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_same(three_calls(lf.jit(function)), three_calls(function))
    assert [warning.filename for warning in caught] in ([], [__file__])


@pytest.mark.parametrize("function", UNTRACEABLE)
def test_strict_raises_with_no_effect(function, capsys):
    helper.calls = 0
    with pytest.raises(Refused, match=r"line \d+"):
        lf.jit(function, strict=True)(X)
    assert (CALLS, LOG, WEIGHTS[0], helper.calls, capsys.readouterr().out) == (0, [], 1, 0, "")


def test_the_warning_names_the_line_and_the_cause():
    line = prints.__code__.co_firstlineno + 1
    with pytest.warns(
        lf.FallbackWarning,
        match=f"prints runs as plain NumPy: .*test_guards.py, line {line}: .*print",
    ):
        lf.jit(prints, schedule=lf.verify)(X)


@pytest.mark.parametrize(
    "array",
    [
        np.ma.array(X, mask=[0, 1, 0, 0]),
        X.astype(">f8"),
        X.astype(np.longdouble),
        np.frombuffer(bytes(33), np.float64, offset=1),
    ],
)
def test_unusual_arrays_never_reach_a_cached_kernel(array):
    jitted = lf.jit(lambda x: x + 1)
    jitted(X)
    with pytest.warns(lf.FallbackWarning):
        assert_same(jitted(array), array + 1)


def test_a_loop_too_long_to_compile_falls_back(monkeypatch):
    monkeypatch.setattr("loopfold.translators.tactics.pieces._MOST_WORK", 1000)
    choices = [np.add, np.subtract, np.minimum, np.maximum, np.fmod, np.remainder, np.copysign]
    ufuncs = random.Random(0).choices(choices, k=599)

    def irregular_steps(x):
        for i, ufunc in enumerate(ufuncs, 1):
            x[i] += ufunc(x[i - 1], i)
        return x

    with pytest.raises(lf.Refused, match="too long to compile"):
        lf.jit(irregular_steps, strict=True)(np.ones(600))
    with pytest.warns(lf.FallbackWarning, match="too many operations"):
        assert_same(lf.jit(irregular_steps)(np.ones(600)), irregular_steps(np.ones(600)))


def test_threads_share_one_compilation():
    schedule = CountingSchedule()
    jitted = lf.jit(lambda x: x * 2 + 1, schedule=schedule, strict=True)
    with ThreadPoolExecutor(8) as pool:
        totals = list(pool.map(lambda n: jitted(np.ones(n)).sum(), range(2, 200)))
    assert (totals, schedule.count) == ([3 * n for n in range(2, 200)], 1)


def test_pickles():
    assert_same(pickle.loads(pickle.dumps(lf.jit(helper)))(X), X + 1)


def test_bad_options_are_errors():
    with pytest.raises(ValueError, match="no backend 'lvm'"):
        lf.jit(helper, backend="lvm")
    with pytest.raises(TypeError, match="takes a function"):
        lf.jit("llvm")
    with warnings.catch_warnings(action="error"), pytest.raises(Refused, match="nowhere"):
        lf.jit(helper, schedule=lf.split("nowhere", 4))(X)


def test_explain():
    report = lf.jit(lambda x: np.sort(x * 2 + 1) - 1).explain(X)
    assert "library calls: 1" in report and "numpy.sort works on whole arrays" in report
    assert f"plain NumPy: {__file__}, line" in lf.jit(prints, schedule=lf.verify).explain(X)


@pytest.mark.parametrize("first", [False, True])
def test_a_returned_view_is_as_writeable_as_the_array_of_this_call(first):
    jitted = lf.jit(lambda x: x[1:], strict=True)
    for writeable in (first, not first):
        x = np.arange(4.0)
        x.flags.writeable = writeable
        assert jitted(x).flags.writeable == writeable


@pytest.mark.parametrize("columns", [2, 3, 7])
def test_the_columns_of_one_array_do_not_overlap(columns):
    def step(x, v):
        v -= 0.5 * x
        x += 0.5 * v

    ours, theirs = (np.arange(101.0 * columns).reshape(101, columns) for _ in range(2))
    lf.jit(step, strict=True)(ours[:, 0], ours[:, 1])
    step(theirs[:, 0], theirs[:, 1])
    np.testing.assert_array_equal(ours, theirs)


def test_a_warning_names_a_line_of_the_users_and_not_of_a_library():
    def function(x):
        return np.ma.masked_less(x, 0)

    with pytest.warns(lf.FallbackWarning, match=f"line {function.__code__.co_firstlineno + 1}:"):
        lf.jit(function)(np.ones(3))


def test_loops_over_itertools_are_traced():
    def function(x):
        pairs = itertools.product(range(2), itertools.accumulate(x))
        return sum(k * total for k, total in pairs)

    assert lf.jit(function, strict=True)(np.arange(4.0)) == function(np.arange(4.0))


@pytest.mark.parametrize("part", ["compiling.limited_schedule", "kernel_cache.machine_code"])
def test_a_fault_in_the_compiler_is_a_reason_to_fall_back(monkeypatch, part):
    monkeypatch.setattr(f"loopfold.jitting.{part}", lambda *_: {}["fault"])
    with pytest.warns(lf.FallbackWarning, match="a fault in loopfold.*KeyError"):
        assert lf.jit(lambda x: x.sum())(np.ones(3)) == 3
