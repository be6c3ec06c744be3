"""The length of a vector in the plane."""

import math

from loopfold.translators.lowering.elementary.notation import Term, at_least, fma, sqrt, where


def hypot(x: Term, y: Term) -> Term:
    """sqrt(x^2 + y^2), with the sides first scaled if their squares would leave the range."""
    longer = at_least(abs(x), abs(y))
    edge, step = 2.0 ** (x.bias // 2 - 3), x.constant(2.0 ** (x.bias * 3 // 4))
    scale = where(longer > edge, 1 / step, where(longer < 1 / edge, step, 1))
    infinite = abs(x).equals(math.inf) | abs(y).equals(math.inf)  # Even beside a NaN.
    x, y = x * scale, y * scale
    return where(infinite, math.inf, sqrt(fma(x, x, y * y)) / scale)
