"""Python's integers in 64 bits. Arithmetic that might not fit is checked when it runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from loopfold.adt import Const, DType, Expr, OpCall, cast, fold, transform
from loopfold.adt.intervals import POLYNOMIAL, Interval, exact_result, whole_range
from loopfold.adt.operators import CHECKED
from loopfold.adt.tree import with_children
from loopfold.translators.promotion import Weak

_ANY = whole_range(DType.I64)


@dataclass(frozen=True, slots=True)
class WeakInt(Weak):
    """A Python int, with what it may be."""

    interval: Interval = _ANY

    def as_type(self, dtype: DType) -> Expr:
        """NumPy takes a Python int as one of its own only if it fits."""
        if dtype.kind not in "iu" or self.interval.fits(dtype):
            return cast(self.value, dtype)
        low, high = whole_range(dtype)
        limits = Const(low), Const(min(high, _ANY.high))
        return cast(OpCall("checked_range", (self.value, *limits)), dtype)


def without_wrapping(result: Expr, operands: Sequence[Interval]) -> WeakInt:
    """An operation on i64 as Python does it."""
    exact = exact_result(result.op, operands) if isinstance(result, OpCall) else None
    if exact and exact.fits(DType.I64):
        return WeakInt(result, exact)
    match result:
        case OpCall("negative", (x,)):
            return WeakInt(OpCall("checked_subtract", (Const(0), x)))
        case OpCall(op, args) if op in CHECKED.values():
            return WeakInt(OpCall(f"checked_{op}", args))
    return WeakInt(result)


def as_position(index: Expr) -> Expr:
    """A polynomial needs no check as an index: were it too large, it would be out of range."""

    def below(node: Expr) -> Sequence[Expr]:
        polynomial = isinstance(node, OpCall) and CHECKED.get(node.op, node.op) in POLYNOMIAL
        return node.children() if polynomial else ()

    def plain(node: Expr, operands: list[Expr]) -> Expr:
        return _plain(with_children(node, operands)) if operands else node

    return fold(index, plain, below=below)


def unchecked(size: Expr) -> Expr:
    """A size or an assumption, which is worked out before anything runs."""
    return transform(size, _plain)


def _plain(node: Expr) -> Expr:
    match node:
        case OpCall(op, args) if op in CHECKED:
            return OpCall(CHECKED[op], args)
    return node
