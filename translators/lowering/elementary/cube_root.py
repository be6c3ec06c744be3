"""The real cube root."""

import math

from loopfold.translators.lowering.elementary.exponential import exp2
from loopfold.translators.lowering.elementary.logarithm import log2
from loopfold.translators.lowering.elementary.notation import Term, copysign, fma, where


def cbrt(x: Term) -> Term:
    """2^(log2 |x| / 3), and a Newton step whose residual is exact enough to find a whole root."""
    small, scale = abs(x) < 1, x.constant(2.0 ** (x.fraction_bits + 1))
    size = abs(x) * where(small, scale * scale * scale, 1)  # So that the residual stays normal.
    guess = exp2(log2(size) * (1 / 3))
    square = guess * guess
    residual = fma(guess, fma(guess, guess, -square), fma(guess, square, -size))
    root = (guess - residual / (square * 3)) * where(small, 1 / scale, 1)
    return where(x.equals(0) | abs(x).equals(math.inf), x, copysign(root, x))
