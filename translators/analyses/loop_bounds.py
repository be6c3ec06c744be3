"""Limits on loops and values, as simple as what is known allows."""

from collections.abc import Iterable, Set
from dataclasses import replace

from loopfold.adt import Const, Expr, Map, OpCall, Refused, Var, index
from loopfold.adt.intervals import MODERATE, interval_of, is_moderate, loop_intervals
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.polyhedra import conditions_of, proves
from loopfold.translators.analyses.regions import Limits, where
from loopfold.translators.analyses.sites import Frames, loops_of
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables


@memoized
def limits_of(var: Var, conditions: tuple[Expr, ...], hidden: tuple[Var, ...] = ()) -> Limits:
    """Limits on `var` where some values of `hidden` meet the conditions.

    They may be loose, and take no account of overflow: a caller proves what it relies on.
    """
    try:
        return where(*conditions).without(hidden).bounds(var, where())
    except Refused:
        return Limits((), ())


def limits_of_value(value: Expr, frames: Frames, hidden: Iterable[Var]) -> Limits:
    """The same for an expression, wherever the frames hold."""
    var = Var("[value]")
    conditions = (*conditions_of(frames), OpCall("equal", (var, value)))
    return limits_of(var, conditions, tuple(sorted(hidden, key=lambda each: each.name)))


def upper_limit(value: Expr, frames: Frames, hidden: Set[Var]) -> Expr | None:
    """What a value never exceeds where the frames hold, without the `hidden` variables in it."""
    if free_variables(value).isdisjoint(hidden):
        return value
    stops = limits_of_value(value, frames, hidden).stops
    stop = min(stops, key=lambda stop: not isinstance(stop, Const), default=None)
    return stop and index.subtract(stop, 1)


def at_most(a: Expr, b: Expr, frames: Frames) -> bool:
    """Whether a <= b wherever the frames hold."""
    return a is b or proves(frames, OpCall("less_equal", (a, b)))


def smallest(candidates: Iterable[Expr], frames: Frames) -> Expr:
    """The minimum, without the candidates that can never be it."""
    return _extreme("minimum", candidates, frames)


def largest(candidates: Iterable[Expr], frames: Frames) -> Expr:
    """The maximum, without the candidates that can never be it."""
    return _extreme("maximum", candidates, frames)


def _extreme(op: str, candidates: Iterable[Expr], frames: Frames) -> Expr:
    def beats(a: Expr, b: Expr) -> bool:
        return at_most(a, b, frames) if op == "minimum" else at_most(b, a, frames)

    kept: list[Expr] = []
    for candidate in candidates:
        if not any(beats(other, candidate) for other in kept):
            kept = [*(other for other in kept if not beats(candidate, other)), candidate]
    return index.chained(op, kept)


def is_far_from_wrapping(bound: Expr, frames: Frames) -> bool:
    """Whether a bound keeps clear of the ends of i64, as do the loops whose variables it uses."""
    if interval_of(bound, loop_intervals(loops_of(frames), {})).magnitude >= MODERATE:
        return False  # A loop that starts far from zero has a variable beyond any size.
    used = (loop for loop in loops_of(frames) if loop.var in free_variables(bound))
    return is_moderate(bound) and all(
        is_far_from_wrapping(end, frames) for loop in used for end in (loop.start, loop.stop)
    )


def unrolled_if_fixed(loop: Map) -> Map:
    """A loop with new bounds, serial if it was unrolled and its extent is no longer a constant."""
    is_stuck = loop.kind == "unrolled" and trip_count(loop) is None
    return replace(loop, kind="serial") if is_stuck else loop
