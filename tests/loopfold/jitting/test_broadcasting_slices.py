"""Slices whose lengths are symbols, or vary in a loop, broadcast or raise just as NumPy's do."""

import itertools

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_same, quietly


def stored(target, source):
    target[:] = source
    return target


USES = {
    "a product": lambda a, b: a * b,
    "a store": stored,
    "out=": lambda a, b: np.add(a, b, out=a),
    "where": lambda a, b: np.where(a > 2, a, b),
    "a library's ufunc": np.gcd,
    "broadcast_to": lambda a, b: np.broadcast_to(b, a.shape),
    "a mask of a sum": lambda a, b: a.sum(where=b > 2),
    "two index arrays": lambda a, b: np.eye(10)[a, b],
    "a batch of products": lambda a, b: a[:, None, None] @ b[:, None, None],
    "einsum": lambda a, b: np.einsum("i,i->i", a, b),
}


def outcome(function, *integers):
    arrays = np.arange(1, 10), np.arange(9, 0, -1)
    try:
        return quietly(function, *arrays, *integers), arrays
    except (ValueError, IndexError) as error:
        return type(error), arrays


@pytest.mark.parametrize("name", USES)
def test_bounds_that_change_from_call_to_call(name):
    use = USES[name]

    def function(x, y, start, stop):
        return use(x[:3], y[start:stop])

    jitted = lf.jit(function, backend="numpy")
    for bounds in (0, 3), (4, 5), (2, 5), (6, 7), (1, 3), (8, 12), (5, 5):
        assert_same(outcome(jitted, *bounds), outcome(function, *bounds))


@pytest.mark.parametrize("name", USES)
def test_lengths_that_differ_by_the_same_in_each_step(name):
    use = USES[name]

    def function(x, y, steps, more):
        total = 0
        for i in range(1, steps):
            total += use(x[: i + more], y[:i]).sum()
        return total

    jitted = lf.jit(function, backend="numpy")
    for integers in itertools.product((7, 2, 8), (1, 0, -1)):
        assert_same(outcome(jitted, *integers), outcome(function, *integers))
