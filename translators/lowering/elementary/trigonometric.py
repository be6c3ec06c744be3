"""sin, cos and tan. The first two share one polynomial, the sine's between -pi/2 and pi/2."""

import math

from loopfold.translators.lowering.elementary.coefficients import PI, SIN, TAN
from loopfold.translators.lowering.elementary.notation import (
    Term,
    call,
    clamp,
    fma,
    from_bits,
    minus_multiple,
    nearest_integer,
    odd_series,
    to_bits,
    where,
)

# Up to here three pieces of pi are enough, and k is near enough for the polynomial's interval.
_REDUCIBLE = {"f32": 2.0**15, "f64": 2.0**30}


def sin(x: Term) -> Term:
    """(-1)^k sin(x - k pi)."""
    k, parity = nearest_integer(x, 1 / math.pi)
    return _unless_huge("sin", x, _signed_sine(x, k, parity))


def cos(x: Term) -> Term:
    """(-1)^k sin(|x| - (k - 1/2) pi)."""
    k, parity = nearest_integer(fma(abs(x), 1 / math.pi, 0.5), 1)
    return _unless_huge("cos", x, _signed_sine(abs(x), k - 0.5, parity))


def tan(x: Term) -> Term:
    """tan(r) for an even k and -1 / tan(r) for an odd one, where r = x - k pi/2."""
    k, parity = nearest_integer(x, 2 / math.pi)
    tangent = odd_series(minus_multiple(x, k, [piece / 2 for piece in x.pick(PI)]), TAN)
    return _unless_huge("tan", x, where((parity & 1).equals(0), tangent, -1 / tangent))


def _signed_sine(x: Term, half_turns: Term, parity: Term) -> Term:
    r = minus_multiple(x, half_turns, x.pick(PI))
    sine = clamp(odd_series(r, SIN), 1)  # An ulp too many would make arcsin(sin(x)) a NaN.
    return from_bits(to_bits(sine) ^ (parity << (8 * x.expr.dtype.itemsize - 1)))


def _unless_huge(op: str, x: Term, usual: Term) -> Term:
    """Reducing a huge angle takes a thousand bits of pi, so it is left to the operator itself."""
    return call("select", abs(x) > _REDUCIBLE[x.expr.dtype], call(op, x), usual)
