"""Plain NumPy as the oracle for a jitted function."""

import warnings

import numpy as np
import pytest

import loopfold as lf


def assert_same(actual, expected, tolerance=0.0):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()), tolerance)
    elif isinstance(expected, tuple | list):
        for got, wanted in zip(actual, expected, strict=True):
            assert_same(got, wanted, tolerance)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if tolerance and expected.dtype.kind in "fc":
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)
    else:
        assert actual == expected


def assert_agrees(function, *makers, backend="llvm", tolerance=0.0):
    """One jitted function gives NumPy's results and leaves NumPy's arguments, call after call."""
    jitted = lf.jit(function, backend=backend, strict=True)
    for make_args in makers:
        ours, theirs = make_args(), make_args()
        with np.errstate(all="ignore"):
            assert_same(jitted(*ours), function(*theirs), tolerance)
        assert_same(ours, theirs, tolerance)


class CountingSchedule:
    """A schedule that changes nothing and counts the compilations."""

    def __init__(self):
        self.count = 0

    def __call__(self, program):
        self.count += 1
        return lf.verify(program)


def assert_is_not_traced_whole(function, *args, **options):
    with pytest.raises(lf.Refused):
        lf.jit(function, strict=True, **options)(*args)


def quietly(function, *args):
    """A call that may or may not find something to compile between its breaks."""
    with warnings.catch_warnings(action="ignore", category=lf.FallbackWarning):
        return function(*args)
