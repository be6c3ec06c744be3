"""Python that looks at its objects gets the same answers from stand-ins as from the real ones."""

import collections
import enum
import numbers
import types

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_is_not_traced_whole, assert_same, quietly

X, Y = np.arange(1.0, 5.0), np.arange(1.0, 5.0)
MISSING, RATE = object(), 0.5
Mode = enum.Enum("Mode", "ADD NEGATE")
Level = enum.IntEnum("Level", "LOW HIGH")
Weighted = collections.namedtuple("Weighted", "x weight", defaults=[np.ones(4)])


class Planet(enum.Enum):
    NEAR, FAR = 1, 2

    def describe(self):
        return self.name


def catches_nothing(x):
    try:
        return x + 1
    except ValueError:
        return x


TRACED = {
    "is on arrays": (lambda a, b: a + (a is b) + (np.asarray(a) is a), (X, Y), (X, X), (Y, X)),
    "is on a global": (lambda a: a + (a is X), (Y,), (X,), (Y,)),
    "a sentinel": (lambda x, k: x * (2 if k is MISSING else 3), (X, object()), (X, MISSING)),
    "a float by identity": (lambda x, k: x * (2 if k is RATE else k), (X, 0.25), (X, RATE)),
    "is on functions": (lambda x, f: f(x) + (f is np.abs), (X, np.abs), (X, np.negative)),
    "== on objects": (
        lambda x, k: x + (k == MISSING) - (k != MISSING),
        (X, MISSING),
        (X, object()),
    ),
    "type": (
        lambda x, k: (
            x
            + (type(x) is np.ndarray)
            + 2 * (type(k) is float)
            + 4 * (type(k) in (int, np.float32))
        ),
        *((X, k) for k in (1.5, 1, np.float32(1), np.float64(1))),
    ),
    "an enum": (
        lambda x, m: (x + m.value if m == Mode.ADD else -x, m),
        (X, Mode.ADD),
        (X, Mode.NEGATE),
    ),
    "an integer enum": (
        lambda x, n: x * n if n > Level.LOW else x,
        (X, Level.LOW),
        (X, Level.HIGH),
    ),
    "an enum with methods": (
        lambda x, p: x + (p is Planet.FAR) + (p == Planet.FAR),
        (X, Planet.FAR),
        (X, Planet.NEAR),
    ),
    "try": (catches_nothing, (X,)),
    "hasattr": (lambda x: x + hasattr(x.sum(), "__len__") + 2 * hasattr(x, "__len__"), (X,)),
    "abstract numbers": (lambda x, k: x + isinstance(k, numbers.Real), (X, 1.5), (X, X)),
}


@pytest.mark.parametrize("name", TRACED)
def test_is_traced_and_never_stale(name):
    function, *argument_lists = TRACED[name]
    jitted = lf.jit(function, backend="numpy", strict=True)
    for arguments in argument_lists * 2:
        assert_same(jitted(*arguments), function(*arguments))


def test_arrays_in_containers_and_objects_are_updated_in_place():
    def descend(parameters, state):
        parameters["w"] -= 0.5 * state.velocity
        state.velocity *= 2

    parameters, state = {"w": X.copy()}, types.SimpleNamespace(velocity=Y.copy())
    lf.jit(descend, backend="numpy", strict=True)(parameters, state)
    assert_same((parameters["w"], state.velocity), (X / 2, Y * 2))


def catches_a_singular_matrix(x, _):
    try:
        return np.linalg.inv(x.reshape(2, 2) * 0)
    except np.linalg.LinAlgError:
        return x


def catches_what_only_stand_ins_raise(x, queue):
    try:
        return x + len(queue + queue)
    except TypeError:
        return x


def matches_a_sequence(x, queue):
    match queue:
        case [_, _]:
            return x + 1
    return x


@pytest.mark.parametrize(
    "function",
    [
        catches_a_singular_matrix,
        catches_what_only_stand_ins_raise,
        matches_a_sequence,
        lambda x, _: x + (x.dtype.type is np.float64),
        lambda x, _: x + getattr(np.add, "nin", 0),
        lambda x, _: x * Weighted(x).weight,
    ],
)
def test_falls_back_where_stand_ins_would_answer_otherwise(function):
    queue = collections.deque([1, 2])
    assert_is_not_traced_whole(function, X, queue, backend="numpy")
    assert_same(quietly(lf.jit(function, backend="numpy"), X, queue), function(X, queue))
