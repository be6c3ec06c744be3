"""Python's integers in 64 bits. Arithmetic that might not fit is checked when it runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from loopfold.adt import Const, DType, Expr, OpCall, Refused, cast, fold, index, transform
from loopfold.adt.intervals import (
    POLYNOMIAL,
    Interval,
    Known,
    exact_result,
    interval_of,
    whole_range,
)
from loopfold.adt.operators import CHECKED
from loopfold.adt.tree import with_children
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.promotion import Weak

_ANY = whole_range(DType.I64)
_NEGATABLE = Interval(-_ANY.high, _ANY.high)
EXACT_AS_FLOAT = Interval(-(2**53), 2**53)
_POLYNOMIAL_OPERANDS = index.operands_of(*POLYNOMIAL, *(f"checked_{op}" for op in POLYNOMIAL))


@dataclass(frozen=True, slots=True)
class WeakInt(Weak):
    """A Python int, with what it may be."""

    interval: Interval = _ANY

    def as_type(self, dtype: DType) -> Expr:
        """NumPy takes a Python int as one of its own only if it fits."""
        if dtype.kind not in "iu" or self.interval.fits(dtype):
            return cast(self.value, dtype)
        low, high = whole_range(dtype)
        return cast(_within(self.value, Interval(low, min(high, _ANY.high))), dtype)


def _within(value: Expr, limits: Interval) -> Expr:
    return OpCall("checked_range", (value, Const(limits.low), Const(limits.high)))


def without_wrapping(result: Expr, operands: Sequence[Interval]) -> WeakInt:
    """An operation on i64 as Python does it."""
    match result:
        case OpCall("left_shift" | "right_shift" as shift, (x, count)) if operands[1].low < 0:
            result = OpCall(shift, (x, _within(count, Interval(0, _ANY.high))))
    exact = exact_result(result.op, operands) if isinstance(result, OpCall) else None
    if exact and exact.fits(DType.I64):
        return WeakInt(result, exact)
    match result:
        case OpCall("negative", (x,)):
            return WeakInt(OpCall("checked_subtract", (Const(0), x)))
        case OpCall(op, args) if op in CHECKED.values():
            return WeakInt(OpCall(f"checked_{op}", args))
        case OpCall("absolute", (x,)):
            return WeakInt(OpCall("absolute", (_within(x, _NEGATABLE),)), Interval(0, _ANY.high))
        case OpCall("floor_divide", (x, divisor)) if operands[1].low <= -1 <= operands[1].high:
            return WeakInt(OpCall("floor_divide", (_within(x, _NEGATABLE), divisor)), _NEGATABLE)
    return WeakInt(result)


def without_rounding(number: int | WeakInt) -> int | WeakInt:
    """An operand of `/` between two ints, which Python does not round before it divides."""
    if isinstance(number, int):
        if number.bit_length() < 1024 and float(number) != number:
            raise Refused(f"no float is exactly {number}: write {float(number)!r}")
    elif number.interval.magnitude > EXACT_AS_FLOAT.high:
        return WeakInt(_within(number.value, EXACT_AS_FLOAT), EXACT_AS_FLOAT)
    return number


def rounding_error(number: int | WeakInt) -> Expr:
    """`float(number) - number`, as an f64."""
    if isinstance(number, int):
        return Const(float(int(float(number)) - number), DType.F64)
    low = number.value % 2**32  # Each half is a float exactly.
    high = number.value - low
    return cast(number.value, DType.F64) - cast(high, DType.F64) - cast(low, DType.F64)


def trip_count(start: Expr, stop: Expr, step: int, known: Known) -> Expr:
    """`len(range(start, stop, step))`, or at most 0 for an empty range."""
    ends = (interval_of(end, known).magnitude for end in (start, stop))
    if sum(ends) + abs(step) > _ANY.high:
        return -(OpCall("checked_subtract", (start, stop)) // step)
    span = index.subtract(stop, start) if step > 0 else index.subtract(start, stop)
    return index.ceil_divide(span, abs(step))


def as_position(position: Expr) -> Expr:
    """An index or a loop's end, whose polynomial is checked once a call unless it reads a local."""

    def plain(node: Expr, operands: list[Expr]) -> Expr:
        return _plain(with_children(node, operands)) if operands else node

    return position if loads_in(position) else fold(position, plain, below=_POLYNOMIAL_OPERANDS)


def unchecked(size: Expr) -> Expr:
    """A size or an assumption, which is checked before anything runs."""
    return transform(size, _plain)


def _plain(node: Expr) -> Expr:
    match node:
        case OpCall("checked_range", (value, _, _)):
            return value
        case OpCall(op, args) if op in CHECKED:
            return OpCall(CHECKED[op], args)
    return node
