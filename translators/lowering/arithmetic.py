"""NumPy's compound operators in terms of simpler ones, with the same bits."""

from loopfold.adt import Const, Expr, OpCall, transform
from loopfold.adt.tree import T
from loopfold.translators.lowering.elementary.notation import (
    Term,
    call,
    copysign,
    fma,
    to_bits,
    where,
)

_INFINITY = float("inf")


def expand_arithmetic(node: T) -> T:
    """Replace the operators that no processor has an instruction for.

    >>> from loopfold.adt import Load, Tensor
    >>> print(expand_arithmetic(OpCall("isnan", (Load(Tensor("x", "f32")),))))
    x[()] != x[()]
    """
    return transform(node, _expand)


def _expand(node: object) -> Expr | None:
    if not isinstance(node, OpCall):
        return None
    a, b = Term(node.args[0]), Term(node.args[-1])
    match node.op, a.expr.dtype.kind, b.expr:
        case "isnan", _, _:
            return a.differs_from(a).expr
        case "isinf", _, _:
            return abs(a).equals(_INFINITY).expr
        case "isfinite", _, _:
            return (abs(a) < _INFINITY).expr
        case "signbit", _, _:
            return (to_bits(a) < 0).expr
        case "fmax", _, _:
            return where((a >= b) | b.differs_from(b), a, b).expr
        case "fmin", _, _:
            return where((a <= b) | b.differs_from(b), a, b).expr
        case "sign", "u", _:
            return call("minimum", a, 1).expr
        case "sign", _, _:
            zero_or_nan = where(a.equals(0), 0, a)
            return where(a > 0, 1, where(a < 0, -1, zero_or_nan)).expr
        case "floor_divide", "f", _:
            return _floor_divide(a, b).expr
        case "remainder", "f", _:
            left, overshoots = _truncated_remainder(a, b)
            return where(left.equals(0), copysign(0, b), where(overshoots, left + b, left)).expr
        case "power", "i" | "u", Const(exponent) if exponent >= 0:
            return _integer_power(a, int(exponent)).expr
    return None


def expand_float_remainders(node: T) -> T:
    """Replace `fmod` by a division and an `fma`, which is exact while the quotient is whole.

    The operator stays in the rare arm of a lazy `select`, so run the pass once.
    """

    def expand(part: object) -> Expr | None:
        if not (isinstance(part, OpCall) and part.op == "fmod" and part.dtype.kind == "f"):
            return None
        a, b = map(Term, part.args)
        quotient = call("floor", abs(a) / abs(b))
        left = fma(-quotient, abs(b), abs(a))
        left = where(left < 0, left + abs(b), left)  # The division may have rounded up.
        usual = (quotient < 2.0**a.fraction_bits) & (abs(b) < _INFINITY)
        return call("select", ~usual, Term(part), copysign(left, a)).expr

    return transform(node, expand)


def _truncated_remainder(a: Term, b: Term) -> tuple[Term, Term]:
    """C's remainder, and whether the quotient that goes with it lies above the floor."""
    left = call("fmod", a, b)
    return left, left.differs_from(0) & (b < 0).differs_from(left < 0)


def _floor_divide(a: Term, b: Term) -> Term:
    left, overshoots = _truncated_remainder(a, b)
    near = (a - left) / b
    near = where(overshoots, near - 1, near)
    floor = call("floor", near)
    whole = where(near - floor > 0.5, floor + 1, floor)
    return where(b.equals(0), a / b, where(near.equals(0), copysign(0, a / b), whole))


def _integer_power(base: Term, exponent: int) -> Term:
    if exponent <= 1:
        return base if exponent else base.constant(1)
    squared = _integer_power(base * base, exponent // 2)
    return squared * base if exponent % 2 else squared
