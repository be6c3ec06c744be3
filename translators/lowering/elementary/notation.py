"""Python's operators over expressions, so that a definition reads as its formula."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from loopfold.adt.expressions import Const, Expr, OpCall

Table = Mapping[str, Sequence[float]]
"""Numbers for each float type."""


def _infix(op: str, reflected: bool = False) -> Callable[[Term, Term | float], Term]:
    return (lambda a, b: call(op, b, a)) if reflected else (lambda a, b: call(op, a, b))


@dataclass(frozen=True, slots=True)
class Term:
    """An expression in a formula. A plain number beside it takes its type."""

    expr: Expr

    __add__, __radd__ = _infix("add"), _infix("add", reflected=True)
    __sub__, __rsub__ = _infix("subtract"), _infix("subtract", reflected=True)
    __mul__, __rmul__ = _infix("multiply"), _infix("multiply", reflected=True)
    __truediv__, __rtruediv__ = _infix("divide"), _infix("divide", reflected=True)
    __lt__, __le__ = _infix("less"), _infix("less_equal")
    __gt__, __ge__ = _infix("greater"), _infix("greater_equal")
    __and__, __or__, __xor__ = _infix("bitwise_and"), _infix("bitwise_or"), _infix("bitwise_xor")
    __lshift__, __rshift__ = _infix("left_shift"), _infix("right_shift")
    equals, differs_from = _infix("equal"), _infix("not_equal")

    def __neg__(self) -> Term:
        return call("negative", self)

    def __invert__(self) -> Term:
        return call("logical_not", self)

    def __abs__(self) -> Term:
        return call("absolute", self)

    def constant(self, value: float) -> Term:
        """A number of this term's type."""
        return Term(Const(value, self.expr.dtype))

    def pick(self, table: Table) -> Sequence[float]:
        """The table's row for this term's type."""
        return table[self.expr.dtype]

    @property
    def fraction_bits(self) -> int:
        """How many bits of this float lie below its exponent: 23 or 52."""
        return int(np.finfo(self.expr.dtype.numpy).nmant)

    @property
    def bias(self) -> int:
        """The exponent field of 1.0 in this float's type: 127 or 1023."""
        return int(np.finfo(self.expr.dtype.numpy).maxexp) - 1

    def bits_of(self, value: float) -> int:
        """The bits of a number in this float's type."""
        dtype = self.expr.dtype
        return int(np.array(value, dtype.numpy).view(f"i{dtype.itemsize}"))


def call(op: str, *operands: Term | float) -> Term:
    """An operator of the table. Plain numbers take the type of the last term."""
    typed = next(x for x in reversed(operands) if isinstance(x, Term))
    terms = (x if isinstance(x, Term) else typed.constant(x) for x in operands)
    return Term(OpCall(op, tuple(term.expr for term in terms)))


def fma(a: Term | float, b: Term | float, c: Term | float) -> Term:
    """a * b + c, rounded once."""
    return call("fma", a, b, c)


def where(condition: Term, then: Term | float, otherwise: Term | float) -> Term:
    """One of two values, of which at least one is a term."""
    return call("where", condition, then, otherwise)


def sqrt(x: Term) -> Term:
    """The square root."""
    return call("sqrt", x)


def copysign(size: Term | float, sign: Term) -> Term:
    """The first's size with the second's sign."""
    return call("copysign", size, sign)


def to_bits(x: Term) -> Term:
    """A float's bits as an integer."""
    return call("to_bits", x)


def from_bits(bits: Term) -> Term:
    """The float with these bits."""
    return call("from_bits", bits)


def at_most(x: Term, limit: Term | float) -> Term:
    """The smaller, and NaN where x is. Unlike `minimum`, this is one instruction on x86."""
    return where(x > limit, limit, x)


def at_least(x: Term, limit: Term | float) -> Term:
    """The larger, and NaN where x is."""
    return where(x < limit, limit, x)


def clamp(x: Term, limit: float) -> Term:
    """x brought into [-limit, limit], and NaN where x is."""
    return at_most(at_least(x, -limit), limit)


def polynomial(x: Term, table: Table) -> Term:
    """c0 + c1 x + c2 x^2 + ..., by Horner's rule."""
    *lower, highest = x.pick(table)
    total = x.constant(highest)
    for coefficient in reversed(lower):
        total = fma(total, x, coefficient)
    return total


def odd_series(x: Term, table: Table) -> Term:
    """x + x^3 P(x^2), as a product so that a zero keeps its sign."""
    square = x * x
    return x * fma(polynomial(square, table), square, 1)


def nearest_integer(x: Term, scale: float, offset: int = 0) -> tuple[Term, Term]:
    """k = rint(x * scale), and an integer whose low bits are those of k + offset.

    Floats just above 1.5 * 2^fraction_bits are one apart, so adding that number does the
    rounding and leaves k in the last bits. |k| must be below 2^(fraction_bits - 2).
    """
    shifter = 1.5 * 2.0**x.fraction_bits + offset
    shifted = x + shifter if scale == 1 else fma(x, scale, shifter)
    return shifted - shifter, to_bits(shifted)


def minus_multiple(x: Term, k: Term, pieces: Sequence[float]) -> Term:
    """x - k * sum(pieces), where the first piece cancels most of x without any rounding."""
    for piece in pieces:
        x = fma(k, -piece, x)
    return x
