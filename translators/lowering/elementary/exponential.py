"""exp and its relatives. Each writes x = k ln 2 + r with |r| <= ln 2 / 2, so e^x = 2^k e^r."""

import math

from loopfold.translators.lowering.elementary.coefficients import (
    ERF,
    ERF_TAIL,
    ERFC,
    EXP,
    EXP2,
    EXPM1,
    LN2,
    SINH,
    TANH,
)
from loopfold.translators.lowering.elementary.notation import (
    Term,
    at_least,
    at_most,
    clamp,
    copysign,
    fma,
    from_bits,
    minus_multiple,
    nearest_integer,
    odd_series,
    polynomial,
    where,
)

_LN2 = math.log(2)


def exp(x: Term) -> Term:
    """2^k e^r."""
    r, exponent = _reduce(clamp(x, _widest_k(x) * _LN2), 2 * x.bias)
    return _scale(fma(polynomial(r, EXP), r, 1), exponent)


def exp2(x: Term) -> Term:
    """2^k 2^(x - k)."""
    x = clamp(x, _widest_k(x))
    k, exponent = nearest_integer(x, 1, 2 * x.bias)
    return _scale(fma(polynomial(x - k, EXP2), x - k, 1), exponent)


def precise_exp(x: Term, correction: Term | None = None, doublings: int = 0) -> Term:
    """2^doublings e^(x + correction), with little error but that of the last rounding."""
    limit = _widest_k(x) * _LN2
    in_range, x = abs(x) < limit, clamp(x, limit)
    k, exponent = nearest_integer(x, 1 / _LN2, 2 * x.bias + doublings)
    ln2_high, ln2_low = x.pick(LN2)
    high = fma(k, -ln2_high, x)
    low = k * -ln2_low if correction is None else fma(k, -ln2_low, where(in_range, correction, 0))
    r, head = high + low, 1 + high
    tail = fma(polynomial(r, EXPM1), r * r, ((1 - head) + high) + low)
    return _scale(head + tail, exponent)


def expm1(x: Term) -> Term:
    """2^k (e^r - 1) + (2^k - 1), worked out at half size since 2^k alone may overflow."""
    rounds_to_minus_one, overflows = -(x.fraction_bits + 4) * _LN2, (x.bias + 1.25) * _LN2
    r, exponent = _reduce(at_most(at_least(x, rounds_to_minus_one), overflows), x.bias - 1)
    half_scale = from_bits(exponent << x.fraction_bits)
    half = fma(half_scale, fma(polynomial(r, EXPM1), r * r, r), half_scale - 0.5)
    # Halving would cost a subnormal its last bit, and the sum would cost -0 its sign.
    return where(abs(x) < 2.0 ** -(x.fraction_bits + 2), x, half + half)


def tanh(x: Term) -> Term:
    """(a + t) / (1 + a t), the addition formula for x = k ln 2 / 2 + h.

    Here t = tanh(h) is a short polynomial and a = tanh(k ln 2 / 2) = (2^k - 1) / (2^k + 1).
    """
    x = clamp(x, (x.fraction_bits + 5) * _LN2 / 2)
    k, exponent = nearest_integer(x, 2 / _LN2, x.bias)
    # One piece of ln 2 will do: its error grows as k, and tanh's slope falls as 2^-k.
    t = odd_series(minus_multiple(x, k, [_LN2 / 2]), TANH)
    scale = from_bits(exponent << x.fraction_bits)
    above, below = scale + 1, -(1 - scale)  # -0 at k = 0, which keeps the sign of a zero x.
    return fma(above, t, below) / fma(below, t, above)


def cosh(x: Term) -> Term:
    """e^|x| / 2 + e^-|x| / 2."""
    half = precise_exp(abs(x), doublings=-1)
    return half + 0.25 / half


def sinh(x: Term) -> Term:
    """e^x / 2 - e^-x / 2, and a series where those would cancel."""
    half = precise_exp(abs(x), doublings=-1)
    return where(abs(x) < 1, odd_series(x, SINH), copysign(half - 0.25 / half, x))


def erf(x: Term) -> Term:
    """A series up to 1, and from there 1 - e^(-x^2) times a factor that changes slowly."""
    size = at_most(abs(x), 6)  # erf(6) rounds to 1.
    square = size * size
    series = fma(size, polynomial(square, ERF), size)
    factor = polynomial((size - 1) / (size + 2), ERF_TAIL)
    r, exponent = _reduce(-square, x.bias)  # This e^(-x^2) is never subnormal.
    decay = fma(polynomial(r, EXP), r, 1) * from_bits(exponent << x.fraction_bits)
    return copysign(where(size < 1, series, fma(-decay, factor, 1)), x)


def erfc(x: Term) -> Term:
    """e^(-x^2) / (1 + 2 x) times a factor near 1, reflected for a negative x. Near 0, 1 - erf."""
    size = at_most(abs(x), 28)  # erfc(28) rounds to 0.
    square = size * size
    decay = precise_exp(-square, fma(-size, size, square))
    excess = polynomial((size - 3) / (size + 3), ERFC)
    tail = fma(decay, excess, decay) / fma(size, 2, 1)
    central = fma(-x, polynomial(square, ERF), 1 - x)
    return where(size < 0.5, central, where(x < 0, 2 - tail, tail))


def _reduce(x: Term, offset: int) -> tuple[Term, Term]:
    """r, and an integer whose low bits are those of k + offset."""
    k, exponent = nearest_integer(x, 1 / _LN2, offset)
    return minus_multiple(x, k, x.pick(LN2)), exponent


def _widest_k(x: Term) -> int:
    """Far past where a result is 0 or infinite, and still in reach of `_scale`."""
    return 2 * x.bias - 8


def _scale(y: Term, exponent: Term) -> Term:
    """y 2^k, where the low bits of `exponent` hold k + 2 bias.

    2^k need not be a float, but its two halves are. The second product then overflows or
    rounds to a subnormal just as the true result does.
    """
    half = exponent >> 1
    return y * from_bits(half << y.fraction_bits) * from_bits((exponent - half) << y.fraction_bits)
