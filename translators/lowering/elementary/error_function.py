"""The error function."""

from loopfold.translators.lowering.elementary.coefficients import ERF, ERF_TAIL
from loopfold.translators.lowering.elementary.exponential import exp_of_normal_result
from loopfold.translators.lowering.elementary.notation import (
    Term,
    at_most,
    copysign,
    fma,
    polynomial,
    where,
)


def erf(x: Term) -> Term:
    """A series up to 1, and from there 1 - e^(-x^2) times a factor that changes slowly."""
    size = at_most(abs(x), 6)  # erf(6) rounds to 1.
    square = size * size
    series = fma(size, polynomial(square, ERF), size)
    factor = polynomial((size - 1) / (size + 2), ERF_TAIL)
    return copysign(where(size < 1, series, fma(-exp_of_normal_result(-square), factor, 1)), x)
