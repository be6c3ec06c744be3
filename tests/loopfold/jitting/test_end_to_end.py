"""Whole functions, from NumPy source to kernels."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loopfold as lf
from benchmarks.workloads import WORKLOADS
from tests.loopfold.jitting.agreement import assert_agrees


def awkward_arguments(name, rows, columns):
    """The workload's arguments, cut to sizes that no vector width divides."""
    arrays = WORKLOADS[name][1](np.random.default_rng(rows), 0.02)
    if name == "haversine":
        return tuple(array[: rows * columns] for array in arrays)
    return tuple((a[:rows, :columns] if a.ndim == 2 else a[:columns]).copy() for a in arrays)


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads(name, backend):
    makers = [lambda rows=rows: awkward_arguments(name, rows, 37) for rows in (13, 7)]
    assert_agrees(WORKLOADS[name][0], *makers, backend=backend, tolerance=2e-5)


def test_a_long_float32_sum_is_accurate_under_any_schedule():
    x = np.full(1_000_003, 0.1, np.float32)
    for schedule in (None, lf.verify):
        total = lf.jit(lambda x: (x * 3).sum(), schedule=schedule, strict=True)(x)
        assert total == pytest.approx((x * 3).sum(dtype=np.float64), rel=1e-5)


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
def test_sixty_doublings(backend):
    def doublings(x):
        for _ in range(60):
            x = x + x
        return x

    assert_agrees(doublings, lambda: (np.arange(37.0),), backend=backend)


def test_a_chain_of_ten_thousand_steps():
    def chain(x):
        for _ in range(5000):
            x = x * 0.999 + 0.5
        return x

    assert_agrees(chain, lambda: (np.arange(37.0),))


UNARY = [
    np.abs,
    np.square,
    lambda x: x[..., ::-1],
    lambda x: x * 3,
    lambda x: x / 2,
    lambda x: np.sqrt(np.abs(x).astype(np.float32)),
    lambda x: np.max(x, axis=-1, keepdims=True),
    lambda x: np.min(x, axis=0, keepdims=True),
    lambda x: np.sum(x > 1, axis=0, keepdims=True),
    lambda x: np.mean(x < 2, axis=-1, keepdims=True),
]
BINARY = [
    operator.add,
    operator.sub,
    operator.mul,
    operator.floordiv,
    np.minimum,
    lambda a, b: np.where(a > b, a, 1),
]
OPERAND = st.integers(0, 20)
STEPS = st.tuples(st.sampled_from(UNARY), OPERAND) | st.tuples(
    st.sampled_from(BINARY), OPERAND, OPERAND
)


def run_steps(steps, *arrays):
    values = list(arrays)
    for function, *operands in steps:
        values.append(function(*[values[-1 - n % len(values)] for n in operands]))
    return values[-1], values[len(values) // 2]


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
@settings(max_examples=30)
@given(
    steps=st.lists(STEPS, min_size=2, max_size=8),
    shape=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    dtypes=st.tuples(*[st.sampled_from(["f4", "f8", "i4", "i8", "u1"])] * 3),
    order=st.sampled_from("CF"),
)
def test_random_functions(backend, steps, shape, dtypes, order):
    def make_args():
        rng, shapes = np.random.default_rng(0), (shape, shape[1:], (shape[0], 1))
        pairs = zip(shapes, dtypes, strict=True)
        return tuple(rng.integers(-9, 9, s).astype(dtype, order=order) for s, dtype in pairs)

    assert_agrees(lambda *arrays: run_steps(steps, *arrays), make_args, backend=backend)
