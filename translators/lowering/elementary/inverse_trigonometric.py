"""arcsin, arccos and the arctangents, each brought to a series on [-1/2, 1/2]."""

import math

from loopfold.translators.lowering.elementary.coefficients import ARCSIN, ARCTAN
from loopfold.translators.lowering.elementary.notation import (
    Term,
    at_least,
    at_most,
    copysign,
    fma,
    odd_series,
    polynomial,
    sqrt,
    to_bits,
    where,
)


def arcsin(x: Term) -> Term:
    """The series, and past 1/2 the identity arcsin(x) = pi/2 - 2 arcsin(sqrt((1 - x) / 2))."""
    near_zero, angle = _small_arcsin(x)
    return copysign(where(near_zero, angle, fma(angle, -2, math.pi / 2)), x)


def arccos(x: Term) -> Term:
    """pi/2 - arcsin(x), with the two right angles cancelled beforehand where x is near 1."""
    near_zero, angle = _small_arcsin(x)
    near_an_end = where(x < 0, fma(angle, -2, math.pi), angle + angle)
    return where(near_zero, math.pi / 2 - copysign(angle, x), near_an_end)


def arctan(x: Term) -> Term:
    """The series, pi/4 + arctan((x - 1) / (x + 1)) past 1/2, and pi/2 + arctan(-1 / x) past 2."""
    size = abs(x)
    middling, steep = size > 0.5, size > 2
    rise = where(steep, -1, where(middling, size - 1, size))
    run = where(steep, size, where(middling, size + 1, 1))
    base = where(steep, math.pi / 2, where(middling, x.constant(math.pi / 4), 0))
    return copysign(base + odd_series(rise / run, ARCTAN), x)


def arctan2(y: Term, x: Term) -> Term:
    """The angle from the nearest axis or diagonal, plus that line's own multiple of pi/4."""
    low, high = at_most(abs(y), abs(x)), at_least(abs(x), abs(y))  # Each keeps one side's NaN.
    diagonal = low + low > high
    shrink = where(high > 1, x.constant(0.5), 1)  # The sum of the sides must not overflow.
    rise = where(diagonal, (low - high) * shrink, low)
    run = where(diagonal, fma(low, shrink, high * shrink), high)
    # Equal sides may be two zeros or two infinities, which have no quotient.
    angle = odd_series(where(low.equals(high), 0, rise / run), ARCTAN)
    eighths = where(diagonal | low.equals(math.inf), x.constant(1), 0)
    for mirrored, turn in ((abs(y) > abs(x), 2), (to_bits(x) < 0, 4)):
        eighths, angle = where(mirrored, turn - eighths, eighths), where(mirrored, -angle, angle)
    return copysign(fma(eighths, math.pi / 4, angle), y)


def _small_arcsin(x: Term) -> tuple[Term, Term]:
    """Whether |x| < 1/2, and the arcsine of |x| if so and of sqrt((1 - |x|) / 2) if not."""
    near_zero, folded = abs(x) < 0.5, fma(abs(x), -0.5, 0.5)
    square, sine = at_most(x * x, folded), where(near_zero, abs(x), sqrt(folded))
    return near_zero, fma(sine * square, polynomial(square, ARCSIN), sine)
