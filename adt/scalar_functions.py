"""The meaning, on NumPy arrays, of the operators that NumPy has no function for."""

import math
from typing import Any

import numpy as np


def erf(x: Any) -> Any:
    """The error function."""
    x = np.asarray(x)
    return np.vectorize(math.erf, otypes=[np.float64])(x).astype(x.dtype)[()]


def to_bits(x: Any) -> Any:
    """A float's bits, as the signed integer of its width."""
    x = np.asarray(x)
    return x.view(f"i{x.itemsize}")[()]


def from_bits(x: Any) -> Any:
    """The float whose bits are this signed integer's."""
    x = np.asarray(x)
    return x.view(f"f{x.itemsize}")[()]


def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, with the product kept exact."""
    dtype = np.result_type(a, b, c)
    a, b, c = (np.asarray(x, dtype).astype(np.float64) for x in (a, b, c))
    with np.errstate(all="ignore"):
        product = a * b
        (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
        lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
        total = product + c
        part = total - product
        lost += (product - (total - part)) + (c - part)
        return np.where(np.isfinite(lost) & (lost != 0), total + lost, total).astype(dtype)[()]


def _halves(x: Any) -> tuple[Any, Any]:
    """Two floats of 26 bits that add up to x, so that their products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high
