"""x^y = e^(y log x).

The exponential turns an absolute error in y log x, which may be as large as 745, into a relative
one. So the logarithm is carried as a pair of floats, with some ten bits more than one holds.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from loopfold.adt.expressions import Const
from loopfold.translators.lowering.elementary.coefficients import LN2, LONG_LOG, TWO_THIRDS
from loopfold.translators.lowering.elementary.exponential import precise_exp
from loopfold.translators.lowering.elementary.logarithm import decompose, with_log_limits
from loopfold.translators.lowering.elementary.notation import (
    Table,
    Term,
    call,
    copysign,
    fma,
    polynomial,
    sqrt,
    where,
)

_CHEAP_POWERS: Mapping[float, Callable[[Term], Term]] = {
    0: lambda x: x.constant(1),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / x / x,
    -3: lambda x: 1 / x / x / x,
    0.5: sqrt,  # As NumPy has it for a scalar exponent, though `pow` differs at -inf.
    -0.5: lambda x: 1 / pow_root(x),
    1.5: lambda x: abs(x) * pow_root(x),
}


class _Pair(NamedTuple):
    """The number high + low, where low is about as small as high's rounding error."""

    high: Term
    low: Term


def power(x: Term, y: Term) -> Term:
    """|x|^y, then the sign and the special cases of C's `pow`."""
    if cheap := constant_power(x, y):
        return cheap
    logarithm = _long_log(abs(x))
    exponent = _times(_Pair(with_log_limits(abs(x), logarithm.high), logarithm.low), y)
    size = where(abs(x).equals(1) | y.equals(0), 1, precise_exp(*exponent))
    odd = _is_whole(y) & ~_is_whole(0.5 * y)
    no_real_root = (x < 0) & (x > -math.inf) & ~_is_whole(y)
    return where(no_real_root, math.nan, where(odd, copysign(size, x), size))


def constant_power(x: Term, y: Term) -> Term | None:
    """The powers that take at most three roundings, none of which overflows too early."""
    formula = _CHEAP_POWERS.get(y.expr.value) if isinstance(y.expr, Const) else None
    return formula(x) if formula else None


def pow_root(x: Term) -> Term:
    """The square root as `pow` has it, which is positive at -0 and at -inf."""
    return where(x.equals(-math.inf), math.inf, abs(sqrt(x)))


def _is_whole(y: Term) -> Term:
    return call("rint", y).equals(y)


def _long_log(x: Term) -> _Pair:
    """k ln 2 + 2 s + s^3 (2/3 + s^2 P(s^2)), where x = 2^k (1 + f) and s = f / (2 + f)."""
    k, f = decompose(x)
    inverse = 1 / (2 + f)
    s = f * inverse
    s_low = fma(-s, f, fma(s, -2, f)) * inverse
    square = s * s
    cube = _times(_Pair(square, fma(s, s, -square)), s)

    two_thirds = _constant(x, TWO_THIRDS)
    rest = fma(square, polynomial(square, LONG_LOG), two_thirds.low)
    factor = _exact_sum(two_thirds.high, rest)
    tail = _times(cube, factor.high)
    # What s lacks enters through the series' slope, 2 / (1 - s^2).
    slope = fma(fma(square, 2, 2), square, 2)
    tail_low = fma(s_low, slope, fma(cube.high, factor.low, tail.low))

    series = _exact_sum(s + s, tail.high)
    octaves = _times(_constant(x, LN2), k)
    total = _exact_sum(octaves.high, series.high)
    return _Pair(total.high, total.low + (octaves.low + (series.low + tail_low)))


def _constant(like: Term, pieces: Table) -> _Pair:
    return _Pair(*map(like.constant, like.pick(pieces)))


def _exact_sum(larger: Term, smaller: Term) -> _Pair:
    """The sum and its rounding error. `larger` may also be zero."""
    high = larger + smaller
    return _Pair(high, (larger - high) + smaller)


def _times(a: _Pair, b: Term) -> _Pair:
    high = a.high * b
    return _Pair(high, fma(a.low, b, fma(a.high, b, -high)))
