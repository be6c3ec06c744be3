"""How large an integer expression can get, and so whether it could wrap."""

import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from loopfold.adt.dtypes import DType
from loopfold.adt.expressions import Const, Expr, OpCall, Var
from loopfold.adt.operators import CASTS
from loopfold.adt.tree import postorder


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    @property
    def magnitude(self) -> int:
        """The largest absolute value."""
        return max(-self.low, self.high)

    def fits(self, dtype: DType) -> bool:
        """Whether a type holds them all."""
        return _WHOLE[dtype].low <= self.low and self.high <= _WHOLE[dtype].high

    def wrapped(self, dtype: DType) -> "Interval":
        """What they may be once a type holds them."""
        return self if self.fits(dtype) else _WHOLE[dtype]


Known = Mapping[Expr, Interval]

USUAL_SIZE = Interval(-(2**30), 2**30)
"""What the text form takes a size to be. A call with a larger one is checked by itself."""
LARGEST_SIZE = 2**40
"""No size is larger, and no loop has more trips."""
POLYNOMIAL = ("add", "subtract", "negative", "multiply")
"""Wrapping on the way does these no harm, so long as the last result fits."""

_WHOLE = {DType.BOOL: Interval(0, 1)} | {
    dtype: Interval(np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)
    for dtype in DType
    if dtype.kind in "iu"
}
# Each is monotonic in each operand, so its extremes lie at the corners.
_MONOTONIC: Mapping[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "minimum": min,
    "maximum": max,
    "left_shift": lambda a, count: a << max(0, min(count, 64)),
    "right_shift": lambda a, count: a >> max(0, min(count, 64)),
}


def whole_range(dtype: DType) -> Interval:
    """All the values of an integer type."""
    return _WHOLE[dtype]


def exact_result(op: str, operands: Sequence[Interval]) -> Interval | None:
    """What an operator gives on Python's integers, or None where nothing is known."""
    match op, operands:
        case _ if op in _MONOTONIC:
            return hull([_MONOTONIC[op](*corner) for corner in product(*operands)])
        case "floor_divide", [a, b] if b.low > 0:
            return hull([x // y for x, y in product(a, b)])
        case "floor_divide", [a, _]:
            return Interval(-a.magnitude, a.magnitude)
        case "remainder", [_, b]:
            return hull([0, b.low + 1 if b.low < 0 else 0, max(b.high - 1, 0)])
        case "power", [a, b]:
            most = max(a.magnitude, 1) ** max(0, min(b.high, 64))
            return Interval(-most if a.low < 0 else 0, most)
        case "absolute", [a]:
            return Interval(0, a.magnitude)
        case "bitwise_and", [a, b] if a.low >= 0 or b.low >= 0:
            return Interval(0, min(x.high for x in operands if x.low >= 0))
        case "bitwise_and" | "bitwise_or" | "bitwise_xor" | "invert", _:
            limit = 1 << max(max(x.high, ~x.low).bit_length() for x in operands)
            natural = op != "invert" and all(x.low >= 0 for x in operands)
            return Interval(0 if natural else -limit, limit - 1)
        case "select" | "where", [_, a, b]:
            return hull([*a, *b])
        case _, [a] if op in CASTS:
            return a
    return None


def hull(values: Sequence[int]) -> Interval:
    """The least interval that holds some numbers."""
    return Interval(min(values), max(values))


def exact_intervals(roots: Sequence[Expr], known: Known) -> dict[Expr, Interval]:
    """What each integer or boolean part would be if its own last operation did not wrap.

    >>> i = Var("i")
    >>> square = OpCall("multiply", (i, i))
    >>> exact_intervals([square], {i: Interval(0, 9)})[square]
    Interval(low=0, high=81)
    """
    found: dict[Expr, Interval] = {}
    for node in postorder(*roots):
        exact = known.get(node)
        match node:
            case _ if node.dtype not in _WHOLE:
                continue
            case Const(value):
                exact = Interval(int(value), int(value))
            case Var():
                exact = exact or USUAL_SIZE
            case OpCall(op, args) if node.dtype is not DType.BOOL and found.keys() >= set(args):
                operands = [found[arg].wrapped(arg.dtype) for arg in args]
                exact = exact_result(op, operands)
        found[node] = exact or _WHOLE[node.dtype]
    return found


def interval_of(expression: Expr, known: Known) -> Interval:
    """What an integer expression may be."""
    return exact_intervals([expression], known)[expression].wrapped(expression.dtype)


def loop_interval(start: Expr, stop: Expr, known: Known) -> Interval:
    """What the variable of a loop may be."""
    first, end = interval_of(start, known), interval_of(stop, known)
    return Interval(first.low, max(first.low, min(end.high - 1, first.high + LARGEST_SIZE)))
