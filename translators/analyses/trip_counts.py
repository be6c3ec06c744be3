"""How often a loop runs: exactly, at most, and as a guess."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from math import floor

from loopfold.adt import Const, Expr, Map, OpCall, Var, fold
from loopfold.adt.index import ONE, constant, subtract, terms
from loopfold.adt.intervals import MONOTONIC, POLYNOMIAL, constant_limit, is_moderate
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.sites import Loop

_ON_INTEGERS: Mapping[str, Callable[..., int]] = {
    **{op: MONOTONIC[op] for op in (*POLYNOMIAL, "minimum", "maximum")},
    "floor_divide": lambda a, b: a // (b or 1),
    "remainder": lambda a, b: a % (b or 1),
    "left_shift": lambda a, b: a << min(max(b, 0), 64),
    "right_shift": lambda a, b: a >> max(b, 0),
}


@memoized
def trip_count(loop: Map) -> int | None:
    """How often a loop runs, where that never varies."""
    start, stop = loop.start, loop.stop
    if isinstance(start, Const) and isinstance(stop, Const) and start.value >= stop.value:
        return 0  # In i64, the difference could wrap.
    count = constant(subtract(stop, start))
    return None if count is None else max(count, 0)


def length_of(loop: Map) -> Expr:
    """A loop's number of iterations, or for an empty loop something not far below zero."""
    if (count := trip_count(loop)) is not None:
        return Const(count)
    if is_moderate(loop.start) and is_moderate(loop.stop):
        return subtract(loop.stop, loop.start)
    return subtract(OpCall("maximum", (loop.stop, loop.start)), loop.start)


@memoized
def most_trips(loop: Map) -> int | None:
    """An estimate of how often a loop runs at most, unless the sizes or the data decide that."""
    extent = subtract(loop.stop, loop.start)
    if isinstance(extent, Const):
        return trip_count(loop)
    limits = constant_limit(extent), _rounding_error(extent)
    return min((max(limit, 0) for limit in limits if limit is not None), default=None)


def _rounding_error(extent: Expr) -> int | None:
    """A bound on a sum that would be constant if `//` did not round, as a vector loop's tail is."""
    exact: dict[Expr, Fraction] = {ONE: Fraction(0)}
    for term, factor in terms(extent).items():
        match term:
            case OpCall("floor_divide", (dividend, Const(int(divisor)))) if divisor > 0:
                parts = {part: Fraction(n, divisor) for part, n in terms(dividend).items()}
                exact[ONE] += max(-factor, 0)
            case _:
                parts = {term: Fraction(1)}
        for part, share in parts.items():
            exact[part] = exact.get(part, Fraction(0)) + factor * share
    most = exact.pop(ONE)
    return None if any(exact.values()) else floor(most)


def typical_value(
    index: Expr, loops: Sequence[Loop], sizes: Mapping[str, int], unknown: int
) -> int:
    """An index's value halfway through some loops. What the `sizes` do not tell is `unknown`."""

    def combine(node: Expr, operands: list[int]) -> int:
        match node:
            case Const(number) if not isinstance(number, float):
                return int(number)
            case Var(name):
                for depth, (var, *ends) in enumerate(loops):
                    if var is node:
                        total = sum(typical_value(e, loops[:depth], sizes, unknown) for e in ends)
                        return (total - 1) // 2
                return sizes.get(name, unknown)
            case OpCall(op) if op in _ON_INTEGERS:
                return _ON_INTEGERS[op](*operands)
        return unknown

    return fold(index, combine) if index.children() else combine(index, [])
