"""Functions on which other fusing compilers have differed from NumPy. None may fall back."""

import os
import signal
import warnings

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_agrees, assert_same

GAINS = np.zeros(3)
NAN, INF = np.nan, np.inf


def accumulates_into(a, b, result):
    np.add(a * b, a, out=result)
    return result


def antisymmetrises(square):
    square -= square.T
    return square


def overlaps_and_adds(signal):
    longer = np.zeros(len(signal) + 1)
    longer[1:] = signal * 2
    longer[:-1] += np.asarray(signal)
    return longer


def first_and_last_the_same():
    a = np.arange(2.0, 12.0)
    return a, np.full(10, 3.0), a


def with_gains(value):
    def make():
        GAINS[:] = value
        return (np.array([1.0, 2.0, 5.0]),)

    return make


CASES = {
    "results of two shapes": (
        lambda table, row: (table - row, row * row),
        lambda: (np.arange(10.0).reshape(2, 5), np.arange(5.0)),
    ),
    "a part made only of scalars keeps float32": (
        lambda x, s: 2.0 - x / (s * s + 1),
        lambda: (np.arange(7, dtype="f4"), 1.5),
        lambda: (np.arange(7, dtype="f4"), np.array(1.5, "f4")),
    ),
    "a square of negative floats": (
        lambda x: x**2 - 3 * x,
        lambda: (np.linspace(-3, 3, 9, dtype="f4"),),
    ),
    "extremes pass NaN on from either side": (
        lambda a, b: (np.maximum(a, b), np.minimum(b, a), (a + 1).max()),
        lambda: (np.array([NAN, 1, 7, NAN, -INF]), np.array([0, NAN, 2, NAN, 1])),
    ),
    "integer division by 0 and of the least by -1": (
        lambda a, b: (a // b, a % b),
        lambda: (np.int32([5, -5, 0, -(2**31)]), np.int32([0, 0, 0, -1])),
    ),
    "reversed and transposed operands": (
        lambda a, b: a * 3 - b,
        lambda: (np.arange(27.0).reshape(3, 9)[::-1, ::-3], np.arange(9.0).reshape(3, 3).T),
    ),
    "out is also an input": (accumulates_into, first_and_last_the_same),
    "an update reads its own transpose": (
        antisymmetrises,
        lambda: (np.arange(16.0).reshape(4, 4) ** 2,),
    ),
    "sums and products of booleans stay boolean": (
        lambda p, q: (~(p + q), ~(p * q), (p + q) * 5, (p + q).sum()),
        lambda: (np.arange(4) < 2, np.arange(4) % 2 == 0),
    ),
    "a captured array changes": (lambda x: x * GAINS, with_gains(2), with_gains(-7)),
    "what is derived from it changes": (lambda x: x * (GAINS * 2), with_gains(3), with_gains(-1)),
    "tests for NaN survive": (
        lambda x: (np.where(np.isnan(x), -1.0, x), np.isfinite(x), x != x),
        lambda: (np.array([INF, 0.25, NAN, -INF]),),
    ),
    "no multiply is fused with a subtraction": (
        lambda a, b: a * a - b * b,
        lambda: (np.float32([0.3, 1.7, 1234.567]), np.float32([0.3, 1.7, 1234.567])),
    ),
    "it fills an array of its own": (overlaps_and_adds, lambda: (np.arange(6.0),)),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_exactly(name):
    assert_agrees(*CASES[name])


def test_a_long_float32_sum_is_accurate():
    x = np.full(50_000, 0.3, np.float32)
    assert_agrees(lambda x: (x * np.float32(0.7)).sum(), lambda: (x,), tolerance=1e-5)


def test_a_threaded_kernel_runs_in_a_forked_child():
    jitted, x = lf.jit(lambda x: x * x + 1, strict=True), np.arange(100_000, dtype=np.float32)
    np.testing.assert_array_equal(jitted(x), x * x + 1)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        agrees = False
        try:
            signal.alarm(60)
            agrees = np.array_equal(jitted(x), x * x + 1)
        finally:
            os._exit(not agrees)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.add(x[9:], 1, out=np.zeros(1)),
        lambda x: np.broadcast_to(x[9:], (1,)) + 1,
        lambda x: np.full(1, x[9:]),
        lambda x: np.ones((1, 2)).sum(0, where=x[9:, None] > 0),
        lambda x: np.add.at(np.zeros(3), [1], x[9:]),
        lambda x: np.copyto(np.zeros(2), x[9:, None]),
    ],
)
def test_a_length_that_was_one_is_checked_again(function):
    jitted = lf.jit(function, backend="numpy")
    assert_same(jitted(np.ones(10)), function(np.ones(10)))
    with pytest.raises(ValueError, match=r"broadcast|remapped"):
        jitted(np.ones(13))


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
def test_clip_has_numpys_zeros_and_nans(backend):
    def clips(x, limits, zero):
        pairs = [(0, None), (None, -0.0), (0, 1), (-1, -0.0), (zero, 1), (NAN, 1), (limits, 1)]
        return [np.clip(x, *pair) for pair in [*pairs, (-1, limits), (limits, None)]]

    values = np.array([-0.0, 0.0, NAN, 2, -2])
    args = np.repeat(values, 5), np.tile(values, 5), 0.0
    results = lf.jit(clips, backend=backend, strict=True)(*args)
    for actual, expected in zip(results, clips(*args), strict=True):
        assert list(map(repr, actual)) == list(map(repr, expected))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i] + 1,
        lambda x, i: x[None, :, i] + 1,
        lambda x, i: x.take(i.reshape(2, 3).T, 1) + 1,
        lambda x, i: np.add.at(x, i, 1),
    ],
)
@pytest.mark.parametrize("wrong", [7, -6, 2**63 - 1, -(2**63)])
def test_an_index_error_names_the_first_bad_index(function, wrong):
    x, indices = np.ones((5, 4)), np.array([1, 0, wrong, -9, 20, 2])
    with pytest.raises(IndexError) as expected:
        function(x, indices)
    with pytest.raises(IndexError) as actual:
        lf.jit(function, strict=True)(x, indices)
    assert str(actual.value) == str(expected.value)


@pytest.mark.parametrize("function", [np.sum, np.mean, np.any, np.ptp, np.count_nonzero])
def test_a_list_of_axes_is_an_error_where_numpy_says_so(function):
    with pytest.raises(TypeError):
        lf.jit(lambda x: function(x * 2, axis=[0]))(np.ones((3, 2)))
    with pytest.raises(TypeError):
        lf.jit(lambda x: function(x * 2, [0]))(np.ones((3, 2)))


def test_one_element_of_a_column_major_matrix_by_a_computed_index():
    def make():
        return np.arange(12.0).reshape(4, 3).T, np.array([2, 0])

    assert_agrees(lambda table, rows: table[rows[0], 1] * 2, make)


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
@pytest.mark.parametrize("function", [lambda i: 2**i + 1, lambda i: np.choose(i, [4, 5]) + 1])
def test_an_error_from_a_call_is_numpys_own(function, backend):
    indices = np.array([1, -1])
    with pytest.raises(ValueError, match=r"negative|invalid") as expected:
        function(indices)
    with pytest.raises(ValueError, match=r"negative|invalid") as actual:
        lf.jit(function, backend=backend, strict=True)(indices)
    assert repr(actual.value) == repr(expected.value)


def test_a_slice_of_a_result_is_computed_chunk_by_chunk():
    array, x = pytest.importorskip("dask.array"), np.arange(24.0).reshape(8, 3)
    lazy = lf.jit(lambda x: (x * 2)[:, 1], strict=True)(array.from_array(x, (4, 3)))
    assert_same(lazy.compute(), x[:, 1] * 2)
