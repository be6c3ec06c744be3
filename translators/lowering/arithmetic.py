"""NumPy's compound operators in terms of simpler ones, with the same bits."""

from math import inf

from loopfold.adt import Const
from loopfold.adt.tree import T
from loopfold.translators.lowering.elementary.expansion import Definitions, expanded
from loopfold.translators.lowering.elementary.notation import (
    Term,
    call,
    copysign,
    fma,
    to_bits,
    where,
)


def expand_arithmetic(node: T) -> T:
    """Replace the operators that no processor has an instruction for.

    >>> from loopfold.adt import Load, OpCall, Tensor
    >>> print(expand_arithmetic(OpCall("isnan", (Load(Tensor("x", "f32")),))))
    x[()] != x[()]
    """
    return expanded(node, _DEFINITIONS)


def expand_float_remainders(node: T) -> T:
    """Replace `fmod`. It stays in the rare arm of a lazy `select`, so run the pass once."""
    return expanded(node, {"f": {"fmod": _fmod}})


def _sign(x: Term) -> Term:
    """sign(x) = 1 if x > 0 else -1 if x < 0 else 0 if x == 0 else x"""
    return where(x > 0, 1, where(x < 0, -1, where(x.equals(0), 0, x)))


def _remainder(a: Term, b: Term) -> Term:
    """a % b = fmod(a, b), plus b if their signs differ"""
    left = call("fmod", a, b)
    return where(left.equals(0), copysign(0, b), where(_overshoots(left, b), left + b, left))


def _floor_divide(a: Term, b: Term) -> Term:
    """a // b = (a - a % b) / b"""
    left = call("fmod", a, b)
    near = (a - left) / b
    near = where(_overshoots(left, b), near - 1, near)
    floor = call("floor", near)
    whole = where(near - floor > 0.5, floor + 1, floor)
    return where(b.equals(0), a / b, where(near.equals(0), copysign(0, a / b), whole))


def _overshoots(left: Term, divisor: Term) -> Term:
    return left.differs_from(0) & (divisor < 0).differs_from(left < 0)


def _integer_power(x: Term, y: Term) -> Term | None:
    """x ** (2 n + 1) = (x * x) ** n * x, and so on"""
    if not isinstance(y.expr, Const) or (exponent := y.expr.value) < 0:
        return None
    if exponent <= 1:
        return x if exponent else x.constant(1)
    squared = _integer_power(x * x, y.constant(exponent // 2))
    return squared * x if squared and exponent % 2 else squared


def _fmod(a: Term, b: Term) -> Term:
    """fmod(a, b) = fma(-q, b, a) for q = trunc(a / b), which is exact while q is a small number"""
    quotient = call("floor", abs(a) / abs(b))
    left = fma(-quotient, abs(b), abs(a))
    left = where(left < 0, left + abs(b), left)  # The division may have rounded up.
    usual = (quotient < 2.0**a.fraction_bits) & (abs(b) < inf)
    return call("select", ~usual, call("fmod", a, b), copysign(left, a))


_DEFINITIONS: Definitions = {
    "f": {
        "isnan": lambda x: x.differs_from(x),
        "isinf": lambda x: abs(x).equals(inf),
        "isfinite": lambda x: abs(x) < inf,
        "signbit": lambda x: to_bits(x) < 0,
        "fmax": lambda a, b: where((a >= b) | b.differs_from(b), a, b),
        "fmin": lambda a, b: where((a <= b) | b.differs_from(b), a, b),
        "sign": _sign,
        "remainder": _remainder,
        "floor_divide": _floor_divide,
    },
    "i": {"sign": _sign, "power": _integer_power},
    "u": {"sign": lambda x: call("minimum", x, 1), "power": _integer_power},
}
