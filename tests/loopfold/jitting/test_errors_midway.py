"""An error that depends on values leaves the arguments as NumPy leaves them."""

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Call
from tests.loopfold.jitting.agreement import assert_agrees, assert_same


def scatter(a, t, i):
    a[i] = 7.0


def scatter_between_writes(a, t, i):
    a *= 2
    np.add.at(a, i, 1.0)
    a += 1


def gather_then_unrelated_write(a, t, i):
    picked = t[i]
    a[:] = 0
    return picked


def overwritten_after_the_error(a, t, i):
    a[:] = 1
    a[:] = t[i]


def steps(a, t, i):
    for k in range(60):
        a += t[i - k]
        a *= 0.5


def singular(a, t, i):
    a += 1
    solution = np.linalg.solve(np.eye(3) * (i < 3), t[:3])
    a *= 3
    return solution


def negative_power(a, t, i):
    a += 1
    powers = i ** (2 - i)
    a *= 3
    return powers


def nothing_but_nan(a, t, i):
    a += 1
    place = np.nanargmax(np.where(i.max() > 2, np.nan, t))
    a *= 3
    return place


def outcome(function, last):
    arguments = np.arange(3.0), np.arange(70.0), np.array([0, 1, last])
    try:
        return function(*arguments), arguments
    except IndexError:
        return "IndexError", arguments
    except ValueError:
        return "ValueError", arguments


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
@pytest.mark.parametrize(
    "function",
    [
        *(scatter, scatter_between_writes, gather_then_unrelated_write),
        *(overwritten_after_the_error, steps, singular, negative_power, nothing_but_nan),
    ],
)
def test_writes_before_an_error_are_made_and_no_others(function, backend):
    jitted = lf.jit(function, backend=backend, strict=True)
    for last in (2, 99, -40, 2):
        assert_same(outcome(jitted, last), outcome(function, last))
    assert type(outcome(function, 99)[0]) is str


@pytest.mark.parametrize("function", [scatter, gather_then_unrelated_write, singular])
def test_a_schedule_that_moves_writes_leaves_the_same_arguments(function):
    def calls_last(program):
        calls = [s for s in program.body if isinstance(s, Call) and s.function == "take"]
        return lf.verify(program.with_body([*(s for s in program.body if s not in calls), *calls]))

    jitted = lf.jit(function, schedule=calls_last, backend="numpy", strict=True)
    for last in (2, 99, 2):
        assert_same(outcome(jitted, last), outcome(function, last))


def neighbours(u, left):
    for _ in range(300):
        u += 0.25 * (u[left] - u)


def departures(u, left):
    for _ in range(300):
        u = 0.5 * (u + u[left - (u > 2)])
    return u


@pytest.mark.parametrize("function", [neighbours, departures])
def test_steps_that_index_by_an_array_are_compiled_once(function):
    assert_agrees(function, lambda: (np.arange(6.0), np.arange(6) - 1))


def test_indices_are_checked_again_once_they_change():
    def function(t, i):
        first = t[i]
        i += 2
        return first + t[i]

    with pytest.raises(IndexError):
        lf.jit(function, strict=True)(np.arange(4.0), np.arange(3))


@pytest.mark.slow
@pytest.mark.parametrize("function", [np.nanargmax, np.nanargmin])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_the_place_of_an_extreme_skips_nan(function, axis):
    nan, inf = np.nan, np.inf
    x = np.array([[nan, -inf, -inf], [nan, inf, inf], [3, nan, 3], [1, 2, nan]])
    assert_agrees(lambda x: function(x * 2, axis), lambda: (x,), lambda: (x[::-1].astype("f4"),))
    with pytest.raises(ValueError, match="All-NaN slice"):
        lf.jit(lambda x: function(x * nan, axis), strict=True)(x)
