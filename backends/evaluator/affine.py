"""Indices that are affine in the axes, kept as formulas so that an access can be a view."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from loopfold.adt.intervals import MODERATE

# The positions that each axis runs over. Cutting a box changes no formula.
Box = tuple[range, ...]


class Affine(NamedTuple):
    """`base` plus each axis's position times its step. Missing steps are zero."""

    base: int
    steps: tuple[int, ...]


Index = int | Affine

# The values of `a - b`, clamped to -1, 0 and 1, for which a comparison holds.
COMPARISONS = {
    "less": {-1},
    "less_equal": {-1, 0},
    "equal": {0},
    "not_equal": {-1, 1},
    "greater_equal": {0, 1},
    "greater": {1},
}


def is_index(value: Any) -> bool:
    """Whether a value is an Index, and not an array or a NumPy scalar."""
    return type(value) is int or type(value) is Affine


def steps_of(index: Index) -> tuple[int, ...]:
    """How far an index moves along each axis."""
    return index.steps if isinstance(index, Affine) else ()


def first_of(index: Index, box: Box) -> int:
    """An index's value at the start of every axis."""
    if isinstance(index, int):
        return index
    return index.base + sum(s * axis.start for s, axis in zip(index.steps, box, strict=False))


def extremes(index: Index, box: Box) -> tuple[int, int]:
    """The least and the greatest value of an index."""
    if isinstance(index, int):
        return index, index
    low = high = index.base
    for step, axis in zip(index.steps, box, strict=False):
        first, last = step * axis.start, step * (axis.stop - 1)
        low, high = (low + first, high + last) if step > 0 else (low + last, high + first)
    return low, high


def plus(a: Index, b: Index, factor: int = 1) -> Index:
    """a + factor * b, without wrapping."""
    if isinstance(b, int):
        return a + factor * b if isinstance(a, int) else Affine(a.base + factor * b, a.steps)
    base, steps = (a, ()) if isinstance(a, int) else a
    pairs = zip_longest(steps, b.steps, fillvalue=0)
    return _tidy(base + factor * b.base, tuple([x + factor * y for x, y in pairs]))


def _tidy(base: int, steps: tuple[int, ...]) -> Index:
    return Affine(base, steps) if any(steps) else base


def apply(op: str, operands: Sequence[Index], box: Box) -> Index | np.bool | None:
    """An operator's result where it is affine or the same throughout the box, or else None."""
    result: Index | None
    match op, operands:
        case "add", [a, b]:
            result = plus(a, b)
        case "subtract", [a, b]:
            result = plus(a, b, -1)
        case ("multiply", [int(factor), a]) | ("multiply", [a, int(factor)]):
            result = plus(0, a, factor)
        case "negative", [a]:
            result = plus(0, a, -1)
        case "floor_divide", [a, int(divisor)] if divisor > 0:
            return _quotient(a, divisor, box)
        case "remainder", [a, int(divisor)] if divisor > 0:
            quotient = _quotient(a, divisor, box)
            return None if quotient is None else plus(a, quotient, -divisor)
        case "minimum" | "maximum", [a, b]:
            low, high = extremes(plus(a, b, -1), box)
            return None if low < 0 < high else a if (high <= 0) == (op == "minimum") else b
        case _, [a, b] if op in COMPARISONS:
            low, high = (max(-1, min(1, gap)) for gap in extremes(plus(a, b, -1), box))
            outcomes = {sign in COMPARISONS[op] for sign in range(low, high + 1)}
            return np.bool(outcomes.pop()) if len(outcomes) == 1 else None
        case _:
            return None
    low, high = extremes(result, box)
    return result if low > -MODERATE and high < MODERATE else None


def _quotient(a: Index, divisor: int, box: Box) -> Index | None:
    """a // divisor, if the steps that it does not divide stay within one period."""
    if isinstance(a, int):
        return a // divisor
    rest = Affine(a.base, tuple(step if step % divisor else 0 for step in a.steps))
    low, high = (value // divisor for value in extremes(rest, box))
    whole = tuple(0 if step % divisor else step // divisor for step in a.steps)
    return _tidy(low, whole) if low == high else None


def decided_slab(index: Affine, box: Box) -> tuple[int, int] | None:
    """An axis and a place to cut it, so that `index >= 0` is settled in half the box or more."""
    low, high = extremes(index, box)
    if low >= 0 or high < 0:
        return None
    for axis, (step, positions) in enumerate(zip(index.steps, box, strict=False)):
        if step:
            reach = abs(step) * (len(positions) - 1)
            negative = -((high - reach) // abs(step))  # Counted from the end where it is least.
            not_negative = (low + reach) // abs(step) + 1  # Counted from the other end.
            for count, leads in ((negative, step > 0), (not_negative, step < 0)):
                if 2 * count >= len(positions):
                    return axis, count if leads else len(positions) - count
    return None
