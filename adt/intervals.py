"""How large an integer expression can get, and so whether it could wrap."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from loopfold.adt.dtypes import DType
from loopfold.adt.expressions import Const, Expr, Load, OpCall, Var
from loopfold.adt.memo import memoized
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
ANY_SIZE = Interval(-LARGEST_SIZE, LARGEST_SIZE)
_USUAL_PRODUCT = Interval(-(2**60), 2**60)
MODERATE = 2**62
"""Two numbers below this can be added or subtracted in 64 bits."""
POLYNOMIAL = ("add", "subtract", "negative", "multiply")
"""Wrapping on the way does these no harm, so long as the last result fits."""

_WHOLE = {DType.BOOL: Interval(0, 1)} | {
    dtype: Interval(np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)
    for dtype in DType
    if dtype.kind in "iu"
}
# Each is monotonic in each operand, so its extremes lie at the corners.
MONOTONIC: Mapping[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "minimum": min,
    "maximum": max,
    "left_shift": lambda a, count: a << min(count, 64),
    "right_shift": lambda a, count: a >> min(count, 64),
}


def whole_range(dtype: DType) -> Interval:
    """All the values of an integer type."""
    return _WHOLE[dtype]


def exact_result(op: str, operands: Sequence[Interval]) -> Interval | None:
    """What an operator gives on Python's integers, or None where nothing is known."""
    match op, operands:
        case "left_shift" | "right_shift", [a, count] if count.low < 0:
            # A negative count shifts every bit out.
            shifted = _at_corners(op, [a, Interval(0, max(count.high, 0))])
            return hull([*shifted, 0, -(a.low < 0)])
        case _ if op in MONOTONIC:
            return _at_corners(op, operands)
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


def _at_corners(op: str, operands: Sequence[Interval]) -> Interval:
    return hull([MONOTONIC[op](*corner) for corner in product(*operands)])


def hull(values: Sequence[int]) -> Interval:
    """The least interval that holds some numbers."""
    return Interval(min(values), max(values))


def exact_intervals(
    roots: Sequence[Expr], known: Known, size: Interval = USUAL_SIZE
) -> dict[Expr, Interval]:
    """What each integer or boolean part would be if its own last operation did not wrap.

    A variable that is not `known` may be any `size`.

    >>> i = Var("i")
    >>> exact_intervals([i * i], {i: Interval(0, 9)})[i * i]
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
                exact = exact or size
            case OpCall(op, args) if node.dtype is not DType.BOOL and found.keys() >= set(args):
                operands = [found[arg].wrapped(arg.dtype) for arg in args]
                exact = exact or exact_result(op, operands)
        found[node] = exact or _WHOLE[node.dtype]
    return found


def interval_of(expression: Expr, known: Known, size: Interval = USUAL_SIZE) -> Interval:
    """What an integer expression may be."""
    return exact_intervals([expression], known, size)[expression].wrapped(expression.dtype)


def loop_interval(start: Expr, stop: Expr, known: Known, size: Interval = USUAL_SIZE) -> Interval:
    """What the variable of a loop may be."""
    first, end = interval_of(start, known, size), interval_of(stop, known, size)
    return Interval(first.low, max(first.low, min(end.high - 1, first.high + LARGEST_SIZE)))


def loop_intervals(
    loops: Iterable[tuple[Var, Expr, Expr]], known: Known, size: Interval = USUAL_SIZE
) -> Known:
    """What is known inside some loops, outermost first."""
    for var, start, stop in loops:
        known = {**known, var: loop_interval(start, stop, known, size)}
    return known


def moderate_parts(roots: Sequence[Expr], known: Known) -> set[Expr]:
    """The i64 parts that stay `MODERATE` whatever the sizes, and so do not wrap."""
    found = exact_intervals(roots, known, ANY_SIZE).items()
    return {part for part, each in found if part.dtype is DType.I64 and each.magnitude < MODERATE}


@memoized
def moderate_counts(root: Expr) -> set[Expr]:
    """`moderate_parts`, where the variables in a product of two are of the usual size.

    A call with a larger one is refused if that would wrap.
    """
    products = (
        part for part in postorder(root) if isinstance(part, OpCall) and part.op == "multiply"
    )
    counts = (part for part in products if all(isinstance(arg, Var) for arg in part.args))
    return moderate_parts([root], dict.fromkeys(counts, _USUAL_PRODUCT))


def is_moderate(index: Expr) -> bool:
    """Whether an index keeps clear of the ends of i64, as one that is read from memory may not."""
    return index in moderate_counts(index)


def counts_elements(index: Expr) -> bool:
    """Whether a polynomial has such small factors that it is moderate if its products are sizes."""
    for part in postorder(index):
        if isinstance(part, Load) or (isinstance(part, OpCall) and part.op not in POLYNOMIAL):
            return False
    return interval_of(index, {}, Interval(-1, 1)).magnitude * LARGEST_SIZE < MODERATE


@memoized
def constant_limit(index: Expr) -> int | None:
    """A number that an index never exceeds, unless it grows with the sizes or with the data."""
    usual, most = (interval_of(index, {}, size).high for size in (USUAL_SIZE, ANY_SIZE))
    return most if most == usual and most <= LARGEST_SIZE else None
