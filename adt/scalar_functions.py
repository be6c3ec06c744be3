"""The meaning, on NumPy arrays, of the operators that NumPy has no function for."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from itertools import starmap
from typing import Any

import numpy as np


def erf(x: Any) -> Any:
    """The error function."""
    return _on_each(math.erf, np.asarray(x))


def erfc(x: Any) -> Any:
    """1 - erf(x), with all its digits where it is small."""
    return _on_each(math.erfc, np.asarray(x))


def _on_each(function: Callable[[float], float], x: Any) -> Any:
    return np.vectorize(function, otypes=[np.float64])(x).astype(x.dtype)[()]


def ordered(x: Any) -> Any:
    """`x` itself. `S[()] = ordered(S[()] + A[i])` is no reduction, and so keeps its order."""
    return x


def unordered(x: Any) -> Any:
    """`x` itself. `S[()] = unordered(fma(A[i], B[i], S[()]))` is a sum, and may be regrouped."""
    return x


def libm(x: Any) -> Any:
    """`x` itself. `floor(log10(libm(x)))` takes the C library's `log10`, as `math` does."""
    return x


def as_for_scalars(function: Callable[..., Any], *operands: Any) -> Any:
    """One of NumPy's elementary functions, with the bits that `math` or a scalar's `**` gives."""
    exact = getattr(math, function.__name__.replace("arc", "a"), operator.pow)

    def of(*numbers: Any) -> Any:
        try:
            return exact(*numbers)
        except (ValueError, OverflowError):
            return function(*numbers)

    each = np.broadcast(*operands)
    return np.fromiter(starmap(of, each), operands[0].dtype).reshape(each.shape)[()]


def checked_range(x: Any, low: Any, high: Any) -> Any:
    """`x` as an i64. It is an error if `x` lies outside `low` to `high`."""
    if not low <= x <= high:
        raise OverflowError(f"{x} is not between {low} and {high}")
    return np.int64(x)


def _checked(exact: Callable[[int, int], int]) -> Callable[[Any, Any], Any]:
    return lambda a, b: checked_range(exact(int(a), int(b)), -(2**63), 2**63 - 1)


checked_add = _checked(operator.add)
"""`a + b` on Python's integers. Each `checked_` operator fails if its result is no i64."""
checked_subtract = _checked(operator.sub)
"""`a - b`."""
checked_multiply = _checked(operator.mul)
"""`a * b`."""
checked_power = _checked(lambda a, b: a ** min(b, 64 + b % 2))
"""`a ** b`."""
checked_left_shift = _checked(lambda a, b: a << min(b, 64))
"""`a << b`."""


def to_bits(x: Any) -> Any:
    """A float's bits, as the signed integer of its width."""
    x = np.asarray(x)
    return x.view(f"i{x.itemsize}")[()]


def from_bits(x: Any) -> Any:
    """The float whose bits are this signed integer's."""
    x = np.asarray(x)
    return x.view(f"f{x.itemsize}")[()]


def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once: the bits that a processor's fused multiply-add gives.

    >>> float(fma(0.1, 10.0, -1.0)), 0.1 * 10.0 - 1.0
    (5.551115123125783e-17, 0.0)
    """
    dtype = np.result_type(a, b, c)
    a, b, c = (np.asarray(x, dtype).astype(np.float64) for x in (a, b, c))
    with np.errstate(all="ignore"):
        if dtype == np.float32:  # The product of two f32 is exact in f64.
            return _sum_rounded_to_odd(a * b, c).astype(dtype)[()]
        return _fma_f64(*np.broadcast_arrays(a, b, c))[()]


def _fma_f64(a: Any, b: Any, c: Any) -> Any:
    product, product_error = _exact_product(a, b)
    total, total_error = _exact_sum(product, c)
    lost = _sum_rounded_to_odd(product_error, total_error)
    result = np.where(np.isfinite(lost) & (lost != 0), total + lost, total)
    finite_factors = np.isfinite(a) & np.isfinite(b)
    result = np.where(finite_factors & np.isinf(c), c, result)
    # At the two ends of the range the errors above are not floats, so work with fractions there.
    underflows = (abs(product) < 2.0**-960) & (abs(c) < 2.0**-800)
    extreme = (underflows | ~np.isfinite(lost)) & (a != 0) & (b != 0)
    extreme &= finite_factors & np.isfinite(c)
    result[extreme] = list(map(_rational_fma, a[extreme], b[extreme], c[extreme]))
    return result


def _rational_fma(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _sum_rounded_to_odd(a: Any, b: Any) -> Any:
    """a + b with its last bit set if it is inexact, so that a later rounding sees no false tie."""
    total, error = _exact_sum(a, b)
    inexact = np.isfinite(error) & (error != 0)
    toward_zero = to_bits(total) - (inexact & ((error < 0) != (total < 0)))
    return np.asarray(from_bits(toward_zero | inexact))


def _exact_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum and its rounding error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _exact_product(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded product and its rounding error."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(x: Any) -> tuple[Any, Any]:
    """Two floats of 26 bits that add up to x, so that their products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high
