"""A function that asks what a value has gets the real value's answer, and not its stand-in's."""

import functools
import types
from collections.abc import Hashable

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_same, quietly

X = np.sin(np.arange(1.0, 21.0))
VALUES = {
    "a Python int": lambda x, i: i,
    "a scalar": lambda x, i: x[i],
    "an array": lambda x, i: x[:2],
    "a selection": lambda x, i: x[x > 0],
    "an int or a float": lambda x, i: 1 if x[i] > 0 else 2.5,
    "an array or a float": lambda x, i: x[:2] if x[i] > 0 else 2.5,
    "None or a scalar": lambda x, i: None if x[i] > 0 else x[i],
}
NAMES = "__len__", "__call__", "__index__", "bit_length", "dot", "dtype", "is_tracer", "length"


@pytest.mark.parametrize("kind", VALUES)
def test_hasattr_compiles_and_answers_for_each_step(kind):
    value = VALUES[kind]

    def probe(x):
        found = np.zeros((len(x), len(NAMES)))
        for i in range(len(x)):
            for place, name in enumerate(NAMES):
                found[i, place] = hasattr(value(x, i), name)
        return found

    assert_same(lf.jit(probe, backend="numpy", strict=True)(X), probe(X))


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("name", ["ndim", "bit_length", "dot", "is_tracer"])
def test_getattr_gives_its_default_where_python_does(kind, name):
    value = VALUES[kind]

    def probe(x):
        found = np.zeros(len(x))
        for i in range(len(x)):
            found[i] = getattr(value(x, i), name, None) is None
        return found

    assert_same(quietly(lf.jit(probe, backend="numpy"), X), probe(X))


def _of_a_growing_list(x):
    items, count = [], 0
    for each in x:
        items.append(each)
        count += hasattr(items, "parts")
    return x * x + count


@pytest.mark.parametrize(
    "probe",
    [
        _of_a_growing_list,
        lambda x: x * x + hasattr(x.sum, "func"),
        lambda x: x * x + hasattr(len, "__self__"),
        lambda x: x * x + isinstance(len, types.FunctionType),
        lambda x: x * x + isinstance(x.sum, types.BuiltinMethodType),
        lambda x: x * x + isinstance(x.sum, functools.partial),
        lambda x: x * x + isinstance(x.flags, Hashable),
        lambda x: x * x + hasattr(np.r_, "__len__"),
        lambda x: x * x + len(getattr(np.errstate, "__name__", "")),
    ],
)
def test_no_other_stand_in_shows_its_own_attributes(probe):
    assert_same(quietly(lf.jit(probe, backend="numpy"), X), probe(X))


@pytest.mark.parametrize("value", [lambda v: v > 0, np.array, np.complex128])
@pytest.mark.parametrize("digits", [None, 1])
def test_round_raises_for_a_type_that_has_no_such_method(value, digits):
    def rounded(x):
        for i in range(len(x)):
            x[i] = round(value(x[i]), digits).real

    for function in (rounded, lf.jit(rounded, backend="numpy")):
        with pytest.raises(TypeError, match="__round__"):
            quietly(function, X.copy())


def test_a_function_of_the_traced_code_may_be_asked_anything():
    def probe(x):
        def inner(value):
            return value * 2

        return inner(x) * getattr(inner, "scale", 3.0) + isinstance(inner, types.FunctionType)

    assert_same(lf.jit(probe, backend="numpy", strict=True)(X), probe(X))
