"""Functions with little to fuse, which must not be slower than NumPy or differ from it."""

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_agrees, assert_same


@pytest.mark.parametrize("function", [lambda x: x.T @ x[:, :3], lambda x: np.sort(x), np.any])
def test_large_calls_with_nothing_to_fuse_are_left_to_numpy(function):
    makers = [lambda n=n: (np.arange(n * 8.0).reshape(n, 8) % 7 > 2,) for n in (5, 9000)]
    assert_agrees(function, *makers)
    assert "it runs in NumPy" in lf.jit(function).explain(*makers[0]())


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (lambda x: np.sort(x) + 1, True),
        (lambda x: np.sort(x) * 2 + 1, False),
        (lambda x: np.tanh(x @ x), False),
    ],
)
def test_arithmetic_beside_a_call_is_fused_if_that_pays_for_copying_its_result(function, left):
    assert ("it runs in NumPy" in lf.jit(function).explain(np.ones((9, 9)))) == left


def test_a_reshape_leaves_no_division_in_an_index():
    def function(x):
        return x.T.ravel() * 2

    x = np.arange(77.0 * 90).reshape(77, 90)
    assert_agrees(function, lambda: (x,))
    assert "%" not in lf.jit(function).explain(x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@np.errstate(all="ignore")
def test_float_remainders_have_numpys_bits(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    b = np.frombuffer(rng.bytes(20_000 * info.bits // 8), dtype)
    quotients = np.round(2 ** rng.uniform(-2, info.nmant + 3, b.size)) * rng.choice([-1, 1], b.size)
    a = (b * quotients).astype(dtype)  # Within a rounding of a multiple, on either side.
    special = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal])
    pairs = [x.ravel().astype(dtype) for x in np.meshgrid(special, special)]
    a, b = np.concatenate([a, b[::-1], pairs[0]]), np.concatenate([b, b, pairs[1]])

    def function(a, b):
        return np.fmod(a, b), a % b, a // b

    for got, wanted in zip(lf.jit(function, strict=True)(a, b), function(a, b), strict=True):
        assert_same(got, wanted)
        assert_same(np.signbit(got[wanted == 0]), np.signbit(wanted[wanted == 0]))


def rotated(v):
    z = v * 1j
    z[1:-1] += z[2:]
    return z.real**2 + z.imag**2


@pytest.mark.parametrize("function", [lambda v: abs(np.exp(1j * v)[1:]), rotated])
def test_slices_of_complex_arrays_are_fused(function):
    makers = [lambda n=n: (np.arange(float(n)),) for n in (5, 70_000)]
    assert_agrees(function, *makers, tolerance=1e-15)
    assert "it runs in NumPy" not in lf.jit(function).explain(np.ones(5))
