"""The length of a vector in the plane, and the real cube root."""

import math

from loopfold.translators.lowering.elementary.notation import (
    Term,
    at_least,
    copysign,
    fma,
    from_bits,
    sqrt,
    to_bits,
    where,
)


def hypot(x: Term, y: Term) -> Term:
    """sqrt(x^2 + y^2), with the sides first scaled if their squares would leave the range."""
    longer = at_least(abs(x), abs(y))
    edge, step = 2.0 ** (x.bias // 2 - 3), x.constant(2.0 ** (x.bias * 3 // 4))
    scale = where(longer > edge, 1 / step, where(longer < 1 / edge, step, 1))
    infinite = abs(x).equals(math.inf) | abs(y).equals(math.inf)  # Even beside a NaN.
    x, y = x * scale, y * scale
    return where(infinite, math.inf, sqrt(fma(x, x, y * y)) / scale)


def cbrt(x: Term) -> Term:
    """|x| r^2 for r near |x|^(-1/3), and a Newton step exact enough to find a whole root."""
    small, scale = abs(x) < 1, 2.0 ** (x.fraction_bits + 1)
    size = abs(where(small, x * scale**3, x))  # So that the residual stays normal.
    inverse = _inverse_root(size)
    slope = inverse * inverse
    guess = size * slope
    square = guess * guess
    residual = fma(guess, fma(guess, guess, -square), fma(guess, square, -size))
    root = fma(residual, slope * (-1 / 3), guess)
    root = where(small, root * (1 / scale), root)
    return where(x.equals(0) | abs(x).equals(math.inf), x, copysign(root, x))


def _inverse_root(x: Term) -> Term:
    """x^(-1/3) to over half of its digits, with no division."""
    # A float's bits are 2^fraction_bits (log2 x + bias - 0.045), give or take 0.045.
    offset = int(2**x.fraction_bits * (x.bias - 0.045) * 4 / 3)
    r = from_bits(offset - _third(to_bits(x)))
    # The root is r (1 - e)^(-1/3), and these are the first terms of that series.
    e = fma(-(x * r), r * r, 1)
    r = fma(r * e, fma(fma(e, 14 / 81, 2 / 9), e, 1 / 3), r)
    if x.expr.dtype.itemsize == 8:
        r = fma(r * (1 / 3), fma(-(x * r), r * r, 1), r)
    return r


def _third(bits: Term) -> Term:
    """Nearly bits / 3, as (1/4)(1 + 1/4)(1 + 1/16)...: vectors have no integer division."""
    third = bits >> 2
    for shift in (2, 4, 8, 16):
        third = third + (third >> shift)
    return third
