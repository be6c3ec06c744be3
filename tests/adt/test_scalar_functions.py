import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from loopfold.adt.scalar_functions import erf, fma, from_bits, to_bits

both_widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def rounded_once(a, b, c, dtype):
    """IEEE 754's fused multiply-add, from integer arithmetic."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if exact == 0:
        return a * b + c
    info, size = np.finfo(dtype), abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = round(size / unit) * unit
    magnitude = math.inf if size >= 2**info.maxexp else float(size)
    return magnitude if exact > 0 else -magnitude


def assert_rounded_once(a, b, c):
    triples = zip(a.tolist(), b.tolist(), c.tolist(), strict=True)
    expected = np.array([rounded_once(*triple, a.dtype) for triple in triples], a.dtype)
    actual = fma(a, b, c)
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@both_widths
def test_fma_of_special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 0.5, 2, info.max, np.inf]
    values = [*sizes, *(-float(size) for size in sizes), np.nan]
    assert_rounded_once(*np.array(list(itertools.product(values, repeat=3)), dtype).T)


@both_widths
@np.errstate(all="ignore")
def test_fma_at_every_scale_and_where_the_sum_cancels(dtype):
    rng = np.random.default_rng(0)
    a, b, c = np.frombuffer(rng.bytes(3 * 2000 * dtype().itemsize), dtype).reshape(3, -1)
    assert_rounded_once(a, b, c)
    assert_rounded_once(a, b, -a * b)
    assert_rounded_once(a, b, a * b * rng.normal(size=a.size).astype(dtype))


@both_widths
def test_fma_is_not_fooled_by_a_near_tie(dtype):
    eps = np.finfo(dtype).eps
    # The product is a hair under half an ulp, so an odd last bit must not round up to even.
    assert fma((1 + eps) * eps / 2, 1 - eps, 1 + eps) == 1 + eps


@both_widths
def test_scalars_give_scalars_and_shapes_broadcast(dtype):
    assert type(fma(dtype(2), 3, 4)) is dtype
    assert type(erf(dtype(1))) is dtype
    assert fma(np.ones((2, 1), dtype), np.ones(3, dtype), dtype(1)).shape == (2, 3)
    assert fma(np.ones(0, dtype), 1, 1).shape == erf(np.ones(0, dtype)).shape == (0,)


@both_widths
def test_erf(dtype):
    x = np.linspace(-6, 6, 49, dtype=dtype)
    expected = np.array([float(mpmath.erf(value)) for value in x.tolist()], dtype)
    np.testing.assert_array_max_ulp(erf(x), expected, 1)


def test_bits():
    assert to_bits(np.float32(1)) == 0x3F800000
    assert to_bits(np.float64(-0.0)) == -(2**63)
    assert from_bits(np.int32(0x40400000)) == 3
    assert from_bits(np.int64(1)) == 5e-324
