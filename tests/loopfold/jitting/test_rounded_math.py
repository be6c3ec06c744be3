"""A function of Python's floats or NumPy's scalars has their bits where it is later rounded."""

import cmath
import math

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_same

X = np.random.default_rng(0).uniform(0.5, 0.99, 4000)
NAMES = "cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh"
FUNCTIONS = {
    **{name: getattr(math, name) for name in NAMES.split()},
    "hypot": lambda x: math.hypot(x, 0.7),
    "atan2": lambda x: math.atan2(0.7, x),
    "phase": lambda x: cmath.phase(complex(x, 0.7)),
    "log to a base": lambda x: math.log(x, 3),
    "log to a computed base": lambda x: math.log(0.7, x / 2),
    "a square": lambda x: float(x) ** 2,
    "a root": lambda x: float(x) ** (1 / 3),
    "a scalar's square": lambda x: x**2,
    "a scalar's root": lambda x: x**0.5,
    "a scalar's reciprocal": lambda x: x**-1,
    "a scalar's power": lambda x: 0.7**x,
    "a float32's square": lambda x: np.float32(x) ** 2,
    "float_power": lambda x: np.float_power(x, 0.5),
    "abs of a complex scalar": lambda x: abs(x + 0.7j),
    "NumPy's abs of one": lambda x: np.abs(x + 0.7j),
    "NumPy's beside it": lambda x: np.tanh(x) - math.tanh(x),
}


def each_bit_of(function):
    def rounded(x):
        bits = np.zeros(len(x), np.int64)
        for i in range(len(x)):
            bits[i] = int(function(x[i]) * 2.0**56)
        return bits

    return rounded


@pytest.mark.parametrize("backend", ["llvm", "numpy"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_bit_is_pythons(name, backend):
    rounded = each_bit_of(FUNCTIONS[name])
    np.testing.assert_array_equal(lf.jit(rounded, backend=backend, strict=True)(X), rounded(X))


@pytest.mark.parametrize("backend", ["llvm", "numpy"])
def test_a_recurrence_keeps_them(backend):
    def digits(x):
        last = 0
        for each in x:
            last = int(math.tanh(each + last % 7 / 100) * 2.0**56)
        return last

    assert lf.jit(digits, backend=backend, strict=True)(X[:200]) == digits(X[:200])


def test_hypot_at_the_ends_of_the_range():
    def lengths(x, scales):
        bits = np.zeros(len(x), np.int64)
        for i in range(len(x)):
            bits[i] = round(math.hypot(3 * x[i], 4 * x[i]) * scales[i])
        return bits

    x, scales = np.array([0, 1e-300, 1e-160, 1, 1e300]), np.array([1, 1e300, 1e160, 1, 1e-300])
    assert lf.jit(lengths, strict=True)(x, scales).tolist() == [0, 5, 5, 5, 5]


@pytest.mark.parametrize("backend", ["llvm", "numpy"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_scalars_power_of_a_half_is_no_square_root(dtype, backend):
    def roots(x):
        for i in range(len(x)):
            x[i] = x[i] ** 0.5
        return x

    x = np.array([-np.inf, -0.0, 0.0, 4, 9, np.inf], dtype)
    got = lf.jit(roots, backend=backend, strict=True)(x.copy())
    assert_same(got, roots(x))
    assert not np.signbit(got).any()


def test_only_what_is_rounded_is_marked():
    def both(x, y):
        for i in range(len(x)):
            y[i] = math.exp(x[i]) + x[i] ** 2 + math.floor(math.log10(x[i]))

    text = str(lf.trace(both, X, X.copy()).unwrap())
    assert text.count("libm(") == text.count("log10(libm(") > 0
