"""log and its relatives. Each writes x = 2^k (1 + f) with 1 + f between sqrt(1/2) and sqrt(2)."""

import math

from loopfold.translators.lowering.elementary.coefficients import LOG, LOG10_2
from loopfold.translators.lowering.elementary.notation import (
    Term,
    copysign,
    fma,
    from_bits,
    polynomial,
    sqrt,
    to_bits,
    where,
)

_LN2 = math.log(2)


def log(x: Term) -> Term:
    """k ln 2 + log(1 + f)."""
    k, f = decompose(x)
    return with_log_limits(x, fma(k, _LN2, _small_log1p(f)))


def log2(x: Term) -> Term:
    """k + log(1 + f) / ln 2, which is exact at the powers of two."""
    k, f = decompose(x)
    return with_log_limits(x, fma(_small_log1p(f), 1 / _LN2, k))


def log10(x: Term) -> Term:
    """k log10(2) + log(1 + f) / ln 10, the first term so precise that powers of ten are exact."""
    k, f = decompose(x)
    high, low = x.pick(LOG10_2)
    return with_log_limits(x, fma(k, high, fma(_small_log1p(f), 1 / math.log(10), k * low)))


def log1p(x: Term) -> Term:
    """As log(1 + x), but f = 2^-k x + (2^-k - 1) comes from x and not from the rounded sum."""
    total = 1 + x
    field, rounded_f = _split(total)
    scale = from_bits((2 * x.bias - field) << x.fraction_bits)
    # For a huge x the 1 is of no account, and 2^-k may not be a normal float.
    f = where(x > 2.0**60, rounded_f, fma(x, scale, -(1 - scale)))
    # Both sums are so arranged that at k = 0 they add -0, which keeps the sign of a zero x.
    minus_k = (2.0**x.fraction_bits + x.bias) - _above_shifter(field, x)
    return with_log_limits(total, fma(minus_k, -_LN2, _small_log1p(f)))


def arctanh(x: Term) -> Term:
    """log((1 + x) / (1 - x)) / 2."""
    size = abs(x)
    return copysign(0.5 * log1p((size + size) / (1 - size)), x)


def arcsinh(x: Term) -> Term:
    """log(x + sqrt(x^2 + 1)), with the 1 taken out of the root so that nothing cancels."""
    size = abs(x)
    excess = fma(size, size / (1 + sqrt(fma(x, x, 1))), size)
    return copysign(_log1p_or_log_of_double(excess, size), x)


def arccosh(x: Term) -> Term:
    """log(x + sqrt(x^2 - 1))."""
    excess = (x - 1) + sqrt(fma(x, x, -1))
    return where(x < 1, math.nan, _log1p_or_log_of_double(excess, x))


def decompose(x: Term) -> tuple[Term, Term]:
    """k and f, both exact, of a positive and finite x."""
    subnormal, lift = x < 2.0 ** (1 - x.bias), x.fraction_bits
    field, f = _split(where(subnormal, x * 2.0**lift, x))
    zero = 2.0**x.fraction_bits + x.bias
    return _above_shifter(field, x) - where(subnormal, x.constant(zero + lift), zero), f


def with_log_limits(x: Term, logarithm: Term) -> Term:
    """`logarithm` where x is positive and finite, and what log(x) must be elsewhere."""
    not_positive = where(x.equals(0), x.constant(-math.inf), math.nan)
    return where(x > 0, where(x < math.inf, logarithm, x), not_positive)


def _split(x: Term) -> tuple[Term, Term]:
    """The integer k + bias, and f, of a positive and normal x."""
    least = x.bits_of(math.sqrt(0.5))
    # This carries into the exponent just where the significand is sqrt(2) or more.
    bits = to_bits(x) + (x.bits_of(1) - least)
    significand = from_bits((bits & (2**x.fraction_bits - 1)) + least)
    return (bits >> x.fraction_bits) & (2 * x.bias + 1), significand - 1


def _above_shifter(field: Term, like: Term) -> Term:
    """The float 2^fraction_bits + field. AVX2 has no instruction that casts an i64."""
    return from_bits(field | like.bits_of(2.0**like.fraction_bits))


def _small_log1p(f: Term) -> Term:
    """2 s + s^3 P(s^2) with s = f / (2 + f). As 2 s = f - s f, the leading term is exact."""
    s = f / (2 + f)
    square = s * s
    return fma(-s, fma(-square, polynomial(square, LOG), f), f)


def _log1p_or_log_of_double(excess: Term, x: Term) -> Term:
    """log(1 + excess), given that this is log(2 x) for an x whose square might overflow."""
    huge = x > 2.0**60
    logarithm = log1p(where(huge, x, excess))
    return where(huge, logarithm + _LN2, logarithm)
