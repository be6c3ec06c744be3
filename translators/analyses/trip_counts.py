"""How often a loop runs."""

from fractions import Fraction
from math import floor

from loopfold.adt import Const, Expr, Map, OpCall
from loopfold.adt.index import ONE, constant, subtract, terms
from loopfold.adt.intervals import constant_limit, is_moderate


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


def most_trips(loop: Map) -> int | None:
    """An estimate of how often a loop runs at most, unless the sizes or the data decide that."""
    extent = subtract(loop.stop, loop.start)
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
