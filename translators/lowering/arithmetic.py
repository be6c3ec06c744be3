"""NumPy's compound operators in terms of simpler ones, with the same bits."""

from math import inf

from loopfold.adt import Const, Expr, OpCall
from loopfold.adt.tree import T
from loopfold.translators.lowering.elementary.expansion import expanded
from loopfold.translators.lowering.elementary.notation import (
    Term,
    call,
    copysign,
    fma,
    to_bits,
    where,
)
from loopfold.translators.strategies import rule


def expand_arithmetic(node: T) -> T:
    """Replace the operators that no processor has an instruction for.

    >>> from loopfold.adt import Load, Tensor
    >>> print(expand_arithmetic(OpCall("isnan", (Load(Tensor("x", "f32")),))))
    x[()] != x[()]
    """
    rules = expand_test, expand_extreme, expand_sign, expand_float_division, expand_integer_power
    return expanded(node, *rules)


def expand_float_remainders(node: T) -> T:
    """Replace `fmod`. It stays in the rare arm of a lazy `select`, so run the pass once."""
    return expanded(node, expand_fmod)


@rule
def expand_test(node: OpCall) -> Expr | None:
    """isnan(x) = x != x, isinf(x) = |x| == inf, isfinite(x) = |x| < inf, signbit(x) = bits < 0"""
    match node:
        case OpCall("isnan", (x,)):
            return OpCall("not_equal", (x, x))
        case OpCall("isinf", (x,)):
            return abs(Term(x)).equals(inf).expr
        case OpCall("isfinite", (x,)):
            return (abs(Term(x)) < inf).expr
        case OpCall("signbit", (x,)):
            return (to_bits(Term(x)) < 0).expr
    return None


@rule
def expand_extreme(node: OpCall) -> Expr | None:
    """fmax(a, b) = a if a >= b or isnan(b) else b, and likewise fmin"""
    if node.op not in ("fmax", "fmin"):
        return None
    a, b = map(Term, node.args)
    return where((a >= b if node.op == "fmax" else a <= b) | b.differs_from(b), a, b).expr


@rule
def expand_sign(node: OpCall) -> Expr | None:
    """sign(x) = 1 if x > 0 else -1 if x < 0 else 0 if x == 0 else x"""
    if node.op != "sign":
        return None
    x = Term(node.args[0])
    if node.dtype.kind == "u":
        return call("minimum", x, 1).expr
    return where(x > 0, 1, where(x < 0, -1, where(x.equals(0), 0, x))).expr


@rule
def expand_float_division(node: OpCall) -> Expr | None:
    """a % b = fmod(a, b), plus b if their signs differ, and a // b = (a - a % b) / b"""
    if node.op not in ("floor_divide", "remainder") or node.dtype.kind != "f":
        return None
    a, b = map(Term, node.args)
    left = call("fmod", a, b)
    overshoots = left.differs_from(0) & (b < 0).differs_from(left < 0)
    if node.op == "remainder":
        return where(left.equals(0), copysign(0, b), where(overshoots, left + b, left)).expr
    near = (a - left) / b
    near = where(overshoots, near - 1, near)
    floor = call("floor", near)
    whole = where(near - floor > 0.5, floor + 1, floor)
    return where(b.equals(0), a / b, where(near.equals(0), copysign(0, a / b), whole)).expr


@rule
def expand_integer_power(node: OpCall) -> Expr | None:
    """x ** (2 n + 1) = (x * x) ** n * x, and so on"""
    match node:
        case OpCall("power", (base, Const(int(exponent)))) if exponent >= 0:
            return _integer_power(base, exponent)
    return None


def _integer_power(base: Expr, exponent: int) -> Expr:
    if exponent <= 1:
        return base if exponent else Const(1, base.dtype)
    squared = _integer_power(base * base, exponent // 2)
    return squared * base if exponent % 2 else squared


@rule
def expand_fmod(node: OpCall) -> Expr | None:
    """fmod(a, b) = fma(-q, b, a) for q = trunc(a / b), which is exact while q is a small number"""
    if node.op != "fmod" or node.dtype.kind != "f":
        return None
    a, b = map(Term, node.args)
    quotient = call("floor", abs(a) / abs(b))
    left = fma(-quotient, abs(b), abs(a))
    left = where(left < 0, left + abs(b), left)  # The division may have rounded up.
    usual = (quotient < 2.0**a.fraction_bits) & (abs(b) < inf)
    return call("select", ~usual, Term(node), copysign(left, a)).expr
