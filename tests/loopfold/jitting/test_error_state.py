"""Under the caller's `np.errstate`, a jitted function raises, calls and logs as NumPy does."""

import sys
import warnings

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Refused
from tests.loopfold.jitting.agreement import assert_same

X = np.arange(1.0, 5.0)
FLOATS = [0.0, 1.0, -2.5, 900.0, -900.0, 1e10, 1e-30, 3e38, 1e-300, 1e308, np.inf, np.nan]
INTEGERS = [0, 1, -1, 7, 2**31 - 1, -(2**31)]


def outcome(function, args, **modes):
    args, reports = [np.copy(x) for x in args], []
    with np.errstate(**modes, call=lambda *report: reports.append(report)):
        try:
            return function(*args), args, reports
        except FloatingPointError as error:
            return str(error), args, reports
        except IndexError:
            return IndexError, args, reports


def updates(x, y):
    x += 1
    y /= x - 1
    x *= y


ON_FLOATS = {
    "a quotient that is dropped": lambda x, y: np.where(y != 0, x / y, 0),
    "a quotient that is never used": lambda x, y: (x / y, x)[1],
    "a product": lambda x, y: x * y > 0,
    "elementary functions": lambda x, y: np.minimum(np.exp(x), np.sqrt(y)),
    "casts": lambda x, y: (x.astype(np.int16), y.astype(np.float32)),
    "a sum": lambda x, y: np.concatenate([x, y]).sum(),
    "a matrix product": lambda x, y: x @ y,
    "writes": updates,
    "an index that may be bad": lambda x, y: (x / y)[np.where(y > 0, 0, 5)],
}
ON_INTEGERS = {
    "division": lambda x, y: (x // y, x % y),
    "scalars": lambda x, y: x[0] * y[0] - y[1],
}


@pytest.mark.parametrize(
    ("function", "values", "dtype"),
    [
        *(pytest.param(f, FLOATS, "f8", id=name) for name, f in ON_FLOATS.items()),
        *(pytest.param(f, INTEGERS, "i4", id=name) for name, f in ON_INTEGERS.items()),
    ],
)
def test_errors_are_numpys_and_it_stays_compiled(function, values, dtype):
    jitted = lf.jit(function, strict=True)
    for a in values:
        for b in values:
            args = np.array([a, 1], dtype), np.array([b, 1], dtype)
            for modes in ({"all": "raise"}, {"all": "call"}):
                ours, theirs = (outcome(f, args, **modes) for f in (jitted, function))
                assert_same(ours, theirs, tolerance=1e-14)


def test_numpy_runs_only_when_a_number_is_extreme():
    def function(x):
        x *= 2
        return np.log(x).sum()

    def runs_numpy(x):
        codes = []
        sys.setprofile(lambda frame, *_: codes.append(frame.f_code))
        try:
            jitted(x)
        finally:
            sys.setprofile(None)
        return any(code is function.__code__ for code in codes)

    jitted = lf.jit(function, strict=True)
    with np.errstate(all="raise"):
        jitted(X.copy())
        assert [runs_numpy(X * scale) for scale in (1, 1e200, 1e-9)] == [False, True, False]
        assert "checks its numbers" in jitted.explain(X)
    assert "checks its numbers" not in jitted.explain(X)


def test_each_call_follows_the_modes_of_its_time(capfd):
    jitted = lf.jit(lambda x: 1 / x + np.sqrt(x), backend="numpy", strict=True)
    for modes in [{}, {"divide": "raise"}, {"invalid": "raise"}, {"divide": "print"}, {}]:
        modes = {"all": "ignore"} | modes
        ours = outcome(jitted, [X - 1], **modes), capfd.readouterr()
        assert_same(ours, (outcome(jitted.__wrapped__, [X - 1], **modes), capfd.readouterr()))


def writes_then_divides_literals(x):
    x += 1
    return x + np.log(0)


def ignores_for_a_while(x):
    with np.errstate(divide="ignore"):
        return np.maximum(1 / (x - 1), np.log(0))


@pytest.mark.parametrize(
    "function",
    [
        writes_then_divides_literals,
        ignores_for_a_while,
        lambda x: x.astype(np.float32) * 1e300,
        lambda x: x.astype(np.float32) < 1e300,
        lambda x: np.cumprod(x * 1e100) + 1,
        lambda x: (x * 1e10).astype(np.float32).prod(),
        lambda x: (x * 1e5).astype(np.float16),
    ],
)
def test_literals_and_library_calls_report_too_and_spoil_no_other_call(function):
    jitted = lf.jit(function, backend="numpy")
    with warnings.catch_warnings(action="ignore"):
        for mode in ("raise", "ignore", "call", "raise"):
            assert_same(outcome(jitted, [X], all=mode), outcome(function, [X], all=mode))
    assert "plain NumPy" not in jitted.explain(X)


def test_a_solver_stays_compiled_and_raises_in_its_turn():
    def function(a, b):
        b /= a[0, 0]
        return np.linalg.solve(a, b) * 2

    jitted = lf.jit(function, backend="numpy", strict=True)
    for diagonal in ([1.0, 2.0], [1.0, 1e-320], [0.0, 1.0]):
        args = np.diag(diagonal), np.ones(2)
        assert_same(*(outcome(f, args, all="raise") for f in (jitted, function)))


def test_strict_and_explain_name_what_cannot_be_checked():
    jitted = lf.jit(lambda x: np.linalg.pinv(x) + 1, backend="numpy", strict=True)
    with np.errstate(invalid="raise"):
        assert "errstate" in jitted.explain(np.eye(2))
        with pytest.raises(Refused, match=r"np\.errstate.*numpy\.linalg\.pinv"):
            jitted(np.eye(2))
    assert_same(jitted(np.eye(2)), np.eye(2) + 1)
